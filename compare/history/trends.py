"""Finds steps and creep in a series of paired ratios.

With a fixed ref, the ratios are levels, and a step is a change point. With a moving ref, the ratios
are increments: a step is one outlying ratio, and their sum is a random walk.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compare.history.records import Finding, PastRun, Point, Trend
from compare.stats.intervals import MIN_SPREAD, critical_t

# False alarm rates for a flat series, roughly.
FALSE_STEPS = 0.002
FALSE_CREEPS = 0.02
# with fewer runs, noise is taken from the runs' intervals, and not their scatter
OWN_NOISE_FROM = 8
MIN_STRETCH = 2  # a level needs this many runs, so that one odd run is not a step
MIN_CREEP = 3

RECENT_RUNS = 7  # the last run is compared with this many runs before it

Values = NDArray[np.float64]


class _Found(NamedTuple):
    """A Finding with its size as a log-ratio, and with indexes into the series' points."""

    kind: Literal["step", "creep", "last run", "standing"]
    first: int
    last: int
    size: float
    error: float


def trend(points: Sequence[Point], all_runs: Sequence[PastRun], threshold: float) -> Trend:
    ratios = np.array([point.log_ratio for point in points])
    runs = [all_runs[point.run] for point in points]
    moved = [i > 0 and run.ref != runs[i - 1].ref for i, run in enumerate(runs)]
    noise, df = _noise(points, ratios)
    # A short series cannot show its own noise, so use each run's interval.
    is_young = len(points) < OWN_NOISE_FROM and all(point.error for point in points)
    errors = [point.error if is_young and point.error else noise for point in points]
    levels, variances = _chain(runs, ratios, errors)
    reach = critical_t(sum(point.df for point in points) if is_young else df, 0.025)
    edges = [0, *itertools.compress(itertools.count(), moved), len(points)]
    min_change = math.log1p(threshold)
    found = [
        step
        for start, end in itertools.pairwise(edges)
        for step in _change_points(ratios[start:end], start, noise, df, min_change)
    ]
    if any(moved):
        rises = np.diff(levels, prepend=0.0)
        links = [i for i in range(len(points)) if moved[i] or (i == 0 and moved[1])]
        bar = critical_t(df, FALSE_STEPS / 2 / len(links))
        jumps = [
            i
            for i in links
            if abs(rises[i]) > min_change and _stands_out(points[i], rises[i], noise, bar)
        ]
        found += [_Found("step", i, i, rises[i], noise) for i in jumps]
        found += _creeps(rises, [i for i in links if i not in jumps], noise, df, min_change)
    found.sort(key=lambda each: each.first)
    still_open = _open_findings(points, levels, found, noise, df, min_change)

    def placed(findings: list[_Found]) -> list[Finding]:
        return [
            Finding(kind, points[first].run, points[last].run, *_with_ends(size, reach * error))
            for kind, first, last, size, error in findings
        ]

    positions, deviations = [point.run for point in points], list(map(math.sqrt, variances))
    return Trend(
        positions, levels, deviations, any(moved), placed(found), reach, placed(still_open)
    )


def _with_ends(size: float, half_width: float) -> list[float]:
    return [math.exp(each) for each in (size, size - half_width, size + half_width)]


def _open_findings(
    points: Sequence[Point],
    levels: list[float],
    found: list[_Found],
    noise: float,
    df: float,
    min_change: float,
) -> list[_Found]:
    """Find a last run that departs from earlier runs, or a change present since the first run."""
    last, error = len(points) - 1, max(noise, points[-1].error or 0)
    since = max((each.last for each in found), default=0)
    if since == last and found:
        return []
    if before := levels[max(since, last - RECENT_RUNS) : last]:
        rise = levels[last] - float(np.median(before))
        spread = math.hypot(error, noise / math.sqrt(len(before)))
        is_news = points[-1].is_proven and abs(rise) > critical_t(df, 0.025) * spread
        if abs(rise) > min_change and (
            is_news or abs(rise) > critical_t(df, FALSE_STEPS / 2) * spread
        ):
            return [_Found("last run", last, last, rise, spread)]
    is_standing = points[-1].is_proven and abs(levels[last]) > min_change and not found
    return [_Found("standing", 0, last, levels[last], error)] if is_standing else []


def _stands_out(point: Point, rise: float, noise: float, bar: float) -> bool:
    """Whether a rise is a step. The run's own verdict counts only if its ratio is that rise."""
    is_proven = point.is_proven and math.isclose(rise, point.log_ratio)
    return is_proven or abs(rise) > bar * max(noise, point.error or 0)


def _noise(points: Sequence[Point], ratios: Values) -> tuple[float, float]:
    """Estimate the standard deviation of one ratio, and its degrees of freedom."""
    stated = [point.error for point in points if point.error]
    if len(points) < OWN_NOISE_FROM:
        return max(MIN_SPREAD, float(np.median(stated)) if stated else 0.05), 2.0 * len(points)
    # Use differences between neighbours, without outliers, so that steps do not count as noise.
    gaps = np.abs(np.diff(ratios))
    usual = gaps[gaps <= 4.5 * np.median(gaps)]
    return max(MIN_SPREAD, math.sqrt(np.mean(usual**2) / 2)), 2 * len(usual) / 3


def _chain(
    runs: Sequence[PastRun], ratios: Values, errors: Sequence[float]
) -> tuple[list[float], list[float]]:
    """Chain ratios into levels and variances.

    An unknown ref is assumed equal to the last target.
    """
    known: dict[str, tuple[float, float]] = {}
    base = last = 0.0, 0.0
    chain = []
    for index, (run, ratio) in enumerate(zip(runs, ratios, strict=True)):
        if index and run.ref != runs[index - 1].ref:
            base = known.get(run.ref, last)
        last = known[run.target] = base[0] + float(ratio), base[1] + errors[index] ** 2
        chain.append(last)
    return [level for level, _ in chain], [variance for _, variance in chain]


def _change_points(
    levels: Values, offset: int, noise: float, df: float, min_change: float
) -> list[_Found]:
    if len(levels) < 2 * MIN_STRETCH or np.ptp(levels) < min_change:
        return []
    # Replace a run that is far from both its neighbours with the median of the three.
    padded = np.pad(levels, 1, mode="reflect")
    smooth = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
    calmed = np.where(np.abs(levels - smooth) > 2 * noise, smooth, levels)
    bar = critical_t(df, FALSE_STEPS / 2 / len(levels))
    if np.ptp(calmed) < min_change:
        return []
    ends = _ends_of_stretches(calmed / noise, penalty=bar**2)
    return _between(np.split(calmed, ends[:-1]), [offset + end for end in ends], noise, min_change)


def _ends_of_stretches(values: Values, penalty: float) -> list[int]:
    """Split by optimal partitioning: minimise the squared error plus a penalty per cut."""
    count, sums = len(values), np.concatenate([[0.0], np.cumsum(values)])
    costs, starts = np.full(count + 1, np.inf), [0] * (count + 1)
    costs[0] = 0.0
    for end in range(MIN_STRETCH, count + 1):
        tried = np.arange(end - MIN_STRETCH + 1)
        # The sum of squares is the same for every partition, so it is left out.
        totals = costs[tried] - (sums[end] - sums[tried]) ** 2 / (end - tried)
        starts[end] = int(totals.argmin())
        costs[end] = totals[starts[end]] + penalty
    ends = [count]
    while starts[ends[0]]:
        ends.insert(0, starts[ends[0]])
    return ends


def _between(
    stretches: list[Values], ends: list[int], noise: float, min_change: float
) -> list[_Found]:
    """Turn each large change of level into a step, and small ones in one direction into a creep."""
    sizes = np.diff([stretch.mean() for stretch in stretches])
    found = []
    for (is_large, _), group in itertools.groupby(
        range(len(sizes)), lambda i: (abs(sizes[i]) > min_change, sizes[i] > 0)
    ):
        changes = list(group)
        for first, last in [(i, i) for i in changes] if is_large else [(changes[0], changes[-1])]:
            size = sizes[first : last + 1].sum()
            error = noise * math.sqrt(1 / len(stretches[first]) + 1 / len(stretches[last + 1]))
            if abs(size) > min_change:
                kind: Literal["step", "creep"] = "step" if is_large else "creep"
                found.append(_Found(kind, ends[first], ends[last], size, error))
    return found


def _creeps(
    rises: Values, links: list[int], noise: float, df: float, min_change: float
) -> list[_Found]:
    """Find the stretch that is least likely under a random walk, and recurse on both sides."""
    if len(links) < MIN_CREEP:
        return []
    sums = np.concatenate([[0.0], np.cumsum(rises[links])])
    starts, ends = np.triu_indices(len(sums), MIN_CREEP)
    sizes, errors = sums[ends] - sums[starts], noise * np.sqrt(ends - starts)
    best = int(np.argmax(np.abs(sizes) / errors * (np.abs(sizes) > min_change)))
    # The stretches overlap, so the effective number of tests is far below their count.
    bar = critical_t(df, FALSE_CREEPS / 2 / (5 * len(rises)))
    if abs(sizes[best]) < max(min_change, bar * errors[best]):
        return []
    start, end = starts[best], ends[best]
    rest = (_creeps(rises, part, noise, df, min_change) for part in (links[:start], links[end:]))
    return [
        _Found("creep", links[start], links[end - 1], sizes[best], errors[best]),
        *itertools.chain(*rest),
    ]
