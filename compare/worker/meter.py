"""Adds up the wall time of a turn's timed parts, and what the process used in them."""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator

from . import system
from .messages import Series, TurnTaken


class Meter:
    def __init__(self) -> None:
        self._totals: dict[str, float] = defaultdict(float)
        self._starts: list[float] = []
        self._made = time.perf_counter()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        before = system.counters()
        self._starts.append(system.shared_clock())
        start = time.perf_counter()
        yield
        self._totals["wall_ms"] += (time.perf_counter() - start) * 1000
        self._end = system.shared_clock()
        for name, value in system.counters().items():
            self._totals[name] += value - before[name]

    def turn_with(self, series: Series) -> TurnTaken:
        """Return the turn. The time outside its timed parts went into making requests."""
        feeding_ms = max(0.0, (time.perf_counter() - self._made) * 1000 - self._totals["wall_ms"])
        totals = {name: [value] for name, value in self._totals.items()}
        return TurnTaken(
            self._starts[0], self._end, {**totals, "feeding_ms": [feeding_ms], **series}
        )
