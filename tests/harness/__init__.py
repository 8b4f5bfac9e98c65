"""What the tiers share. The fixtures are in tests/conftest.py. Only the standard library is used."""

from .labs import InstallLab, K8sLab, SlurmLab, pod
from .process import CORPUS, ROOT, Railcheck, Run, run, start, wait_until
from .rdma_lab import DEEP_QUEUE, SHALLOW_QUEUE, RdmaLab
from .routed import routed
from .tree import Executable, Link, make_tree

__all__ = [
    "CORPUS", "DEEP_QUEUE", "ROOT", "SHALLOW_QUEUE", "Executable", "InstallLab", "K8sLab", "Link",
    "Railcheck", "RdmaLab", "Run", "SlurmLab", "make_tree", "pod", "routed", "run", "start", "wait_until",
]
