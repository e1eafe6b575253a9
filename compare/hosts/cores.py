"""Finds this machine's physical cores, and divides them among lanes."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from compare.errors import Error
from compare.hosts.info import read_or_empty

CPUS_FOLDER = Path("/sys/devices/system/cpu")


class Core(NamedTuple):
    number: int  # the core's lowest hyper-thread, even if we may not use it
    node: str  # its NUMA node
    cpus: tuple[int, ...]  # its hyper-threads that we may use


def cores_of(cpus: Iterable[int], folder: Path = CPUS_FOLDER) -> list[Core]:
    """Group CPUs into cores. Without topology files, each CPU is a core on a single node."""
    found = defaultdict(list)
    for cpu in sorted(cpus):
        own = folder / f"cpu{cpu}"
        first = re.match(r"\d+", read_or_empty(own / "topology/thread_siblings_list"))
        node = next((each.name for each in own.glob("node*")), "")
        found[int(first[0]) if first else cpu, node].append(cpu)
    return [Core(*key, tuple(own)) for key, own in sorted(found.items())]


def shares_of(cores: Collection[Core], lanes: int, threads: int) -> list[list[Core]]:
    """Split the cores into the largest equal shares that each fit in one NUMA node."""
    by_node = defaultdict(list)
    for core in cores:
        by_node[core.node].append(core)

    def shares(size: int) -> list[list[Core]]:
        starts = range(0, len(cores), size)  # alternate between nodes, to spread the load
        cut = (own[start : start + size] for start in starts for own in by_node.values())
        return [each for each in cut if len(each) == size]

    for size in range(len(cores) // lanes, threads - 1, -1):
        if len(shares(size)) >= lanes:
            return shares(size)[:lanes]
    raise Error(
        f"--jobs {lanes}: each job needs {threads} of the physical cores of one NUMA node, and the "
        f"{len(cores)} here fit {len(shares(threads))}; lower --jobs or `threads`"
    )
