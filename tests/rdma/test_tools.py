"""The real perftest and iperf3 through `test`, and a stand-in for nixlbench."""

import contextlib
from pathlib import Path

import pytest

# The first run sends the binary to emulated guests, which can outlast the default of a minute.
RAIL = ("--device", "rxe0", "--timeout", 200)
PAIR = ("--host", "node1,node2", *RAIL)
TOOLS = ("ib_", "iperf3", "nixlbench")


@pytest.fixture(autouse=True)
def nothing_is_left_running(rdma_lab):
    yield
    for node in rdma_lab.nodes:
        assert [line for line in rdma_lab.processes(node) if any(tool in line for tool in TOOLS)] == []


def figures(run):
    return {each["test"] for each in run.json["measurements"] if each.get("gbps") or each.get("usec")}


@contextlib.contextmanager
def installed(rdma_lab, programs):
    """Puts scripts where --install-deps would, in node1 and node2."""
    folder = "/root/.local/share/railcheck/x86_64/bin"
    with contextlib.ExitStack() as stack:
        for node in rdma_lab.nodes[:2]:
            stack.enter_context(rdma_lab.changed(node, f"mkdir -p {folder}", f"rm -r {folder}"))
            for name, file in programs.items():
                rdma_lab.copy(node, file, f"{folder}/{name}")
        yield


def test_all_six_perftest_programs_and_iperf3(rdma_lab):
    # An emulated link's pace depends on the host's load, so only the figures' presence counts here.
    run = rdma_lab.railcheck.json("test", *PAIR, "-t", "perftest,iperf3", "--duration", 1, "--iterations", 10,
                                  "--margin", 99).expect(0)
    expected = {f"perftest.{verb}-{metric}" for verb in ("read", "write", "send") for metric in ("bw", "lat")}
    assert figures(run) == expected | {"iperf3.bw", "iperf3.udp-bw"}
    commands = {each["test"]: each["command"] for each in run.json["measurements"]}
    assert "ib_read_bw -F -d rxe0 -x 1" in commands["perftest.read-bw"]
    assert "-B 198.18.0." in commands["iperf3.bw"]


@pytest.mark.parametrize("interface, flags, advice", [
    ("rail0", RAIL, "test -t rdma"),
    pytest.param("mgmt", ("--timeout", 200), "UdpRcvbufErrors", marks=pytest.mark.long)])
def test_a_udp_filter_warns_of_its_path_only(rdma_lab, interface, flags, advice):
    peer = "198.51.100.2" if interface == "mgmt" else rdma_lab.address("node2", 0)
    rule = f"to {peer} ipproto udp dport 5201-5210 prohibit"
    # At a pace that the emulator keeps up with, no datagram is lost to a busy receiver.
    with rdma_lab.all_shaped(8), rdma_lab.ports_shaped(["n1m", "n2m"], 8), \
            rdma_lab.changed("node1", f"ip rule add {rule}", f"ip rule del {rule}"):
        run = rdma_lab.railcheck.json("test", "--host", "node1,node2", *flags, "-t", "iperf3",
                                      "--duration", 1, "--margin", 99).expect(0)
    assert advice in run.finding("test.udp", "warn")["fix"]
    udp = [each for each in run.json["measurements"] if each["test"] == "iperf3.udp-bw"]
    lossy = [(each["from"]["target"], each["from"]["device"]) for each in udp if each["status"] != "pass"]
    assert lossy == [("node1", interface)] and len(udp) > 1


@pytest.mark.long
def test_a_shaped_port_is_blamed(rdma_lab):
    with rdma_lab.all_shaped(20), rdma_lab.shaped("node3", 0, 8):
        run = rdma_lab.railcheck.json("test", "--host", "node[1-4]", *RAIL, "-t", "perftest",
                                      "--verbs", "write", "--metrics", "bandwidth", "--partners", 2,
                                      "--duration", 2, "--margin", 40, timeout=480).expect(1)
    assert [(each["target"], each["subject"]) for each in run.json["suspects"]] == [("node3", "rxe0")]
    into = [each["gbps"] * 1000 for each in run.json["measurements"] if each["to"]["target"] == "node3"]
    assert 0 < max(into) < 10


@pytest.mark.long
def test_rdma_cm_in_both_directions(rdma_lab):
    options = ("test", *PAIR, "-t", "perftest", "--verbs", "write", "--metrics", "bandwidth", "--duration", 1)
    run = rdma_lab.railcheck.json(*options, "--rdma-cm", "--bidirectional", "--tos", 106, "--margin", 99)
    assert figures(run.expect(0)) == {"perftest.write-bw"}
    assert "-R --tos=106" in run.json["measurements"][0]["command"]


@pytest.mark.long
def test_nixlbench_by_its_own_runtime_and_through_etcd(rdma_lab, tmp_path):
    etcd = tmp_path / "etcd"
    etcd.write_text('#!/bin/sh\nurl=${2#*http://}\nmkdir data\n'
                    'exec iperf3 -s -B "${url%:*}" -p "${url#*:}"\n')
    options = ("test", *PAIR, "-t", "nixlbench", "--verbs", "read")
    with installed(rdma_lab, {"nixlbench": Path(__file__).with_name("nixlbench-stand-in.sh"), "etcd": etcd}):
        direct = rdma_lab.railcheck.json(*options).expect(0).json["measurements"]
        with rdma_lab.changed("node1", "touch /tmp/nixlbench-without-asio", "rm /tmp/nixlbench-without-asio"):
            run = rdma_lab.railcheck.json(*options).expect(0)
    for measurements, flag in ((direct, "--asio_address="), (run.json["measurements"], "--etcd_endpoints=")):
        assert [(each["test"], each["gbps"]) for each in measurements] == [("nixlbench.read-bw", 1)] * 2
        assert all(flag in each["command"] for each in measurements)
    assert rdma_lab.guest("node1", "find /tmp -path '/tmp/railcheck-*/data'").stdout == ""
