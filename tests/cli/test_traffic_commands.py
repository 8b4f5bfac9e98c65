"""What `test` and `counters` do without a fabric: their usage errors, and counters in a tree."""

import shlex
import signal

import pytest

from harness import ROOT, start

PORT = "sys/class/infiniband/mlx5_0/ports/1"


@pytest.fixture
def host(tree):
    return tree({
        "sys/class/net": {},
        PORT: {
            "state": "4: ACTIVE\n", "phys_state": "5: LinkUp\n", "link_layer": "InfiniBand\n",
            "rate": "400 Gb/sec (4X NDR)\n",
            "counters": {"port_xmit_data": 1000, "port_xmit_packets": 10, "link_downed": 2},
            "hw_counters": {"lifespan": 10, "packet_seq_err": 0, "req_transport_retries_exceeded": 5},
        },
    })


def setting(host, **values):
    """A command that gives counters these values, and says so."""
    lines = [f"echo {value} >{shlex.quote(str(next((host / PORT).glob(f'*/{name}'))))}"
             for name, value in values.items()]
    return ("--", "sh", "-ec", "; ".join([*lines, "echo changed"]))


def test_counters_around_a_command_gives_bytes_and_keeps_its_output_out_of_the_json(railcheck, host):
    run = railcheck.json("counters", "--root", host, *setting(host, port_xmit_data=3000)).expect(0)
    assert [(each["counter"], each["delta"], each["unit"]) for each in run.json["counters"]] == [
        ("port_xmit_data", 8000, "bytes")]
    assert not run.problems
    assert "changed" in run.stderr


def test_counters_names_a_queue_pair_that_failed(railcheck, host):
    run = railcheck("counters", "--root", host, *setting(host, req_transport_retries_exceeded=6)).expect(1)
    assert "mlx5_0 ran out of retries" in run.stdout
    assert "req_transport_retries_exceeded  +1" in run.stdout


def test_counters_around_a_command_that_fails_is_not_a_pass(railcheck, host):
    run = railcheck.json("counters", "--root", host, "--", "sh", "-c", "exit 7").expect(3)
    assert run.json["unverified"] == ["sh exited with 7"]


def test_counters_takes_a_command_by_its_path(railcheck, host):
    railcheck("counters", "--root", host, "--", "/bin/sh", "-c", "true").expect(0)


def test_counters_with_a_misspelt_device_is_not_a_pass(railcheck, host):
    run = railcheck.json("counters", "--root", host, "--device", "mlx5_0,mxl5_1", "--", "true").expect(3)
    assert run.json["unverified"] == ["no NIC matches --device mxl5_1"]


def test_counters_without_a_device_is_not_a_pass(railcheck, tree):
    run = railcheck("counters", "--root", tree({"sys/class/net": {}}), "--duration", "0.1").expect(3)
    assert "no RDMA device to watch" in run.stdout


def test_watch_prints_each_interval_and_a_verdict_after_ctrl_c(railcheck, host):
    with railcheck.start("counters", "--root", host, "--watch=0.1") as process:
        assert b"nothing moved" in process.stdout.readline()
        changed = host / "changed"
        changed.write_text("3\n")
        changed.replace(host / PORT / "counters/link_downed")
        assert any(b"link_downed" in line for line in iter(process.stdout.readline, b""))
        process.send_signal(signal.SIGINT)
        assert b"mlx5_0 lost its link" in process.stdout.read()
        assert process.wait(60) == 1


@pytest.mark.parametrize("arguments, message", [
    (("test", "-t", "rdma,rmda"), "no test is called 'rmda'"),
    (("test", "--sizes", "0"), "from 1 byte"),
    (("test", "--sizes", ","), "the list is empty"),
    (("test", "--verbs", "atomic"), "write"),
    (("test", "--metrics", "reach"), "neither bandwidth nor latency"),
    (("test", "--expect-gbps", "0"), "--expect-gbps"),
    (("test", "--duration", "2h"), "at most 1 h"),
    (("counters", "--duration", "1", "--", "true"), "not both"),
    (("counters", "--", "no-such-program-here"), "no such program"),
    (("counters", "--", "./no-such-script"), "no such program"),
    (("counters", "--watch=0"), "at least"),
])
def test_wrong_usage_names_the_cause(railcheck, arguments, message):
    assert message in railcheck(*arguments).expect(2).stderr


def named(title):
    """A process with this title, for a `with` block. It prints a line once it has the title."""
    return start("bash", "-c", 'exec -a "$0" bash -c "echo; sleep 200; true"', title)


@pytest.mark.parametrize("title", ["vllm", "VLLM::EngineCore", "sglang::scheduler_TP0"])
def test_a_serving_target_is_left_alone_whichever_process_is_judged(railcheck, title):
    plan = ("test", "-t", "tcp", "--dry-run")
    with named(title) as server, named("editor") as other:
        assert server.stdout.readline() and other.stdout.readline()
        for choice in ((), ("--pid", other.pid), ("--env-file", "/dev/null")):
            (reason,) = railcheck.json(*plan, *choice).expect(3).json["unverified"]
            assert "left alone" in reason and f"(process {server.pid})" in reason
        assert "left alone" not in railcheck(*plan, "--force").stdout


def test_a_held_gate_and_a_client_are_no_servers(railcheck):
    with railcheck.start("check", "--hold", "--", "vllm", "serve", "model") as gate, \
            named("vllm-dashboard") as other:
        assert b"holding" in gate.stderr.readline() and other.stdout.readline()
        assert " runs " not in railcheck("test", "-t", "tcp", "--dry-run").expect(0, 3).stdout


def test_a_tree_cannot_carry_traffic(railcheck, host):
    assert "test" in railcheck("test", "--root", host).expect(2).stderr


def test_install_only_is_no_success_if_a_tool_cannot_be_installed(railcheck, tree):
    options = ("test", "--install-only", "--dry-run", "-t")
    railcheck(*options, "tcp").expect(0)
    run = railcheck(*options, "nccl-rccl", env={"CUDA_HOME": tree({})}).expect(3)
    assert "it needs nvcc" in run.stderr


def test_a_plan_is_made_from_a_snapshot_but_nothing_is_run_from_one(railcheck):
    example = ROOT / "examples" / "synthetic-cluster.json"
    plan = railcheck("test", "--from", example, "--dry-run").expect(0).stdout
    assert "gpu-1 mlx5_0 > " in plan and "Nothing was sent" in plan
    assert "needs live targets" in railcheck("test", "--from", example).expect(2).stderr
