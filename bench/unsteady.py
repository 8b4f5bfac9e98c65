#!/usr/bin/python3
"""Repeats `railcheck test` under faults that come and go or lie on one spine, and counts the right runs.

Usage: ./dev bench unsteady -- [--runs N] [--mbit RATE] [--keep DIR] [SCENARIO...] [-- RAILCHECK_ARG...]
A run is right if it blames the faulty part and nothing else. A fault needs 9 right runs in 10, and a healthy
fabric all of them. A lab that RAILCHECK_RDMA_LAB names is reused.
"""

import argparse
import os
import sys
import time
from pathlib import Path

from harness import RdmaLab
from harness.scenarios import SCENARIOS, is_quiet


def is_right(lab: RdmaLab, name: str, number: int, extra: list[str], keep: Path | None) -> bool:
    scenario = SCENARIOS[name]
    started = time.monotonic()
    run = lab.railcheck.json("test", "--host", "node[1-4]", *scenario.arguments, *extra, timeout=900)
    seconds = time.monotonic() - started
    right = scenario.is_right(run)
    print(f"{name} {number}: {'right' if right else 'WRONG'}, exit {run.code}, {seconds:.0f} s, "
          f"load {os.getloadavg()[0]:.1f}")
    for suspect in run.json["suspects"]:
        print(f"    suspect ({suspect['kind']}): {suspect['summary']}")
    if not right:
        for finding in run.problems:
            print("   ", finding["status"], finding["check"], finding.get("target", ""), finding["summary"])
        for reason in run.json.get("unverified", []):
            print("    unverified:", reason)
    sys.stdout.flush()
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
        (keep / f"{name}-{number}.json").write_text(run.stdout)
    return right


def main() -> int:
    words = sys.argv[1:]
    split = words.index("--") if "--" in words else len(words)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenarios", nargs="*", help=", ".join(SCENARIOS) + " (default: all)")
    parser.add_argument("-n", "--runs", type=int, default=10)
    parser.add_argument("--mbit", type=float, default=10, help="the rate of a healthy port")
    parser.add_argument("--keep", type=Path, help="a folder for each run's JSON report")
    options = parser.parse_intermixed_args(words[:split])
    if unknown := set(options.scenarios) - set(SCENARIOS):
        parser.error(f"no scenario is called {', '.join(sorted(unknown))}")
    if reason := RdmaLab.why_not():
        print(f"not run: {reason}")
        return 1
    enough = True
    with RdmaLab.running() as folder:
        lab = RdmaLab(folder, Path(os.environ["RAILCHECK_BIN"]).resolve())
        for name in options.scenarios or SCENARIOS:
            with lab.all_shaped(options.mbit), SCENARIOS[name].fault(lab, options.mbit):
                right = sum(is_right(lab, name, number, words[split + 1:], options.keep)
                            for number in range(1, options.runs + 1))
            print(f"{name}: {right} of {options.runs} runs were right", flush=True)
            enough &= 10 * right >= options.runs * (10 if SCENARIOS[name].is_right is is_quiet else 9)
    return 0 if enough else 1


if __name__ == "__main__":
    sys.exit(main())
