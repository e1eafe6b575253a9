"""Which pairs count for a metric, and what each of them reads. Sampler and judge both ask here."""

import math
from collections.abc import Sequence
from dataclasses import replace

from compare.records.metrics import METRICS
from compare.records.results import Estimate
from compare.records.rule import INTERIM_TESTS
from compare.records.samples import Pair, Reading
from compare.stats.intervals import LEAST_SPREAD, trimmed_mean


def pairs_with(name: str, pairs: Sequence[Pair]) -> list[Pair]:
    """Every pair that says something of the metric, if only as a screening."""
    least = METRICS[name].least_work
    return [
        pair
        for pair in pairs
        if name in pair.ref.metrics and name in pair.target.metrics and pair.work.covers(least)
    ]


def pairs_for(name: str, pairs: Sequence[Pair]) -> tuple[list[Pair], bool]:
    """The pairs to judge by, and whether they are good enough to call a regression."""
    usable = pairs_with(name, pairs)
    full = [pair for pair in usable if pair.work.covers(METRICS[name].needs)]
    if len(full) >= min(INTERIM_TESTS[0], len(usable)):
        return full, True
    return usable, False


def change_of(name: str, pair: Pair) -> float | None:
    """One pair's change, on the metric's scale. None where a side counted nothing."""
    if name in pair.ratios:
        return math.log(pair.ratios[name])
    ref, target = (METRICS[name].scaled(side.metrics[name]) for side in (pair.ref, pair.target))
    return None if ref is None or target is None else target - ref


def changes(name: str, pairs: Sequence[Pair]) -> list[float]:
    """Each pair's change. Empty if any pair has none, since the rest would be a biased few."""
    found = [change for pair in pairs if (change := change_of(name, pair)) is not None]
    return found if len(found) == len(pairs) else []


def estimate(name: str, pairs: Sequence[Pair], confirmed: bool) -> Estimate | None:
    values = changes(name, pairs)
    if not values:
        return None
    spread, error = least_noise(name, [pairs[0].ref, pairs[0].target])
    found = trimmed_mean(values, spread)
    return replace(found, error=found.error and max(found.error, error), confirmed=confirmed)


def least_noise(name: str, readings: Sequence[Reading]) -> tuple[float, float]:
    """The least spread of a reading, and the least error of a mean of any number of them.

    Readings that a tool rounds alike err alike, so repeating them does not help.
    """
    metric = METRICS[name]

    def on_scale(size: float, reading: Reading) -> float:
        return size / reading.metrics[name] if metric.scale == "ratio" else size

    digit = max(on_scale(each.resolution.get(name, 0.0), each) for each in readings)
    return max(LEAST_SPREAD, on_scale(metric.least_spread, readings[0]), digit), digit / 2
