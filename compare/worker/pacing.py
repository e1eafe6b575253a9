"""Spaces requests evenly in time, and works out how long each one queued.

The queue runs on a clock of its own, which stands still while the process is frozen or makes its
requests. So a backlog lasts from turn to turn, and the lateness of our own timer is in no latency.
"""

from __future__ import annotations

import time

from . import system
from .messages import Series

# A process that has just been thawed gets this part of a gap to settle, up to a limit.
LEAD_SHARE = 0.1
MAX_LEAD_S = 0.005
MIN_CALL_S = 1e-9  # keeps a turn from having no length, when it ends before an earlier, slow call


class Pacer:
    def __init__(self, rate: float, slots: int) -> None:
        self._gap_s = 1 / rate
        self._lead_s = min(LEAD_SHARE * self._gap_s, MAX_LEAD_S)
        self._now = 0.0
        self._sent = 0  # the requests of the earlier batches
        self._free_at = [0.0] * slots
        self._busy_ms = [0.0] * slots
        self._turn_began = self._now, self._sent

    def begin_batch(self) -> None:
        self._offset = system.shared_clock() - self._now

    def wait_for(self, index: int, slot: int) -> None:
        self._sleep_until(self._start_of(index, slot))

    def latency_ms(self, index: int, slot: int, call_ms: float) -> float:
        """Note that a request has been served, and return the time since it was due."""
        self._free_at[slot] = self._start_of(index, slot) + call_ms / 1000
        self._busy_ms[slot] += call_ms
        return max(call_ms, (self._free_at[slot] - self._due(index)) * 1000)

    def end_batch(self, count: int) -> None:
        """Stay idle through the last request's gap, in which the runtime's threads may spin."""
        self._sent += count
        self._now = max(self._now + count * MIN_CALL_S, self._sent * self._gap_s, *self._free_at)
        self._sleep_until(self._now)

    def end_turn(self) -> Series:
        """Return the turn's length, how long its slots were busy, and how long they had."""
        (began, sent), slots = self._turn_began, len(self._free_at)
        series = {
            "wall_ms": [(self._now - began) * 1000],
            "busy_ms": [sum(self._busy_ms)],
            "offered_ms": [(self._sent - sent) * self._gap_s * slots * 1000],
        }
        self._turn_began, self._busy_ms = (self._now, self._sent), [0.0] * slots
        return series

    def _due(self, index: int) -> float:
        return (self._sent + index) * self._gap_s + self._lead_s

    def _start_of(self, index: int, slot: int) -> float:
        return max(self._due(index), self._free_at[slot])

    def _sleep_until(self, moment: float) -> None:
        if (seconds := moment + self._offset - system.shared_clock()) > 0:
            time.sleep(seconds)
