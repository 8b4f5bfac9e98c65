"""A deep queue stands for a lossless switch port, and a shallow one for a lossy port."""

import pytest

from harness import SHALLOW_QUEUE

MBIT = 10
ONE_RAIL = ("--host", "node[1-4]", "--timeout", 120, "--device", "rxe0")


@pytest.mark.long
def test_incast_fails_the_shallow_queue_that_pairs_pass(rdma_lab):
    with rdma_lab.all_shaped(MBIT), rdma_lab.senders_shaped(0, MBIT):
        deep = rdma_lab.railcheck.json("test", "-t", "incast", *ONE_RAIL)
        with rdma_lab.shaped("node3", 0, MBIT, SHALLOW_QUEUE):
            shallow = rdma_lab.railcheck.json("test", "-t", "rdma,incast", *ONE_RAIL)
    assert "nothing was dropped" in deep.expect(0).finding("test.incast", "pass")["summary"]
    shallow.expect(1).finding("test.bandwidth", "pass")
    finding = shallow.finding("test.incast", "fail", target="node3", subject="rxe0")
    assert shallow.problems == [finding], shallow
    assert "drops slowed the senders" in finding["consequence"]
