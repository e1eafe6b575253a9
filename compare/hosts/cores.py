"""This machine's physical cores, and which of them each of several lanes gets."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from compare.errors import Error
from compare.hosts.info import read_or_empty

CPUS_FOLDER = Path("/sys/devices/system/cpu")


class Core(NamedTuple):
    number: int  # the lowest of its hyper-threads, whether or not we may use that one
    node: str  # NUMA
    cpus: tuple[int, ...]  # those that we may use


def cores_of(cpus: Iterable[int], folder: Path = CPUS_FOLDER) -> list[Core]:
    """Where the system does not say, each CPU is a core of one node."""
    found = defaultdict(list)
    for cpu in sorted(cpus):
        own = folder / f"cpu{cpu}"
        first = re.match(r"\d+", read_or_empty(own / "topology/thread_siblings_list"))
        node = next((each.name for each in own.glob("node*")), "")
        found[int(first[0]) if first else cpu, node].append(cpu)
    return [Core(*key, tuple(own)) for key, own in sorted(found.items())]


def shares_of(cores: Collection[Core], lanes: int, threads: int) -> list[list[Core]]:
    """Equal shares, as large as they can be while none spans two nodes."""
    by_node = defaultdict(list)
    for core in cores:
        by_node[core.node].append(core)

    def shares(size: int) -> list[list[Core]]:
        starts = range(0, len(cores), size)  # by turns from each node, which spreads the load
        cut = (own[start : start + size] for start in starts for own in by_node.values())
        return [each for each in cut if len(each) == size]

    for size in range(len(cores) // lanes, threads - 1, -1):
        if len(shares(size)) >= lanes:
            return shares(size)[:lanes]
    raise Error(
        f"--jobs {lanes}: each job needs {threads} of the physical cores of one NUMA node, and the "
        f"{len(cores)} here fit {len(shares(threads))}; lower --jobs or `threads`"
    )
