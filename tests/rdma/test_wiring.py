"""Faults that look like a dead NIC are named for what they are."""

import pytest

pytestmark = pytest.mark.long


def only_suspect(lab, *arguments):
    run = lab.railcheck.json("test", "--host", "node[1-3]", "--timeout", 120, "--metrics", "latency",
                             *arguments).expect(1)
    assert len(run.problems) == len(run.json["suspects"]) == 1, run
    return run.json["suspects"][0]["summary"]


def test_swapped_cables(rdma_lab):
    with rdma_lab.swapped("node2"):
        assert only_suspect(rdma_lab) == "node2 rxe0 and rxe1 have their cables swapped"


def test_a_duplicate_address(rdma_lab):
    with rdma_lab.relearning(), rdma_lab.readdressed("node3", 0, rdma_lab.address("node2", 0)):
        summary = only_suspect(rdma_lab, "--device", "rxe0")
    assert summary == "node2 rxe0 has the same address as node3 rxe0: 198.18.0.2"


def test_a_block_in_one_direction(rdma_lab):
    with rdma_lab.muted("node2", 0):
        assert only_suspect(rdma_lab, "--device", "rxe0") == "node2 rxe0 sends no traffic"
