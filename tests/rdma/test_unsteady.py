"""Faults that come and go are pinned on their port, and a bad spine on the paths between the leaves."""

import pytest

from harness.scenarios import DEVICE, SCENARIOS

MBIT = 10
ONE_RAIL = ("--device", DEVICE)


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def run_scenario(lab, name, *arguments):
    scenario = SCENARIOS[name]
    with lab.all_shaped(MBIT), scenario.fault(lab, MBIT):
        run = lab.railcheck.json("test", "--host", "node[1-4]", "--timeout", 120, *scenario.arguments,
                                 *arguments, timeout=600)
    assert scenario.is_right(run), run
    return run


@pytest.mark.parametrize("name, arguments", [("cut", ONE_RAIL), long("slow", ()), long("carrier", ()),
                                             long("soak", ())])
def test_a_fault_that_comes_and_goes_is_pinned_on_its_port(rdma_lab, name, arguments):
    run_scenario(rdma_lab, name, *arguments).finding("test.intermittent", "fail")


@pytest.mark.parametrize("name", ["spine-lossy", long("spine-slow")])
def test_a_bad_spine_is_paths_between_the_leaves_and_no_nic(rdma_lab, name):
    run = run_scenario(rdma_lab, name, *ONE_RAIL)
    assert "between the leaves" in run.json["suspects"][0]["summary"], run


@pytest.mark.long
def test_a_slow_nic_of_a_routed_fabric_is_still_pinned(rdma_lab):
    run_scenario(rdma_lab, "routed-nic", *ONE_RAIL).finding("test.bandwidth", "fail")


@pytest.mark.long
@pytest.mark.parametrize("name", ["starved", "routed-healthy"])
def test_a_sound_fabric_raises_no_alarm(rdma_lab, name):
    run_scenario(rdma_lab, name).finding("test.reachability", "pass")
