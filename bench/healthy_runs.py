#!/usr/bin/python3
"""Runs `railcheck test` ten times on four healthy nodes with two rails, shaped alike. None may find a fault.

Usage: ./dev bench healthy_runs -- [RUNS [MBIT]]; 0 Mb/s leaves the ports unshaped.
"""

import contextlib
import os
import statistics
import sys
import time
from pathlib import Path

from harness import RdmaLab


def is_clean(lab: RdmaLab, number: int) -> bool:
    started = time.monotonic()
    run = lab.railcheck.json("test", "--host", "node[1-4]", timeout=900)
    seconds = time.monotonic() - started
    figures = [each for each in run.json["measurements"] if "gbps" in each]
    mbit = [each["gbps"] * 1000 for each in figures if "purpose" not in each]
    retests = sum(each.get("purpose") == "retest" for each in figures)
    print(f"run {number}: exit {run.code}, {len(run.json['suspects'])} suspects, {len(run.problems)} alarms, "
          f"{retests} retests, {seconds:.0f} s; Mb/s: least {min(mbit):.2f}, median "
          f"{statistics.median(mbit):.2f}, most {max(mbit):.2f}; load {os.getloadavg()[0]:.1f}", flush=True)
    for finding in run.problems:
        print("   ", finding["target"], finding["summary"])
    return run.code == 0 and not run.json["suspects"]


def main() -> int:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    mbit = float(sys.argv[2]) if len(sys.argv) > 2 else 10
    if reason := RdmaLab.why_not():
        print(f"not run: {reason}")
        return 1
    with RdmaLab.running() as folder:
        lab = RdmaLab(folder, Path(os.environ["RAILCHECK_BIN"]).resolve())
        with lab.all_shaped(mbit) if mbit else contextlib.nullcontext():
            clean = sum(is_clean(lab, number) for number in range(1, runs + 1))
    print(f"{clean} of {runs} runs had no suspect")
    return 0 if clean == runs else 1


if __name__ == "__main__":
    sys.exit(main())
