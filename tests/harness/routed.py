"""One rail of the RDMA lab as a routed fabric: two leaves and two spines, each a network namespace.

Rail R has the sixteen /24 subnets of 198.19.16R.0/20. Leaf L's guests are in subnet L, with the gateway .254.
The link from leaf L to spine S is subnet 8 + 2S + L, where the leaf is .1 and the spine is .2.
"""

import contextlib
import subprocess
from dataclasses import dataclass, field
from typing import Iterator

from .process import Run, run, start
from .rdma_lab import RdmaLab, Undoing, limit

LEAVES = (("node1", "node2"), ("node3", "node4"))
SETTINGS = ("ip_forward=1", "fib_multipath_hash_policy=1", "icmp_ratelimit=0", "icmp_ratemask=0",
            "icmp_errors_use_inbound_ifaddr=1", "conf.all.rp_filter=0", "conf.default.rp_filter=0")


@dataclass
class Router:
    pid: int  # of the process that holds its namespace
    addresses: list[str] = field(default_factory=list)  # a spine's, by the leaf that each faces

    def shell(self, script: str) -> Run:
        """Runs a shell script on the router; it must succeed."""
        script = f"PATH=$PATH:/usr/sbin\n{script}"
        return run("nsenter", "-t", self.pid, "--net", "sh", "-ec", script).expect(0)

    @contextlib.contextmanager
    def changed(self, change: str, undo: str) -> Iterator[None]:
        self.shell(change)
        try:
            yield
        finally:
            self.shell(undo)

    def forwarding(self, table: str, rule: str) -> Undoing:
        """Applies an nftables rule, in a table of its own, to what the router forwards."""
        rules = f"""add table ip {table}
            add chain ip {table} passing {{ type filter hook forward priority 0; }}
            add rule ip {table} passing {rule}"""
        return self.changed(f"echo '{rules}' | nft -f -", f"nft delete table ip {table}")

    def lossy(self, percent: float = 1) -> Undoing:
        return self.forwarding("lossy", f"numgen random mod 10000 < {round(percent * 100)} drop")

    def slow(self, mbit: float) -> Undoing:
        """Limits a spine's links to both leaves."""
        links = [f"leaf{leaf}" for leaf in range(len(LEAVES))]
        return self.changed("\n".join(limit(link, mbit) for link in links),
                            "\n".join(f"tc qdisc del dev {link} root" for link in links))


@contextlib.contextmanager
def _router() -> Iterator[Router]:
    # The namespace ends with `cat`, and `cat` with this process at the latest.
    with start("unshare", "--net", "sh", "-c", "echo ready; exec cat", stdin=subprocess.PIPE) as holder:
        if not holder.stdout or holder.stdout.readline() != b"ready\n":
            raise AssertionError("cannot make a network namespace")
        router = Router(holder.pid)
        router.shell("ip link set lo up; sysctl -qw " + " ".join(f"net.ipv4.{each}" for each in SETTINGS))
        yield router


@contextlib.contextmanager
def routed(lab: RdmaLab, rail: int) -> Iterator[list[Router]]:
    """Gives the spines. The guests' ports stay in the lab's switch, so shaping and faults work as before."""
    def subnet(number: int) -> str:
        return f"198.19.{16 * rail + number}"

    with contextlib.ExitStack() as stack:
        spines = [stack.enter_context(_router()) for _ in range(2)]
        for number, nodes in enumerate(LEAVES):
            leaf = stack.enter_context(_router())
            bridge, gateway = f"sw{rail}l{number}", f"{subnet(number)}.254"
            stack.enter_context(lab.changed(None, f"""
                ip link add {bridge} mtu 9000 up type bridge
                ip link add {bridge}g mtu 9000 master {bridge} up type veth peer name guests netns {leaf.pid}
                """, f"ip link del {bridge}g; ip link del {bridge}"))
            leaf.shell(f"ip link set guests mtu 9000 up; ip addr add {gateway}/24 dev guests")
            hops = ""
            for index, spine in enumerate(spines):
                link = subnet(8 + 2 * index + number)
                leaf.shell(f"""
                    ip link add spine{index} mtu 9000 up type veth peer name leaf{number} netns {spine.pid}
                    ip addr add {link}.1/24 dev spine{index}""")
                spine.shell(f"""
                    ip link set leaf{number} mtu 9000 up
                    ip addr add {link}.2/24 dev leaf{number}
                    ip route add {subnet(number)}.0/24 via {link}.1""")
                spine.addresses.append(f"{link}.2")
                hops += f" nexthop via {link}.2"
            leaf.shell(f"ip route add {subnet(0)}.0/20{hops}")
            for node in nodes:
                stack.enter_context(lab.plugged(node, rail, bridge))
                address = f"{subnet(number)}.{node.removeprefix('node')}"
                stack.enter_context(lab.readdressed(node, rail, address))
                lab.guest(node, f"ip route add {subnet(0)}.0/20 via {gateway}")
        yield spines
