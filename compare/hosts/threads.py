"""Reads the state of a process's threads from /proc, on Linux."""

import contextlib
import os
import time

CAN_SEE_WAITS = os.path.exists("/proc/self/task")


def thread_ids(pid: int) -> list[int]:
    return [int(name) for name in os.listdir(f"/proc/{pid}/task")]


def cpu_seconds(pid: int) -> float:
    """Return the CPU time of all of a process's threads, more finely than /proc gives it."""
    with contextlib.suppress(OSError):
        return time.clock_gettime((~pid << 3) | 2)  # the id that clock_getcpuclockid returns
    return 0.0


def is_waiting(pid: int) -> bool:
    """Whether a process waits for something outside itself: a timer, a disk or a driver."""
    try:
        if _is_runnable(pid, pid):
            return False
        with open(f"/proc/{pid}/wchan") as file:
            function = file.read()
        # In futex or poll, the main thread may be waiting for its own threads. In any other
        # function, running threads are only spinning. "0" means that the kernel hides the function.
        if function != "0" and not any(word in function for word in ("futex", "poll")):
            return True
        return not any(_is_runnable(pid, thread) for thread in thread_ids(pid))
    except OSError:  # the process has ended, which the caller finds out next
        return False


def _is_runnable(pid: int, thread: int) -> bool:
    with (
        contextlib.suppress(FileNotFoundError, ProcessLookupError),
        open(f"/proc/{pid}/task/{thread}/stat", "rb", buffering=0) as file,
    ):
        return file.read().rpartition(b") ")[2].startswith(b"R")
    return False
