"""Selects the pairs that count for a metric, and computes their changes."""

import math
from collections.abc import Sequence
from dataclasses import replace

from compare.records.metrics import METRICS
from compare.records.results import Estimate
from compare.records.samples import Pair, Reading
from compare.stats.intervals import MIN_SPREAD, robust_mean


def pairs_with(name: str, pairs: Sequence[Pair]) -> list[Pair]:
    """Return every pair with a reading of the metric, including screenings."""
    least = METRICS[name].min_work
    return [
        pair
        for pair in pairs
        if name in pair.ref.metrics and name in pair.target.metrics and pair.work.covers(least)
    ]


def confirming(name: str, pairs: Sequence[Pair]) -> list[Pair]:
    """Return the pairs that did the work which can prove a regression in the metric."""
    return [pair for pair in pairs if pair.work.covers(METRICS[name].needs)]


def change_of(name: str, pair: Pair) -> float | None:
    """Return one pair's change on the metric's scale, or None if a side's reading is zero."""
    if name in pair.ratios:
        return math.log(pair.ratios[name])
    ref, target = (METRICS[name].scaled(side.metrics[name]) for side in (pair.ref, pair.target))
    return None if ref is None or target is None else target - ref


def changes(name: str, pairs: Sequence[Pair]) -> list[float]:
    """Return each pair's change. Return none if any is missing, since the rest would be biased."""
    found = [change for pair in pairs if (change := change_of(name, pair)) is not None]
    return found if len(found) == len(pairs) else []


def estimate(name: str, pairs: Sequence[Pair]) -> Estimate:
    spread, error = min_noise(name, [pairs[0].ref, pairs[0].target])
    found = robust_mean(changes(name, pairs), spread)
    return replace(found, error=found.error and max(found.error, error))


def min_noise(name: str, readings: Sequence[Reading]) -> tuple[float, float]:
    """Return the minimum spread of a reading, and the minimum error of a mean of readings.

    A tool rounds every reading the same way, so more readings do not reduce that error.
    """
    metric = METRICS[name]

    def on_scale(size: float, reading: Reading) -> float:
        return size / reading.metrics[name] if metric.scale == "ratio" else size

    digit = max(on_scale(each.resolution.get(name, 0.0), each) for each in readings)
    return max(MIN_SPREAD, on_scale(metric.min_spread, readings[0]), digit), digit / 2
