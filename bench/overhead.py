#!/usr/bin/python3
"""What `check` costs beside the usual way of doing the same.

    ./dev bench overhead -- [guest] [pods] [gate]

The two take turns and medians are compared. A part that this machine cannot run says so.
"""

import os
import shutil
import statistics
import sys
import time
from pathlib import Path
from typing import Callable

from harness import K8sLab, RdmaLab, pod, run

TURNS = 7
BINARY = Path(os.environ["RAILCHECK_BIN"]).resolve()

# The facts that `check` reads in a lab guest, each by its usual command, in one shell.
FABRIC_COMMANDS = """
hostname; uname -r; cat /etc/os-release /proc/cmdline; lscpu; free -h; uptime; lsmod; ulimit -a; df /dev/shm
lspci -vvv; ibv_devices; ibv_devinfo -v; ibstat; rdma link; rdma system; rdma statistic; ls -l /dev/infiniband
ip -d link; ip address; ip rule; ip route show table all; sysctl net.ipv4.conf; ldconfig -p; ps -e -o pid,args
for nic in rail0 rail1; do
  ethtool $nic; ethtool -i $nic; ethtool -g $nic; ethtool -a $nic; ethtool -S $nic
  dcb pfc show dev $nic; dcb app show dev $nic
done
for rail in 0 1; do
  port=/sys/class/infiniband/rxe$rail/ports/1
  grep -s . $port/gids/* $port/gid_attrs/*/* $port/pkeys/*
  ip route get 198.18.$rail.2 from 198.18.$rail.1
  ip route get 198.18.$rail.2 from 198.18.$rail.1 oif rail$rail
done
"""
# The rest of the machine, and the workload. Packages are listed with ls, far quicker than `pip list`.
OTHER_COMMANDS = """
ethtool mgmt; ethtool -i mgmt; ethtool -g mgmt; ethtool -a mgmt; dcb pfc show dev mgmt; ip -6 rule
getent hosts $(hostname); env; id; cat /proc/self/status /etc/nccl.conf ~/.nccl.conf /etc/ucx/ucx.conf
grep -s . /sys/module/*/version /sys/module/*/taint /sys/class/dmi/id/product_name
grep -s . /sys/devices/system/cpu/cpu0/cpufreq/scaling_governor /sys/devices/system/node/node*/meminfo
ls -l /usr/lib/*/libibverbs.so* /usr/lib/*/libibverbs /usr/lib/python3/dist-packages /usr/local/lib/python3*
for nccl in $(ldconfig -p | sed -n 's/.*libnccl.so.2 .*=> //p'); do
  grep -aom1 'NCCL version [0-9.]*' $nccl
done
"""


def seconds_of(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def side_by_side(*timers: Callable[[], float]) -> list[float]:
    """The median of each, after one turn that warms the caches."""
    turns = [[timer() for timer in timers] for _ in range(TURNS + 1)][1:]
    return [statistics.median(times) for times in zip(*turns)]


def report(what: str, met: bool) -> bool:
    print(f"{'met' if met else 'MISSED'}: {what}")
    return met


def guest() -> bool:
    with RdmaLab.running() as folder:
        lab = RdmaLab(folder, BINARY)
        binary = lab.copy("node1", BINARY, "/tmp/railcheck-bench")

        def in_guest(script: str) -> float:
            """Timed by the shell that runs it, so that neither ssh nor a shell's own start counts."""
            timed = f"s=$EPOCHREALTIME; {{ {script}\n}} >/dev/null 2>&1; echo $s $EPOCHREALTIME"
            start, end = map(float, lab.guest("node1", timed).stdout.split())
            return end - start

        ours, fabric, other = side_by_side(lambda: in_guest(f"{binary} check"),
                                           lambda: in_guest(FABRIC_COMMANDS),
                                           lambda: in_guest(OTHER_COMMANDS))
        megabytes = int(lab.guest("node1", f"/usr/bin/time -f %M {binary} check >/dev/null").stderr) / 1000
    theirs = fabric + other
    quick = report(f"check {ours:.2f} s, the standard commands {theirs:.2f} s: "
                   f"{theirs / ours:.1f} times quicker (at least 10)", theirs >= 10 * ours)
    print(f"the fabric's commands alone take {fabric:.2f} s: {fabric / ours:.1f} times")
    return report(f"its largest process peaks at {megabytes:.1f} MB (under 30)", megabytes < 30) and quick


def pods() -> bool:
    names = [f"p{number}" for number in range(16)]
    with K8sLab.running() as folder:
        lab = K8sLab(folder, BINARY)
        with lab.namespace(*map(pod, names)) as namespace:
            bare = "".join(f"kubectl -n {namespace} exec {name} -- true & " for name in names) + "wait"
            ours, theirs = side_by_side(
                lambda: seconds_of(lambda: lab.railcheck("check", "-n", namespace).expect(0)),
                lambda: seconds_of(lambda: lab.run("sh", "-c", bare).expect(0)))
    return report(f"check on 16 pods {ours:.2f} s, parallel `kubectl exec true` {theirs:.2f} s: "
                  f"{ours / theirs:.2f} times (at most 2)", ours <= 2 * theirs)


def gate() -> bool:
    ours, theirs = side_by_side(lambda: seconds_of(lambda: run(BINARY, "check", "--", "true").expect(0)),
                                lambda: seconds_of(lambda: run("nvidia-smi", "-q").expect(0)))
    return report(f"the gate {ours * 1000:.0f} ms, nvidia-smi -q {theirs * 1000:.0f} ms", ours <= theirs)


def main() -> int:
    parts = {"guest": (guest, RdmaLab.why_not), "pods": (pods, K8sLab.why_not),
             "gate": (gate, lambda: None if shutil.which("nvidia-smi") else "there is no nvidia-smi")}
    met = True
    for name in sys.argv[1:] or parts:
        part, why_not = parts[name]
        if reason := why_not():
            print(f"{name} did not run: {reason}")
        else:
            met = part() and met
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
