"""A process's memory, counted so that the state of the page cache does not show in it.

How much of a mapped file is resident depends on how the file came into the page cache: a library
that was just installed can count 30 MiB more than the same one read from disk. So the pages of
libraries are left out, and any other mapped file counts in full.
"""

from __future__ import annotations

import ctypes
import functools
import random
import re
from typing import Any

from . import system

# Neither a model's nor a runtime's data: libraries, the locale's tables, and devices' apertures.
_NOT_DATA = re.compile(rb"\.so(\.[\w.]+)?( \(deleted\))?$|/locale/|/gconv/|^/dev/(?!zero|shm/)")
SHUFFLED_BLOCKS = 256


class Peak:
    """Tracks the peak memory of one process on Linux. Sample it after each phase.

    The kernel only records the peak of all resident pages. File pages are seldom evicted, so their
    count at the end of a phase is used as their count at that phase's peak.
    """

    def __init__(self, pid: int | str = "self") -> None:
        self.pid = pid
        self.mib = 0.0
        self.resident_mib = 0.0  # the kernel's own peak, at the last sample

    def sample(self) -> None:
        status = _status_mib(self.pid)
        if status.get("VmHWM", 0) > self.resident_mib:
            self.resident_mib = status["VmHWM"]
            mapped = status.get("RssFile", 0) + status.get("RssShmem", 0)
            self.mib = max(self.mib, self.resident_mib - mapped + _mapped_data_mib(self.pid))


def in_use() -> dict[str, float]:
    """Return the MiB that this process holds now, as counted by the system and by malloc.

    A leak first fills the heap that the load left free, and only malloc's count shows that.
    """
    if not system.LINUX:
        return {"resident_mib": system.own_usage()["rss"]}
    status = _status_mib("self")
    found = {"resident_mib": sum(status.get(key, 0) for key in ("RssAnon", "RssShmem", "VmSwap"))}
    if mallinfo := _mallinfo():
        heap = mallinfo()
        found["heap_mib"] = (heap.uordblks + heap.hblkhd) / 2**20
    return found


def shuffle_heap(seed: int) -> None:
    """Randomise the heap's layout with small blocks and holes.

    The layout changes fragmentation by up to 20 MiB. Without this, every process of one install
    would have the same layout, and its bias would look like a real difference.
    """
    libc, draw = ctypes.CDLL(None), random.Random(seed)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    blocks = [libc.malloc(draw.randrange(16, 1024)) for _ in range(SHUFFLED_BLOCKS)]
    for block in draw.sample(blocks, SHUFFLED_BLOCKS // 2):
        libc.free(block)


def release_free_heap() -> None:
    """Return the heap that a load left free to the system.

    Whether the first calls can reuse that heap moves the peak by 8 MiB, and it depends on accidents
    such as the length of the build's path.
    """
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _status_mib(pid: int | str) -> dict[str, float]:
    with open(f"/proc/{pid}/status", "rb") as file:
        sizes = re.findall(rb"^(\w+):\s+(\d+) kB", file.read(), re.MULTILINE)
    return {name.decode(): int(kib) / 1024 for name, kib in sizes}


def _mapped_data_mib(pid: int | str) -> float:
    """Return the size of shared memory and of the mapped files that are not code."""
    with open(f"/proc/{pid}/maps", "rb") as file:
        mappings = re.findall(rb"^(\w+)-(\w+) r.(.). \S+ \S+ \S+ +(/.*)", file.read(), re.MULTILINE)
    code = {path for _, _, runs, path in mappings if runs == b"x"}
    sizes = (
        int(end, 16) - int(start, 16)
        for start, end, _, path in mappings
        if path not in code and not _NOT_DATA.search(path)
    )
    return sum(sizes) / 2**20


class _Heap(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = (
        ("free_lists", ctypes.c_size_t * 4),
        ("hblkhd", ctypes.c_size_t),  # bytes in blocks that have a mapping of their own
        ("unused", ctypes.c_size_t * 2),
        ("uordblks", ctypes.c_size_t),  # bytes in the other blocks that are in use
        ("free", ctypes.c_size_t * 2),
    )


@functools.cache
def _mallinfo() -> Any:
    """Return the function mallinfo2, or None if the C library is not glibc 2.33 or later."""
    function = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if function:
        function.restype = _Heap
    return function
