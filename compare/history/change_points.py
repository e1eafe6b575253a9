"""Splits a series of levels into steps and creeps. Its levels are all against one ref."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from compare.history.records import FindingKind
from compare.stats.intervals import critical_t

FALSE_STEPS = 0.002  # the false alarm rate for a flat series, roughly
MIN_STRETCH = 2  # a level needs this many runs, so that one odd run is not a step
MIN_CREEP = 3  # runs
RAMP_COST = 1.5  # in steps: a ramp has a second end to place

Values = NDArray[np.float64]


class Change(NamedTuple):
    """A change with its standard error. `first` and `last` are indexes into the series."""

    kind: FindingKind
    first: int
    last: int
    size: float
    error: float


def find(levels: Values, noise: float, df: float, min_change: float) -> list[Change]:
    if len(levels) < 2 * MIN_STRETCH or np.ptp(levels) <= min_change:
        return []
    # Replace a run that is far from both its neighbours with the median of the three.
    padded = np.pad(levels, 1, mode="reflect")
    smooth = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
    values = np.where(np.abs(levels - smooth) > 2 * noise, smooth, levels) / noise
    if np.ptp(values) <= min_change / noise:
        return []
    penalty = critical_t(df, FALSE_STEPS / 2 / len(levels)) ** 2
    changes = _steps_and_ramps(values, _edges(values, penalty), penalty)
    scaled = [each._replace(size=each.size * noise, error=each.error * noise) for each in changes]
    return _large_enough(scaled, min_change)


def _edges(values: Values, penalty: float) -> list[int]:
    """Split into flat stretches by optimal partitioning: least squares, with a penalty per cut."""
    count, sums = len(values), np.concatenate([[0.0], np.cumsum(values)])
    costs, starts = np.full(count + 1, np.inf), [0] * (count + 1)
    costs[0] = 0.0
    for end in range(MIN_STRETCH, count + 1):
        tried = np.arange(end - MIN_STRETCH + 1)
        # The sum of squares is the same for every partition, so it is left out.
        totals = costs[tried] - (sums[end] - sums[tried]) ** 2 / (end - tried)
        starts[end] = int(totals.argmin())
        costs[end] = totals[starts[end]] + penalty
    edges = [count]
    while edges[0]:
        edges.insert(0, starts[edges[0]])
    return edges


def _steps_and_ramps(values: Values, edges: list[int], penalty: float) -> list[Change]:
    """Make a step of each cut, but replace the steps that one ramp describes better.

    Flat stretches can only follow a creep as a staircase, whose every stair would blame a commit.
    """
    stretches = [values[start:end] for start, end in itertools.pairwise(edges)]
    steps = [
        Change("step", at, at, after.mean() - before.mean(), _error(len(before), len(after)))
        for at, (before, after) in zip(edges[1:], itertools.pairwise(stretches), strict=False)
    ]
    squares = [float(each.var() * len(each)) for each in stretches]
    ramps = []
    for first, last in itertools.combinations_with_replacement(range(len(steps)), 2):
        is_one_way = len({step.size > 0 for step in steps[first : last + 1]}) == 1
        start, end = edges[first], edges[last + 2]
        if is_one_way and end - start > MIN_CREEP:
            ramp, left_over = _best_ramp(values[start:end])
            saved = sum(squares[first : last + 2]) - left_over
            saved += penalty * (last - first + 1 - RAMP_COST)
            ramps.append((saved, set(range(first, last + 1)), shifted(ramp, start)))
    changes, replaced = list[Change](), set[int]()
    for saved, own, ramp in sorted(ramps, key=lambda each: -each[0]):
        if saved > 0 and not own & replaced:
            changes.append(ramp)
            replaced |= own
    changes += [step for position, step in enumerate(steps) if position not in replaced]
    return sorted(changes, key=lambda each: each.first)


def _best_ramp(values: Values) -> tuple[Change, float]:
    """Fit a level, a straight rise and a second level. Also return the squared error left."""
    count, centred = len(values), values - values.mean()
    sums = np.cumsum(centred)
    moments = np.cumsum(centred * np.arange(count))
    # The ramp's shape is 0 up to `foot`, and rises evenly to 1 at `top`.
    foot, top = np.triu_indices(count, MIN_CREEP)
    length, after = top - foot, count - 1 - top
    products = (moments[top] - moments[foot] - foot * (sums[top] - sums[foot])) / length - sums[top]
    shape_sums = (length + 1) / 2 + after
    spreads = (length + 1) * (2 * length + 1) / (6 * length) + after - shape_sums**2 / count
    explained = products**2 / spreads
    best = int(explained.argmax())
    size, error = products[best] / spreads[best], spreads[best] ** -0.5
    ramp = Change("creep", int(foot[best]) + 1, int(top[best]), size, error)
    return ramp, float(centred @ centred - explained[best])


def _error(before: int, after: int) -> float:
    return math.sqrt(1 / before + 1 / after)


def shifted(change: Change, offset: int) -> Change:
    return change._replace(first=change.first + offset, last=change.last + offset)


def _large_enough(changes: list[Change], min_change: float) -> list[Change]:
    """Keep the large changes, and add up small ones that go the same way into a creep."""
    kept = []
    for (is_large, _), group in itertools.groupby(
        changes, lambda each: (abs(each.size) > min_change, each.size > 0)
    ):
        own = list(group)
        if is_large:
            kept += own
        elif abs(size := sum(each.size for each in own)) > min_change:
            error = max(each.error for each in own)
            kept.append(Change("creep", own[0].first, own[-1].last, size, error))
    return kept
