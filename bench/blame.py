#!/usr/bin/python3
"""Blame and scheduling on simulated fleets of 1,000 nodes: the LargeFleet unit tests, with many more seeds.

Usage: ./dev bench blame -- [SEEDS]. It builds fabric_test in the folder of $RAILCHECK_BIN.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from harness import run


def main() -> int:
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 120
    build = Path(os.environ["RAILCHECK_BIN"]).resolve().parent
    run("cmake", "--build", build, "--target", "fabric_test", timeout=3600).expect(0)
    with tempfile.NamedTemporaryFile("r") as results:
        tests = run(build / "tests" / "fabric_test", "--gtest_filter=LargeFleet.*",
                    f"--gtest_output=json:{results.name}", env={"RAILCHECK_SIMULATION_SEEDS": seeds},
                    timeout=3600)
        figures = {name: value for test in json.load(results)["testsuites"][0]["testsuite"]
                   for name, value in test.items()}

    def share(part: str, whole: str) -> str:
        return f"{int(figures[part]) / int(figures[whole]):.2%} ({figures[part]} of {figures[whole]} {whole})"

    print(f"1,024 nodes, 8 rails, {seeds} seeds: precision {share('right', 'suspects')}, "
          f"recall {share('found', 'faults')}")
    print(f"rounds: {figures['rounds_1024']} when healthy, as against {figures['rounds_16']} for 16 nodes; "
          f"at most {figures['most_rounds']} with retests")
    print(f"1,000 targets: at most {figures['peak_streams']} streams at once, {figures['streams_opened']} "
          f"opened in all, {figures['rounds']} rounds")
    print(figures["mistakes"], end="")
    return tests.code


if __name__ == "__main__":
    sys.exit(main())
