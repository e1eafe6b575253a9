"""Runs one program, and replies with its exit status and resource use.

On Linux, a program's peak RSS starts at its parent's RSS. So the harness starts tools through this
small Python process, which takes only a few MiB.
"""

from __future__ import annotations

import contextlib
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator

from . import memory, messages, system

# Sample often at first, for short programs.
FIRST_SAMPLE_S = 0.001
SAMPLE_S = 0.02


class _TreePeak(threading.Thread):
    """Samples the peak memory of a program and its descendants from outside."""

    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.root = pid
        self.peaks: dict[int, memory.Peak] = {}
        self.names: set[str] = set()

    def run(self) -> None:
        wait_s = FIRST_SAMPLE_S
        while True:
            time.sleep(wait_s)
            wait_s = min(1.1 * wait_s, SAMPLE_S)
            with contextlib.suppress(OSError):  # a process has just ended
                for pid in _with_descendants(self.root):
                    self.peaks.setdefault(pid, memory.Peak(pid)).sample()
                    with open(f"/proc/{pid}/comm", errors="replace") as file:
                        self.names.add(file.read().strip())

    def corrected(self, resident_mib: float) -> float:
        """Correct the system's peak RSS for mapped files, using the largest process's samples."""
        largest = max(list(self.peaks.values()), key=lambda peak: peak.resident_mib, default=None)
        return resident_mib + largest.mib - largest.resident_mib if largest else resident_mib


def _with_descendants(pid: int) -> Iterator[int]:
    yield pid
    with open(f"/proc/{pid}/task/{pid}/children") as file:
        children = file.read().split()
    for child in children:
        yield from _with_descendants(int(child))


def main(parent_pid: int) -> None:
    system.die_with(parent_pid)
    signal.signal(signal.SIGINT, lambda *_: None)  # it is meant for the program
    command: messages.RunProgram = messages.decode(sys.stdin.buffer.readline())
    system.keep_to(command.cpus)
    start = time.perf_counter()
    try:
        child = subprocess.Popen(
            command.arguments,
            cwd=command.folder,
            env=command.env,
            stdin=subprocess.DEVNULL,
            stdout=2,
        )
    except OSError as error:
        sys.exit(f"cannot start {command.arguments[0]}: {error.strerror}")
    peak = _TreePeak(child.pid)
    if system.LINUX:
        peak.start()
    status, used = system.wait_for(child)
    wall_ms = (time.perf_counter() - start) * 1000
    rss_mib = peak.corrected(used.pop("rss"))
    ended = messages.ProgramEnded(status, wall_ms, rss_mib, used, sorted(peak.names.copy()))
    sys.stdout.buffer.write(messages.encode(ended))
