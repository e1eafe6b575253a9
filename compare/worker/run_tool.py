"""Runs one program, and replies with its exit status and resource use.

On Linux, a program's peak RSS starts at its parent's RSS. So the harness starts tools through this
small Python process, which takes only a few MiB.
"""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import subprocess
import sys
import threading
import time

from . import memory, messages, system

# Sample often at first, for short programs.
FIRST_SAMPLE_S = 0.001
SAMPLE_S = 0.02


class _Watcher(threading.Thread):
    """Samples the peak memory and the open files of a program and its descendants."""

    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.root = pid
        self.peaks: dict[int, memory.Peak] = {}
        self.names: set[str] = set()
        self.written: set[str] = set()
        self.outside: set[str] = set()

    def run(self) -> None:
        wait_s = FIRST_SAMPLE_S
        while True:
            time.sleep(wait_s)
            wait_s = min(1.1 * wait_s, SAMPLE_S)
            for pid in (self.root, *system.descendants(self.root)):
                with contextlib.suppress(OSError):  # a process has just ended, or closed a file
                    self._sample(pid)

    def _sample(self, pid: int) -> None:
        self.peaks.setdefault(pid, memory.Peak(pid)).sample()
        with open(f"/proc/{pid}/comm", errors="replace") as file:
            self.names.add(file.read().strip())
        if os.getpgid(pid) != os.getpgrp():
            self.outside.add("a process group of its own")
        with os.scandir(f"/proc/{pid}/fd") as links:
            for link in links:
                path = os.readlink(link)
                if path.startswith("socket:"):
                    self.outside.add("a socket")
                elif system.DEVICE.match(path):
                    self.outside.add(path)
                elif link.is_file() and os.lstat(link).st_mode & stat.S_IWUSR:
                    self.written.add(path)

    def corrected(self, resident_mib: float) -> float:
        """Correct the system's peak RSS for mapped files, using the largest process's samples."""
        largest = max(list(self.peaks.values()), key=lambda peak: peak.resident_mib, default=None)
        return resident_mib + largest.mib - largest.resident_mib if largest else resident_mib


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
    watcher = _Watcher(child.pid)
    if system.LINUX:
        watcher.start()
    status, used = system.wait_for(child)
    wall_ms = (time.perf_counter() - start) * 1000
    rss_mib = watcher.corrected(used.pop("rss"))
    seen = (sorted(each.copy()) for each in (watcher.names, watcher.written, watcher.outside))
    sys.stdout.buffer.write(
        messages.encode(messages.ProgramEnded(status, wall_ms, rss_mib, used, *seen))
    )
