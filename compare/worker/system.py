"""What the worker asks of the operating system."""

from __future__ import annotations

import ctypes
import os
import resource
import signal
import sys
import time

LINUX = sys.platform == "linux"
PR_SET_PDEATHSIG = 1


def die_with(parent_pid: int) -> None:
    """A frozen worker never sees its pipe close, so the kernel has to end it."""
    if LINUX:
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent_pid:
            os._exit(1)


def restore_signals() -> None:
    """Before an exec: ignored signals would stay ignored, and Python ignores some."""
    for number in (signal.SIGINT, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)


def cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if LINUX else os.cpu_count() or 1


def thread_count() -> int | None:
    return len(os.listdir("/proc/self/task")) if LINUX else None


def peak_rss_mib() -> float:
    if not LINUX:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # On Linux, ru_maxrss inherits the peak of the process that started this one.
    with open("/proc/self/status", "rb") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(b"VmHWM")) / 1024


def counters() -> dict[str, float]:
    used = counters_of(resource.getrusage(resource.RUSAGE_SELF))
    return {**used, "cpu_ms": time.process_time() * 1000}


def counters_of(usage: resource.struct_rusage) -> dict[str, float]:
    return {
        "cpu_ms": (usage.ru_utime + usage.ru_stime) * 1000,
        "page_faults": usage.ru_minflt + usage.ru_majflt,
        "voluntary_switches": usage.ru_nvcsw,
        "involuntary_switches": usage.ru_nivcsw,
    }


def mapped_libraries(word: str) -> list[str]:
    """The shared libraries in this process whose file name holds `word`."""
    if not LINUX:
        return []
    with open("/proc/self/maps", "rb") as maps:
        paths = {os.fsdecode(line.split(None, 5)[-1].strip()) for line in maps}
    return sorted(path for path in paths if word in os.path.basename(path) and ".so" in path)
