"""Faults that not every measurement meets, with what `railcheck test` should say of each.

The tests run each once, and bench/unsteady.py many times. The lab must be shaped to `mbit` already.
"""

import contextlib
from dataclasses import dataclass
from typing import Callable, Iterator

from .process import Run
from .rdma_lab import RdmaLab, Undoing
from .routed import routed

NODE, RAIL, DEVICE = "node3", 0, "rxe0"


def blames_the_port(run: Run) -> bool:
    suspects = [(each["kind"], each["target"], each["subject"]) for each in run.json["suspects"]]
    alarms = {(each.get("target"), each.get("subject")) for each in run.problems}
    return run.code == 1 and suspects == [("nic", NODE, DEVICE)] and alarms == {(NODE, DEVICE)}


def blames_the_paths(run: Run) -> bool:
    kinds = [each["kind"] for each in run.json["suspects"]]
    return kinds == ["path"] and {each["check"] for each in run.problems} == {"test.hashed-paths"}


def is_quiet(run: Run) -> bool:
    return run.code == 0 and not run.json["suspects"] and not run.problems


@contextlib.contextmanager
def _lossy_spine(lab: RdmaLab, _: float) -> Iterator[None]:
    with routed(lab, RAIL) as spines, spines[1].lossy(1):
        yield


@contextlib.contextmanager
def _slow_spine(lab: RdmaLab, mbit: float) -> Iterator[None]:
    with routed(lab, RAIL) as spines, spines[1].slow(mbit / 5):
        yield


@contextlib.contextmanager
def _routed_slow_nic(lab: RdmaLab, mbit: float) -> Iterator[None]:
    with routed(lab, RAIL), lab.shaped(NODE, RAIL, mbit / 2):
        yield


@contextlib.contextmanager
def _routed_healthy(lab: RdmaLab, _: float) -> Iterator[None]:
    with routed(lab, RAIL):
        yield


@dataclass
class Scenario:
    fault: Callable[[RdmaLab, float], Undoing]
    is_right: Callable[[Run], bool]
    arguments: tuple[str, ...] = ()


SCENARIOS = {
    "cut": Scenario(lambda lab, _: lab.cut_at_times(NODE, RAIL), blames_the_port),
    "slow": Scenario(lambda lab, mbit: lab.slow_at_times(NODE, RAIL, mbit / 2, period=4), blames_the_port),
    "carrier": Scenario(lambda lab, _: lab.flapping(NODE, RAIL), blames_the_port),
    "soak": Scenario(lambda lab, _: lab.lossy(NODE, RAIL, 0.1), blames_the_port, ("--soak", "60s")),
    "healthy": Scenario(lambda lab, _: contextlib.nullcontext(), is_quiet),
    "starved": Scenario(lambda lab, _: lab.starved(NODE), is_quiet),
    "spine-lossy": Scenario(_lossy_spine, blames_the_paths),
    "spine-slow": Scenario(_slow_spine, blames_the_paths),
    "routed-nic": Scenario(_routed_slow_nic, blames_the_port),
    "routed-healthy": Scenario(_routed_healthy, is_quiet),
}
