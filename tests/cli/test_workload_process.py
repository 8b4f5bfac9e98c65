"""Whose environment is read, among real processes. None is named like a server: other tests would find it."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import run, start, wait_until

AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


def workload(railcheck, *args, **options):
    return railcheck("snapshot", *args, **options).expect(0).json["targets"][0]["workload"]


def test_pid_gives_that_processs_variables_and_limits_and_no_secret(railcheck):
    script = "ulimit -Sn 99; export NCCL_IB_TC=106; exec sleep 300"
    with start("sh", "-c", script, env={"VLLM_API_KEY": "hunter2"}) as process:
        wait_until(lambda: Path(f"/proc/{process.pid}/cmdline").read_bytes().startswith(b"sleep"), "exec")
        seen = workload(railcheck, "--pid", process.pid, env={"NCCL_IB_SL": 5})
    assert (seen["variables"].get("NCCL_IB_TC"), seen["open_files"]) == ("106", 99)
    assert "NCCL_IB_SL" not in seen["variables"]
    assert "hunter2" not in str(seen)


@pytest.mark.skipif(not shutil.which("perl"), reason="needs perl, which sets a title as vLLM's workers do")
def test_a_retitled_worker_is_read_through_its_parent(railcheck):
    script = r'$| = 1; if (!fork) { $0 = "worker"; print "$$\n" } sleep 300'
    with start("perl", "-e", script, env={"NCCL_IB_TC": 106}) as process:
        worker = int(process.stdout.readline())
        assert b"NCCL_IB_TC" not in Path(f"/proc/{worker}/environ").read_bytes()
        assert workload(railcheck, "--pid", worker)["variables"]["NCCL_IB_TC"] == "106"


def test_a_process_in_another_container_is_read_through_its_own_root(railcheck):
    unshare = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or run(*unshare, "mount", "-t", "tmpfs", "shm", "/dev/shm").code:
        pytest.skip("cannot make a mount namespace")
    script = """mount -t tmpfs -o size=64m shm /dev/shm && echo NCCL_IB_TC=106 >/dev/shm/nccl.conf
                echo ready; sleep 300; true"""
    with start(*unshare, "sh", "-c", script,
               env={"NCCL_CONF_FILE": "/dev/shm/nccl.conf"}) as process:
        assert process.stdout.readline() == b"ready\n"
        seen = workload(railcheck, "--pid", process.pid)
    assert seen["shm_bytes"] == 64 * 1024 * 1024
    assert seen["ipc_lock"] is False
    assert seen["config_files"][0]["lines"] == [{"number": 1, "text": "NCCL_IB_TC=106"}]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_another_users_environment_is_never_used_with_roots_rights(railcheck):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        # The loader writes a file for each program that it starts with these variables.
        traced = ["env", "LD_DEBUG=libs", f"LD_DEBUG_OUTPUT={folder}/trace"]
        with start(*AS_NOBODY, *traced, "sleep", "300") as process:
            wait_until(lambda: (folder / f"trace.{process.pid}").exists(), "exec")
            host = railcheck("snapshot", "--pid", process.pid).expect(0).json["targets"][0]
            plan = railcheck("test", "-t", "perftest", "--install-deps", "--dry-run", "--pid", process.pid)
        owners = [file.stat().st_uid for file in folder.iterdir()]
    assert "needs root" not in plan.stderr and "Plan for" in plan.stderr
    assert host["workload"]["uid"] == 65534 and not host["cut_short"]
    assert len(owners) > 1 and set(owners) == {65534}


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_a_setuid_programs_environment_is_not_taken_for_roots(railcheck):
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        perl = Path(shutil.copy(shutil.which("perl"), name))
        perl.chmod(0o4755)
        (script := Path(name) / "wait.pl").write_text(r'$< = 0; $| = 1; print "$<\n"; sleep 300')
        with start(*AS_NOBODY, perl, script) as process:
            assert process.stdout.readline() == b"0\n"
            host = railcheck("snapshot", "--pid", process.pid).expect(3).json["targets"][0]
    assert "no single user" in host["cut_short"][0]
