"""How long other work kept this process from its CPUs. Only Linux tells."""

from __future__ import annotations

import contextlib
import os

from . import system
from .messages import Series

TICK_MS = 10  # the unit of /proc/stat
STEAL_FIELD = 8


class Waits:
    """Counts from the moment that it is made."""

    def __init__(self) -> None:
        self._queued, self._stolen = _queued_ms(), _stolen_ms()

    def lost_ms(self, turn: Series) -> float:
        """Return the longest wait of a thread for a CPU, plus that of a CPU for its hypervisor.

        Threads also wait for each other, so only CPU time that the turn left unused can count.
        """
        waited = _longest(self._queued, _queued_ms()) + _longest(self._stolen, _stolen_ms())
        unused = system.cpu_count() * turn["wall_ms"][0] - turn["cpu_ms"][0]
        return max(0.0, min(waited, unused))


def _longest(before: dict[str, float], after: dict[str, float]) -> float:
    return max((value - before.get(key, 0.0) for key, value in after.items()), default=0.0)


def _queued_ms() -> dict[str, float]:
    """Return each thread's time in the run queue."""
    queued = {}
    for thread in os.listdir("/proc/self/task") if system.LINUX else ():
        with (
            contextlib.suppress(OSError),
            open(f"/proc/self/task/{thread}/schedstat", "rb", 0) as f,
        ):
            queued[thread] = int(f.read(128).split()[1]) / 1e6
    return queued


def _stolen_ms() -> dict[str, float]:
    """Return the time for which a hypervisor has paused each of this process's CPUs."""
    stolen = {}
    if system.LINUX:
        own = {f"cpu{cpu}" for cpu in os.sched_getaffinity(0)}
        with contextlib.suppress(OSError), open("/proc/stat") as file:
            for line in file:
                if not line.startswith("cpu"):
                    break
                fields = line.split()
                if fields[0] in own:
                    stolen[fields[0]] = float(fields[STEAL_FIELD]) * TICK_MS
    return stolen
