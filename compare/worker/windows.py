"""Windows equivalents of `resource` and `sched_setaffinity`. Context switches are not counted."""

from __future__ import annotations

import ctypes
from typing import Any

THIS_PROCESS = -1


class _Memory(ctypes.Structure):
    """PROCESS_MEMORY_COUNTERS."""

    _fields_ = (
        ("size", ctypes.c_uint32),
        ("page_faults", ctypes.c_uint32),
        ("peak_working_set", ctypes.c_size_t),
        ("others", ctypes.c_size_t * 7),
    )


def usage(handle: int = THIS_PROCESS) -> dict[str, float]:
    process, memory = ctypes.c_void_p(handle), _Memory(ctypes.sizeof(_Memory))
    _call("K32GetProcessMemoryInfo", process, ctypes.byref(memory), memory.size)
    # in units of 100 ns
    times = [ctypes.c_uint64() for _ in ("created", "exited", "kernel", "user")]
    _call("GetProcessTimes", process, *map(ctypes.byref, times))
    return {
        "rss": memory.peak_working_set / 2**20,
        "cpu_ms": (times[2].value + times[3].value) / 1e4,
        "page_faults": memory.page_faults,
    }


def keep_to(cpus: list[int]) -> None:
    mask = ctypes.c_size_t(sum(1 << cpu for cpu in cpus))
    _call("SetProcessAffinityMask", ctypes.c_void_p(THIS_PROCESS), mask)


def _call(name: str, *arguments: Any) -> None:
    if not getattr(ctypes.windll.kernel32, name)(*arguments):  # type: ignore[attr-defined]
        raise OSError(f"{name} failed")
