"""Times a function's calls of each of its models."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable

from ..messages import OUTSIDE, PART_CALLS, PART_MS, Series
from .watcher import Feed, Watched, Watcher

Spans = list[tuple[float, float]]


class Timer(Watcher):
    watches_calls = True

    def __init__(self) -> None:
        super().__init__()
        self.spans: dict[str, Spans] = defaultdict(list)

    def called(self, model: Watched | None, start: float, end: float, feed: Feed) -> None:
        if model:
            self.spans[model.name].append((start, end))

    def series(self, call_ms: float, is_parallel: bool) -> Series:
        """Split the time of the function's calls since `spans` was cleared.

        Models may overlap within one call, and that time counts once. Parallel calls each count.
        """
        seconds_of = _summed if is_parallel else _covered
        series: Series = {}
        for model in self.models.values():
            series[PART_MS + model.name] = [1000 * seconds_of(self.spans[model.name])]
            series[PART_CALLS + model.name] = [len(self.spans[model.name])]
        inside_ms = 1000 * seconds_of(span for spans in self.spans.values() for span in spans)
        return series | {PART_MS + OUTSIDE: [max(0.0, call_ms - inside_ms)]}


def _summed(spans: Iterable[tuple[float, float]]) -> float:
    return sum(end - start for start, end in spans)


def _covered(spans: Iterable[tuple[float, float]]) -> float:
    seconds, reached = 0.0, -math.inf
    for start, end in sorted(spans):
        seconds += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return seconds
