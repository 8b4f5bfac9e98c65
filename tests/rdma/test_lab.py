"""The faults that the other tests rely on are real, by the word of tools that are not railcheck."""

import re

import pytest

from harness import routed, wait_until


def reaches(lab, rail, size=56):
    ping = f"ping -qc1 -W2 -M do -s {size} {lab.address('node2', rail)}"
    return lab.guest("node1", ping, check=False).code == 0


@pytest.mark.long
def test_a_cut_stops_one_rail_until_it_is_undone(rdma_lab):
    with rdma_lab.cut("node2", 1):
        assert reaches(rdma_lab, 0)
        assert not reaches(rdma_lab, 1)
    assert reaches(rdma_lab, 1)


@pytest.mark.long
def test_a_small_port_mtu_drops_only_large_frames(rdma_lab):
    with rdma_lab.port_mtu("node2", 0, 1500):
        assert reaches(rdma_lab, 0)
        assert not reaches(rdma_lab, 0, size=8000)
    assert reaches(rdma_lab, 0, size=8000)


def lost_pings(lab, node, count, interval):
    ping = f"ping -q -c{count} -i{interval} -W1 {lab.address(node, 0)}"
    return count - int(re.search(r"(\d+) received", lab.guest("node1", ping, check=False).stdout)[1])


def spine_of(lab, source_port):
    trace = f"traceroute -n -q1 -N1 -f2 -m2 -U -p 4791 --sport={source_port} {lab.address('node3', 0)}"
    return lab.guest("node1", trace).stdout.splitlines()[-1].split()[1]


@pytest.mark.long
def test_a_routed_rail_hashes_source_ports_onto_both_spines(rdma_lab):
    with routed(rdma_lab, 0) as spines:
        rdma_lab.guest("node1", f"ping -qc1 -W5 -M do -s 8000 {rdma_lab.address('node4', 0)}")
        taken = {port: spine_of(rdma_lab, port) for port in range(49153, 49169)}
        assert set(taken.values()) == {spine.addresses[0] for spine in spines}
        assert all(spine_of(rdma_lab, port) == taken[port] for port in range(49153, 49157))
        with spines[0].lossy(20), spines[1].lossy(20), spines[1].slow(2):
            assert 0 < lost_pings(rdma_lab, "node3", 50, 0.02) < 50
            assert lost_pings(rdma_lab, "node2", 50, 0.02) == 0
    assert reaches(rdma_lab, 0)


@pytest.mark.long
def test_a_port_that_is_cut_at_times_loses_some_pings(rdma_lab):
    with rdma_lab.cut_at_times("node2", 0):
        assert 5 < lost_pings(rdma_lab, "node2", 80, 0.1) < 50


@pytest.mark.long
def test_a_flapping_carrier_is_seen_by_the_guest(rdma_lab):
    def drops():
        return int(rdma_lab.guest("node2", "cat /sys/class/net/rail0/carrier_down_count").stdout)

    before = drops()
    with rdma_lab.flapping("node2", 0):
        wait_until(lambda: drops() >= before + 2, "two drops of the carrier")
    assert reaches(rdma_lab, 0)


@pytest.mark.long
def test_a_port_that_is_slow_at_times_has_both_rates(rdma_lab):
    def has_rate(mbit):
        return rdma_lab.switch("tc -json qdisc show dev n2r0").json[0]["options"]["rate"] * 8 == mbit * 1e6

    with rdma_lab.shaped("node2", 0, 10):
        with rdma_lab.slow_at_times("node2", 0, 5, period=2):
            for mbit in (5, 10, 5):
                wait_until(lambda: has_rate(mbit), f"{mbit} Mb/s")
        assert has_rate(10)


@pytest.mark.long
def test_a_starved_guest_is_idle_again_afterwards(rdma_lab):
    def spinners():
        return [line for line in rdma_lab.processes("node2") if line.startswith("sh -c while")]

    with rdma_lab.starved("node2"):
        wait_until(lambda: len(spinners()) == 4, "four spinners")
    wait_until(lambda: not spinners(), "the end of the spinners")
