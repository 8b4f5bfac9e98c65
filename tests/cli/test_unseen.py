"""A run that did not see the RDMA devices or the workload's settings is not verified."""

import pytest

from .workload_trees import bonded_host


def without(*prefixes):
    return {path: entry for path, entry in bonded_host().items() if not path.startswith(prefixes)}


@pytest.mark.parametrize("flags", [(), ("--for", "nccl")])
def test_unseen_rdma_devices_are_no_pass_and_not_zero_rails(railcheck, tree, flags):
    target = ("--root", tree(without("/sys/class/infiniband")), *flags)
    text = railcheck("check", *target).expect(3).stdout
    assert "8 GPUs, rails not seen" in text
    assert "Not verified: the RDMA devices or their ports could not be seen" in text
    assert "could not be seen" in railcheck("fix", *target).expect(3).stderr
    assert "not seen" in railcheck("env", *target).expect(3).stderr
    assert railcheck("check", *target, "--", "echo", "started").expect(0).stdout == "started\n"


def test_a_machine_seen_to_have_no_rdma_has_zero_rails(railcheck, tree):
    root = tree(without("/sys/class/infiniband") | {"/sys/class/infiniband": {}})
    assert "0 rails" in railcheck("check", "--root", root).expect(0).stdout
    railcheck("check", "--root", root, "--for", "nccl").expect(1)


def test_the_heading_counts_only_the_rails_that_were_seen(railcheck, tree):
    roots = ("--root", tree(bonded_host(), "a"), "--root", tree(without("/sys/class/infiniband"), "b"))
    assert "at least 8 rails" in railcheck("check", *roots).expect(3).stdout


def test_unseen_settings_are_no_pass_until_a_file_gives_them(railcheck, tree, tmp_path):
    root = tree(without("/proc/self/environ"))
    reason, = railcheck.json("check", "--root", root).expect(3).json["unverified"]
    assert "the workload's settings" in reason
    (tmp_path / "job.env").write_text("NCCL_DEBUG=INFO\n")
    railcheck("check", "--root", root, "--env-file", tmp_path / "job.env").expect(0)
