"""--slurm against Debian's slurmctld and slurmd. The nodes have no RDMA device."""

import json

from harness import ROOT, wait_until


def agents(lab):
    """The lab has its own process table, so any railcheck in it is ours."""
    return [line for line in lab.run("ps", "-eo", "args=").stdout.splitlines() if "railcheck" in line]


def test_check_reaches_every_node_of_the_allocation(slurm_lab):
    report = slurm_lab.allocated.json("check", "--slurm", "--for", "nccl").expect(1)
    assert {finding["target"] for finding in report.findings("rdma.devices", "fail")} == set(slurm_lab.nodes)
    wait_until(lambda: not agents(slurm_lab), "the agents to end")


def test_each_node_gives_its_own_facts(slurm_lab):
    snapshot = slurm_lab.allocated("snapshot", "--slurm", "--no-cache").expect(0).json
    hosts = {host["target"]["name"]: json.dumps(host["network"]) for host in snapshot["targets"]}
    assert "198.51.100.1/" in hosts["node1"] and "198.51.100.2/" not in hosts["node1"]
    assert "198.51.100.2/" in hosts["node2"]


def test_shares_the_nodes_with_a_step_that_holds_all_their_cpus(slurm_lab, tmp_path):
    script = """
        srun --exclusive --ntasks-per-node=1 --cpus-per-task=2 sh -c 'touch $(hostname); sleep 600' &
        until [ -e node1 ] && [ -e node2 ]; do sleep 0.1; done
        "$0" snapshot --slurm; status=$?
        scancel --signal=KILL "$SLURM_JOB_ID"; wait
        exit $status"""
    allocate = ("salloc", "--nodes=2", "--exclusive")
    snapshot = slurm_lab.run(*allocate, "sh", "-c", script, slurm_lab.railcheck.path, cwd=tmp_path)
    assert [host.get("unreachable") for host in snapshot.expect(0).json["targets"]] == [None, None]


def test_the_gpu_counts_that_sbatch_exports_do_not_reach_the_step(slurm_lab):
    # This allocation has no GPU, so a step that asked for any would be refused.
    allocate = ("salloc", "--quiet", "--nodes=2", "env", "SLURM_GPUS=16", "SLURM_GPUS_PER_TASK=1")
    slurm_lab.run(*allocate, slurm_lab.railcheck.path, "snapshot", "--slurm").expect(0)


def test_outside_an_allocation_is_wrong_usage(slurm_lab):
    assert "salloc or sbatch" in slurm_lab.railcheck("check", "--slurm").expect(2).stderr


def test_the_sbatch_example_stops_a_job_on_nodes_without_rdma(slurm_lab, tmp_path):
    (tmp_path / "railcheck").symlink_to(slurm_lab.railcheck.path)
    job = slurm_lab.run("sbatch", "--wait", "--output=log", ROOT / "deploy" / "preflight.sbatch",
                        "touch", "ran",
                        cwd=tmp_path, env={"PATH": f"{tmp_path}:/usr/bin:/bin"})
    assert job.code == 1 and "FAIL  both nodes  no RDMA device" in (tmp_path / "log").read_text()
    assert not (tmp_path / "ran").exists()


def test_the_sbatch_example_gives_its_steps_the_gpus(slurm_lab, tmp_path):
    (tmp_path / "railcheck").symlink_to("/bin/true")
    slurm_lab.run("sbatch", "--wait", "--output=log", ROOT / "deploy" / "preflight.sbatch",
                  "printenv", "SLURM_GPUS_ON_NODE",
                  cwd=tmp_path, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}).expect(0)
    assert (tmp_path / "log").read_text().split() == ["8", "8"]
