"""The samples that `perf script` prints, and the map that a code generator writes for perf."""

import re
from typing import NamedTuple

SAMPLE = re.compile(r"^ *(\d+) +(\d+\.\d+): +([0-9a-f]+) *$", re.MULTILINE)
MAPPING = re.compile(
    r"PERF_RECORD_MMAP2? \S+ \[(\w+)\((\w+)\) @ (\w+)[^\]]*\]: \S+ (.*)$", re.MULTILINE
)
GENERATED = re.compile(r"^([0-9a-fx]+) ([0-9a-fx]+) (.+)$", re.MULTILINE)


class Sample(NamedTuple):
    pid: int
    seconds: float
    address: int


class Region(NamedTuple):
    """An address range that maps a file from `offset` on, or that holds one generated kernel."""

    start: int
    end: int
    name: str
    offset: int = 0


def samples(text: str) -> list[Sample]:
    return [Sample(int(pid), float(at), int(ip, 16)) for pid, at, ip in SAMPLE.findall(text)]


def mappings(text: str) -> list[Region]:
    return [
        Region(int(start, 16), int(start, 16) + int(size, 16), name, int(offset, 16))
        for start, size, offset, name in MAPPING.findall(text)
    ]


def generated(text: str) -> list[Region]:
    return [
        Region(int(start, 16), int(start, 16) + int(size, 16), name)
        for start, size, name in GENERATED.findall(text)
    ]
