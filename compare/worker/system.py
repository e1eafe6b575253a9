"""Operating system calls for the worker."""

from __future__ import annotations

import ctypes
import os
import re
import signal
import sys
import time
from typing import Any

WINDOWS = sys.platform == "win32"
LINUX = sys.platform == "linux" and hasattr(os, "sched_getaffinity")
PR_SET_PDEATHSIG = 1
# The path of an open file that is a device which can work on its own.
DEVICE = re.compile(r"/dev/(?!null|zero|full|u?random|tty$|pts/|shm/|hugepages/|cpu_dma_latency)")

if WINDOWS:
    from . import windows
else:
    import resource

# A clock that all processes share. Outside Linux, the monotonic clock is coarse or per-process.
shared_clock = time.monotonic if LINUX else time.perf_counter
max_cpus: int | None = None  # the Setup's


def die_with(parent_pid: int) -> None:
    """Exit when the parent exits. Outside Linux, the harness's watchdog does this."""
    if LINUX:
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent_pid:
            os._exit(1)


def keep_to(cpus: list[int] | None) -> None:
    """Pin this process and its future children to `cpus`."""
    if cpus and WINDOWS:
        windows.keep_to(cpus)
    elif cpus:
        os.sched_setaffinity(0, cpus)


def cpu_count() -> int:
    """Return how many CPUs this process can keep busy."""
    visible = len(os.sched_getaffinity(0)) if LINUX else os.cpu_count() or 1
    return min(visible, max_cpus or visible)


def thread_count() -> int | None:
    return len(os.listdir("/proc/self/task")) if LINUX else None


def descendants(pid: int) -> list[int]:
    """List the processes below one, on Linux. Those that end meanwhile may be missing."""
    try:
        with open(f"/proc/{pid}/task/{pid}/children") as file:
            children = [int(each) for each in file.read().split()]
    except OSError:
        return []
    return [each for child in children for each in (child, *descendants(child))]


def counters() -> dict[str, float]:
    used = {name: value for name, value in own_usage().items() if name != "rss"}
    return {**used, "cpu_ms": time.process_time() * 1000}


def wait_for(child: Any) -> tuple[int, dict[str, float]]:
    """Wait for a Popen, and return its exit status and resource use."""
    if WINDOWS:
        return child.wait(), windows.usage(int(child._handle))
    _, status, usage = os.wait4(child.pid, 0)
    return os.waitstatus_to_exitcode(status), _figures(usage)


def mapped_libraries() -> list[str]:
    """List the shared libraries in this process. Only Linux shows them."""
    if not LINUX:
        return []
    with open("/proc/self/maps", "rb") as maps:
        paths = {os.fsdecode(line.split(None, 5)[-1].strip()) for line in maps}
    return sorted(path for path in paths if ".so" in os.path.basename(path))


def own_usage() -> dict[str, float]:
    return windows.usage() if WINDOWS else _figures(resource.getrusage(resource.RUSAGE_SELF))


def _figures(usage: Any) -> dict[str, float]:
    return {
        "rss": usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 1024),
        "cpu_ms": (usage.ru_utime + usage.ru_stime) * 1000,
        "page_faults": usage.ru_minflt + usage.ru_majflt,
        "voluntary_switches": usage.ru_nvcsw,
        "involuntary_switches": usage.ru_nivcsw,
    }
