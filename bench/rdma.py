#!/usr/bin/python3
"""The RDMA engine beside ib_write_bw, in the lab: on a shaped port, unshaped, and over the whole matrix.

    ./dev bench rdma -- [shaped] [unshaped] [matrix]

The tools take turns and medians are compared, so that other work on the machine falls on both alike.
"""

import itertools
import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Callable, NamedTuple, Sequence, TypeVar

from harness import RdmaLab

TURNS = 5
SHAPED_MBIT = 10
# A shaper counts 58 bytes of Ethernet, IP, UDP and RoCE headers with each packet of 4096.
TRUE_MBIT = SHAPED_MBIT * 4096 / (4096 + 58)
# perftest's own depth of 128 queues seven seconds of data at this rate.
SHAPED_DEPTH = 8
PORTS = itertools.count(20000)
T = TypeVar("T")


class Flow(NamedTuple):
    sender: str
    receiver: str
    rail: int


def perftest(lab: RdmaLab, flow: Flow, seconds: int, depth: int) -> float:
    """Mb/s by ib_write_bw, with one ssh call to each end."""
    port = next(PORTS)
    command = (f"timeout 60 ib_write_bw -d rxe{flow.rail} -x 1 -p {port} -s 65536 -t {depth} -D {seconds} -F"
               " --output=bandwidth")
    # The client tries once, so it is started again until the server listens.
    client = f"for _ in $(seq 100); do {command} {flow.receiver} && exit; sleep 0.1; done; exit 1"
    with ThreadPoolExecutor() as pool:
        server = pool.submit(lab.run, "ssh", flow.receiver, command)
        mib_per_second = float(lab.run("ssh", flow.sender, client).expect(0).stdout.split()[-1])
        server.result()
    return mib_per_second * 8 * 2**20 / 1e6


def engine(lab: RdmaLab, nodes: Sequence[str], *options: str) -> dict[Flow, float]:
    """Mb/s on each path of the matrix, as first measured by `railcheck test`."""
    options = ("--host", ",".join(nodes), "--metrics", "bandwidth", "--fail-on", "never", *options)
    result = lab.railcheck.json("test", *options).expect(0)
    return {
        Flow(one["from"]["target"], one["to"]["target"], int(one["from"]["device"][-1])): one["gbps"] * 1000
        for one in result.json["measurements"]
        if "purpose" not in one
    }


def timed(work: Callable[[], T]) -> tuple[T, float]:
    start = time.monotonic()
    result = work()
    return result, time.monotonic() - start


def worst_error(rates: Sequence[float]) -> float:
    return max(abs(rate / TRUE_MBIT - 1) for rate in rates)


def verdict(what: str, met: bool) -> bool:
    print(f"{'met   ' if met else 'MISSED'} {what}", flush=True)
    return met


def side_by_side(lab: RdmaLab, name: str, depth: int) -> float:
    """The engine's median over perftest's, on one path."""
    flow = Flow("node1", "node2", 0)
    ours, theirs = [], []
    for _ in range(TURNS):
        ours.append(engine(lab, (flow.sender, flow.receiver), "--device", "rxe0")[flow])
        theirs.append(perftest(lab, flow, 4, depth))
    for tool, rates in ("railcheck", ours), ("ib_write_bw", theirs):
        print(f"{name}, {tool}: {statistics.median(rates):.2f} Mb/s ({min(rates):.2f} to {max(rates):.2f})")
    return statistics.median(ours) / statistics.median(theirs)


def shaped(lab: RdmaLab) -> bool:
    with lab.all_shaped(SHAPED_MBIT):
        ratio = side_by_side(lab, "shaped", SHAPED_DEPTH)
    return verdict(f"shaped: {ratio:.3f} of ib_write_bw (target: within 3%)", abs(ratio - 1) <= 0.03)


def unshaped(lab: RdmaLab) -> bool:
    ratio = side_by_side(lab, "unshaped", 128)
    return verdict(f"unshaped: {ratio:.3f} of ib_write_bw (target: 0.95 or more)", ratio >= 0.95)


def shortest_duration(lab: RdmaLab, flows: Sequence[Flow], error: float) -> int:
    """The least -D at which perftest, in three tries, errs no more than that."""
    for seconds in 1, 2, 3:
        if all(worst_error([perftest(lab, flow, seconds, SHAPED_DEPTH)]) <= error for flow in flows[:3]):
            return seconds
    return 4


def rounds_of(flows: Sequence[Flow]) -> list[list[Flow]]:
    """The flows in rounds, in each of which a port has one role."""
    rounds: list[dict[tuple[str, int], Flow]] = []
    for flow in flows:
        ports = {(flow.sender, flow.rail): flow, (flow.receiver, flow.rail): flow}
        free = next((taken for taken in rounds if not taken.keys() & ports.keys()), None)
        if free is None:
            rounds.append(ports)
        else:
            free.update(ports)
    return [sorted(set(taken.values())) for taken in rounds]


def matrix(lab: RdmaLab) -> bool:
    """Every ordered pair on every rail. railcheck's time is that of its whole command."""
    def whole_command() -> tuple[dict[Flow, float], float]:
        return timed(lambda: engine(lab, lab.nodes, "--pairs", "all"))

    def in_rounds(rounds: Sequence[Sequence[Flow]]) -> list[float]:
        with ThreadPoolExecutor(len(lab.nodes)) as pool:
            return [rate for flows in rounds
                    for rate in pool.map(lambda flow: perftest(lab, flow, seconds, SHAPED_DEPTH), flows)]

    with lab.all_shaped(SHAPED_MBIT):
        runs = [whole_command()]
        flows = sorted(runs[0][0])
        # A single path is held to 3%, so perftest is never asked for more than that.
        seconds = shortest_duration(lab, flows, max(worst_error(list(runs[0][0].values())), 0.03))
        one_by_one, serial_time = timed(lambda: in_rounds([[flow] for flow in flows]))
        runs.append(whole_command())
        at_once, parallel_time = timed(lambda: in_rounds(rounds_of(flows)))
        runs.append(whole_command())

    our_time = statistics.median(taken for _, taken in runs)
    rows = [
        ("railcheck", [rate for rates, _ in runs for rate in rates.values()], our_time),
        (f"ib_write_bw -D {seconds}, a pair at a time", one_by_one, serial_time),
        (f"ib_write_bw -D {seconds}, disjoint pairs at once", at_once, parallel_time),
    ]
    for tool, rates, taken in rows:
        typical = statistics.median(worst_error([rate]) for rate in rates)
        print(f"{len(flows)} paths, {tool}: {taken:.1f} s;"
              f" error {typical:.1%}, at worst {worst_error(rates):.1%}")
    print(f"matrix: {parallel_time / our_time:.1f} times sooner than disjoint pairs at once")
    ratio = serial_time / our_time
    return verdict(f"matrix: {ratio:.1f} times sooner than a pair at a time (target: 5 or more)", ratio >= 5)


def main() -> int:
    parts = {part.__name__: part for part in (shaped, unshaped, matrix)}
    if unknown := set(sys.argv[1:]) - parts.keys():
        sys.exit(f"no part '{min(unknown)}'; there are: {', '.join(parts)}")
    if reason := RdmaLab.why_not():
        sys.exit(f"the RDMA lab cannot run here: {reason}")
    with RdmaLab.running() as folder:
        lab = RdmaLab(folder, Path(os.environ["RAILCHECK_BIN"]).resolve())
        # Neither tool pays for its first start: the upload, and a guest's first look at the libraries.
        engine(lab, lab.nodes, "--partners", "1", "--timeout", "5m")
        for node in lab.nodes:
            lab.guest(node, "ib_write_bw --version", check=False)
        met = [parts[name](lab) for name in sys.argv[1:] or parts]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
