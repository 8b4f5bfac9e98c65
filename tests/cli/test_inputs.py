"""Files that are far too large, endless or knotted, each under a cap of 2 GB of address space."""

import json
import os

import pytest

from harness import ROOT, Railcheck

from .workload_trees import bonded_host

EXAMPLE = ROOT / "examples" / "synthetic-cluster.json"
SNAPSHOT = '{"schema":1,"kind":"snapshot","targets":[%s]}'
PORT = "sys/class/infiniband/mlx5_bond_0/ports/1"


@pytest.fixture
def capped(railcheck):
    return Railcheck(railcheck.path, ["prlimit", "--as=2000000000"])


BEYOND_A_LIMIT = {
    "nesting": ("--from", lambda: "[" * 1_000_000, "nests deeper than 64"),
    "values": ("--from", lambda: "[" + "0," * 20_000_000 + "0]", "more than 8000000 values"),
    "records": ("--from", lambda: SNAPSHOT % ('{"pci":[' + "{}," * 3_000_000 + "{}]}"), "fits in 1 GiB"),
    "targets": ("--from", lambda: SNAPSHOT % ",".join(['{"target":{"name":"a"}}'] * 70_000), "65536 targets"),
    "policy size": ("--policy", lambda: "#" * 2_000_000, "limit of 1 MiB"),
    "policy arrays": ("--policy", lambda: "for = " + "[" * 100_000, "line 1"),
    "policy tables": ("--policy", lambda: "a." * 100_000 + "a = 1", "line 1: more than 4096 dots"),
    "policy groups": ("--policy", lambda: "[groups]\na = [" + '"n[1-60000]",' * 50_000 + "]", "65536 nodes"),
    "env file": ("--env-file", lambda: "A=1\n" * 2_000_000, "limit of 4 MiB"),
    "host range": ("--hostfile", lambda: "a\nn[0-999][0-999][0-999]", "line 2"),
    "host lines": ("--hostfile", lambda: "n[1-60000]\n" * 100_000, "more than 65536 hosts"),
    "host name": ("--hostfile", lambda: "n[1-60000]" + "x" * 100_000, "longer than 320 bytes"),
}


@pytest.mark.parametrize("case", BEYOND_A_LIMIT)
def test_a_file_beyond_a_limit_is_refused_by_name(capped, tmp_path, case):
    flag, content, cause = BEYOND_A_LIMIT[case]
    (tmp_path / "given").write_text(content())
    # Were a host list let through, its names would go nowhere.
    message = capped("check", "--ssh-command", "false", flag, tmp_path / "given").expect(2).stderr
    assert str(tmp_path / "given") in message and cause in message and len(message) < 1000


@pytest.mark.parametrize("flag", ["--from", "--policy", "--env-file", "--hostfile"])
def test_an_endless_file_is_refused(capped, flag):
    assert "/dev/zero: larger than the limit" in capped("check", flag, "/dev/zero").expect(2).stderr


@pytest.mark.parametrize("flag", ["--from", "--policy", "--env-file", "--hostfile", "--root"])
def test_a_link_loop_is_named(capped, tmp_path, flag):
    (tmp_path / "loop").symlink_to("loop")
    assert "loop: Too many levels" in capped("check", flag, tmp_path / "loop").expect(2).stderr


def test_a_cut_off_snapshot_gives_the_line(capped, tmp_path):
    (tmp_path / "s.json").write_bytes(EXAMPLE.read_bytes()[:150_000])
    assert "line 3" in capped("check", "--from", tmp_path / "s.json").expect(2).stderr


def test_a_full_cohort_of_streams_fits_under_the_cap(capped, tree):
    roots = [tree({"sys/class/infiniband": {}}, name=f"host{number}") for number in range(64)]
    result = capped.json("check", *(f"--root={root}" for root in roots)).expect(0)
    assert len(result.findings("rdma.devices")) == 64


def sparse(path):
    path.touch()
    os.truncate(path, 1 << 40)


@pytest.mark.parametrize("spoil", [
    os.mkfifo,
    sparse,
    lambda path: path.symlink_to(path.name),
    lambda path: path.symlink_to("/dev/zero"),
    lambda path: path.mkdir(),
], ids=["FIFO", "a terabyte", "link loop", "link to a device", "folder"])
def test_an_unreadable_file_in_a_tree_is_unknown_and_costs_nothing_else(capped, tree, spoil):
    root = tree(bonded_host())
    (root / PORT / "state").unlink()
    spoil(root / PORT / "state")
    result = capped.json("check", "--root", root).expect(3)
    assert result.finding("port.state", "unknown")["subject"] == "mlx5_bond_0"
    assert result.findings("pcie.link-width", "pass")


@pytest.mark.parametrize("climb", ["", "../" * 30])
def test_a_link_out_of_a_tree_reads_nothing_outside(capped, tree, tmp_path, climb):
    (tmp_path / "outside").write_text("NCCL_IB_HCA=outsider\n")
    root = tree({**bonded_host(), "etc": {}})
    for name in ("etc/nccl.conf", "sys/class/infiniband/mlx5_0/fw_ver"):
        (root / name).symlink_to(f"{climb}{tmp_path}/outside")
    assert "outsider" not in json.dumps(capped("snapshot", "--root", root).expect(0).json)
