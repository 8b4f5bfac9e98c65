"""However a test ends, it says so, keeps its results and leaves nothing running in the guests."""

import contextlib
import json
import os
import pty
import re
import signal
import time

import pytest

from harness import start, wait_until

PAIR = ("--host", "node1,node2", "--timeout", 120)


def leftovers(lab):
    return [line for node in lab.nodes[:3] for line in lab.processes(node) if "railcheck" in line]


def packets_moved(lab, node):
    return sum(map(int, lab.guest(node, "cat /sys/class/net/rail*/statistics/?x_packets").stdout.split()))


def await_traffic(lab, node="node1"):
    before = packets_moved(lab, node)
    wait_until(lambda: packets_moved(lab, node) > before + 300, "traffic on the rails")


def test_two_healthy_nodes_move_traffic_on_both_rails(rdma_lab):
    run = rdma_lab.railcheck.json("test", *PAIR).expect(0)
    moved = {(each["from"]["target"], each["from"]["device"]) for each in run.json["measurements"]
             if each.get("gbps", 0) > 0}
    assert moved == {(node, device) for node in ("node1", "node2") for device in ("rxe0", "rxe1")}


def test_a_snapshot_gives_the_findings_of_the_live_run(rdma_lab, tmp_path):
    with rdma_lab.changed("node2", "ip link set rail1 mtu 1500", "ip link set rail1 mtu 9000"):
        rdma_lab.railcheck("snapshot", *PAIR, "-o", tmp_path / "s.json").expect(0)
        live = rdma_lab.railcheck.json("check", *PAIR)
    assert live.problems
    assert rdma_lab.railcheck.json("check", "--from", tmp_path / "s.json").findings() == live.findings()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_controller_killed_in_mid_test_leaves_no_process(rdma_lab, number):
    with rdma_lab.all_shaped(10):
        with rdma_lab.railcheck.start("test", *PAIR, "--format", "json", "--duration", "30s",
                                      "--metrics", "bandwidth") as controller:
            await_traffic(rdma_lab)
            assert leftovers(rdma_lab)
            controller.send_signal(number)
            time.sleep(5)
            assert not leftovers(rdma_lab)
            output = controller.communicate(timeout=60)[0]
    if number == signal.SIGINT:
        assert controller.returncode == 3 and json.loads(output)["unverified"]


def unplugged(lab):
    return lab.changed(None, "ip link set n2m nomaster", "ip link set n2m master mgmt")


def agents_sshd(lab):
    return int(lab.guest("node2", "ps -C railcheck -o ppid= --sort=start_time | head -1").stdout)


def stream_cut(lab):
    lab.guest("node2", f"kill -KILL {agents_sshd(lab)}")
    return contextlib.nullcontext()


def stream_reset(lab):
    """A socket closed with unread bytes is reset, and ssh has other words for that."""
    sshd = agents_sshd(lab)
    lab.guest("node2", f"kill -STOP {sshd}")
    unread = f"ss -Htnp | awk '/pid={sshd},/ && $2 > 0'"
    wait_until(lambda: lab.guest("node2", unread).stdout, "bytes that sshd has not read")
    lab.guest("node2", f"kill -KILL {sshd}")
    return contextlib.nullcontext()


@pytest.mark.parametrize("fault, cause", [
    # A cut is a reset too, if bytes happen to be in flight.
    pytest.param(stream_cut, "closed by remote host|connection broke", id="cut"),
    pytest.param(stream_reset, "connection broke", id="reset"),
    pytest.param(unplugged, "silent", marks=pytest.mark.long),
    pytest.param(lambda lab: lab.frozen("node2"), "silent", marks=pytest.mark.long, id="frozen"),
])
def test_a_target_lost_in_mid_test_is_named_and_the_others_are_measured(rdma_lab, fault, cause):
    with rdma_lab.all_shaped(10):
        # The fault must arrive during node2's flows, as a stream that is cut while idle is opened again.
        with rdma_lab.railcheck.start("test", "--host", "node[1-3]", "--timeout", 120, "--format", "json",
                                      "--device", "rxe0", "--metrics", "bandwidth",
                                      "--duration", "10s") as controller:
            await_traffic(rdma_lab, "node2")
            with fault(rdma_lab):
                report = json.loads(controller.communicate(timeout=200)[0])
    assert controller.returncode == 3 and not report["suspects"]
    reasons = report["unverified"]
    assert any(re.search(f"node2 was lost.*({cause})", reason) for reason in reasons), reasons
    measured = {(each["from"]["target"], each["to"]["target"]) for each in report["measurements"]
                if each.get("gbps")}
    assert measured >= {("node1", "node3"), ("node3", "node1")}
    wait_until(lambda: not leftovers(rdma_lab), "the end of the agent's lease")


def test_a_file_read_that_never_returns_is_named_and_the_others_go_on(rdma_lab):
    # A FUSE mount whose server never answers is what a dead NFS server looks like.
    hang = ("mkdir -p /etc/ucx; exec 9<>/dev/fuse; "
            "mount -icn -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 hung /etc/ucx; "
            "sleep 600 </dev/null >/dev/null 2>&1 & echo $! >/tmp/hung")
    rdma_lab.railcheck("show", "host", *PAIR).expect(0)  # cached, so that a short time-out will do
    with rdma_lab.changed("node2", hang, "kill $(cat /tmp/hung); umount -cl /etc/ucx"):
        run = rdma_lab.railcheck.json("check", "--host", "node1,node2", "--timeout", 10).expect(3)
    assert "within 10 s, waiting for /etc/ucx" in run.finding("target.reach", target="node2")["summary"]
    assert run.findings("port.state", "pass", target="node1")
    assert not leftovers(rdma_lab)


def test_ssh_never_prompts_even_on_a_terminal(rdma_lab):
    # Left to itself, this ssh would ask whether to trust the host's key.
    ssh = "/usr/bin/ssh -F /dev/null -o UserKnownHostsFile=/dev/null -o BatchMode=no"
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "rb") as keyboard:
        with start(*rdma_lab.prefix, "sh", "-c", f'exec "$@" <{os.ttyname(terminal)}', "sh",
                   rdma_lab.railcheck.path, "check", "--host", "198.51.100.1", "--ssh-command", ssh,
                   stdin=keyboard) as controller:
            output = controller.communicate(timeout=120)[0].decode()
        os.set_blocking(screen, False)
        assert not shown.read(1000)
    assert controller.returncode == 3
    assert "Host key verification failed" in output
    assert "make plain ssh work first" in " ".join(output.split())
