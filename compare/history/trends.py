"""Steps and creep in a series of paired ratios.

While the ref stays, ratios are levels, and a step is a change point. Where it moves, they are
increments: a step is one ratio that stands out, and their sum is a random walk.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compare.history.records import Finding, PastRun, Point, Trend
from compare.stats.intervals import LEAST_SPREAD, critical_t

FALSE_STEPS, FALSE_CREEPS = 0.002, 0.02  # roughly, the chances that a flat series gets one
OWN_NOISE_FROM = 8  # runs; with fewer, their intervals say more of the noise than their scatter
LEAST_STRETCH = 2  # runs at one level, so that one odd run is no step
LEAST_CREEP = 3

RECENT_RUNS = 7  # that the last one is set beside

Values = NDArray[np.float64]


class _Found(NamedTuple):
    """A Finding as a log, with its ends counted among the series' own points."""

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
    # Until a series shows its own noise, each run's interval is the best guide to that run.
    is_young = len(points) < OWN_NOISE_FROM and all(point.error for point in points)
    errors = [point.error if is_young and point.error else noise for point in points]
    levels, variances = _chain(runs, ratios, errors)
    reach = critical_t(sum(point.df for point in points) if is_young else df, 0.025)
    edges = [0, *itertools.compress(itertools.count(), moved), len(points)]
    least = math.log1p(threshold)
    found = [
        step
        for start, end in itertools.pairwise(edges)
        for step in _change_points(ratios[start:end], start, noise, df, least)
    ]
    if any(moved):
        rises = np.diff(levels, prepend=0.0)
        links = [i for i in range(len(points)) if moved[i] or (i == 0 and moved[1])]
        bar = critical_t(df, FALSE_STEPS / 2 / len(links))
        jumps = [
            i
            for i in links
            if abs(rises[i]) > least and _stands_out(points[i], rises[i], noise, bar)
        ]
        found += [_Found("step", i, i, rises[i], noise) for i in jumps]
        found += _creeps(rises, [i for i in links if i not in jumps], noise, df, least)
    found.sort(key=lambda each: each.first)
    still_open = _open_findings(points, levels, found, noise, df, least)

    def placed(findings: list[_Found]) -> list[Finding]:
        return [
            Finding(kind, points[first].run, points[last].run, *_with_ends(size, reach * error))
            for kind, first, last, size, error in findings
        ]

    positions, deviations = [point.run for point in points], list(map(math.sqrt, variances))
    return Trend(
        positions, levels, deviations, any(moved), placed(found), reach, placed(still_open)
    )


def standard_error(low: float, high: float, df: float) -> float:
    """Of a log-ratio, from its ratio's 95% interval."""
    return math.log(high / low) / (2 * critical_t(df, 0.025))


def _with_ends(size: float, half_width: float) -> list[float]:
    return [math.exp(each) for each in (size, size - half_width, size + half_width)]


def _open_findings(
    points: Sequence[Point],
    levels: list[float],
    found: list[_Found],
    noise: float,
    df: float,
    least: float,
) -> list[_Found]:
    """A last run that parts from those before it, or a proven change that no run brought in."""
    last, error = len(points) - 1, max(noise, points[-1].error or 0)
    since = max((each.last for each in found), default=0)
    if since == last and found:
        return []
    if before := levels[max(since, last - RECENT_RUNS) : last]:
        rise = levels[last] - float(np.median(before))
        spread = math.hypot(error, noise / math.sqrt(len(before)))
        is_news = points[-1].is_proven and abs(rise) > critical_t(df, 0.025) * spread
        if abs(rise) > least and (is_news or abs(rise) > critical_t(df, FALSE_STEPS / 2) * spread):
            return [_Found("last run", last, last, rise, spread)]
    is_standing = points[-1].is_proven and abs(levels[last]) > least and not found
    return [_Found("standing", 0, last, levels[last], error)] if is_standing else []


def _stands_out(point: Point, rise: float, noise: float, bar: float) -> bool:
    """A run's own proof is of its ratio, which is the rise only if its ref came just before."""
    is_proven = point.is_proven and math.isclose(rise, point.log_ratio)
    return is_proven or abs(rise) > bar * max(noise, point.error or 0)


def _noise(points: Sequence[Point], ratios: Values) -> tuple[float, float]:
    """One ratio's standard deviation, and its degrees of freedom."""
    stated = [point.error for point in points if point.error]
    if len(points) < OWN_NOISE_FROM:
        return max(LEAST_SPREAD, float(np.median(stated)) if stated else 0.05), 2.0 * len(points)
    # From neighbours, less the gaps that are far out, so that no step or creep adds to it.
    gaps = np.abs(np.diff(ratios))
    usual = gaps[gaps <= 4.5 * np.median(gaps)]
    return max(LEAST_SPREAD, math.sqrt(np.mean(usual**2) / 2)), 2 * len(usual) / 3


def _chain(
    runs: Sequence[PastRun], ratios: Values, errors: Sequence[float]
) -> tuple[list[float], list[float]]:
    """A ref that was never a target is taken to be level with the target before it."""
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
    levels: Values, offset: int, noise: float, df: float, least: float
) -> list[_Found]:
    if len(levels) < 2 * LEAST_STRETCH or np.ptp(levels) < least:
        return []
    # A run that is far from both of its neighbours is pulled in to them.
    padded = np.pad(levels, 1, mode="reflect")
    smooth = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
    calmed = np.where(np.abs(levels - smooth) > 2 * noise, smooth, levels)
    bar = critical_t(df, FALSE_STEPS / 2 / len(levels))
    if np.ptp(calmed) < least:
        return []
    ends = _ends_of_stretches(calmed / noise, penalty=bar**2)
    return _between(np.split(calmed, ends[:-1]), [offset + end for end in ends], noise, least)


def _ends_of_stretches(values: Values, penalty: float) -> list[int]:
    """Optimal partitioning: the cuts that leave the least squared error, at a penalty for each."""
    count, sums = len(values), np.concatenate([[0.0], np.cumsum(values)])
    costs, starts = np.full(count + 1, np.inf), [0] * (count + 1)
    costs[0] = 0.0
    for end in range(LEAST_STRETCH, count + 1):
        tried = np.arange(end - LEAST_STRETCH + 1)
        # The sum of squares is the same for every partition, so it is left out.
        totals = costs[tried] - (sums[end] - sums[tried]) ** 2 / (end - tried)
        starts[end] = int(totals.argmin())
        costs[end] = totals[starts[end]] + penalty
    ends = [count]
    while starts[ends[0]]:
        ends.insert(0, starts[ends[0]])
    return ends


def _between(stretches: list[Values], ends: list[int], noise: float, least: float) -> list[_Found]:
    """Each large change of level is a step. Small ones that go the same way add up to a creep."""
    sizes = np.diff([stretch.mean() for stretch in stretches])
    found = []
    for (is_large, _), group in itertools.groupby(
        range(len(sizes)), lambda i: (abs(sizes[i]) > least, sizes[i] > 0)
    ):
        changes = list(group)
        for first, last in [(i, i) for i in changes] if is_large else [(changes[0], changes[-1])]:
            size = sizes[first : last + 1].sum()
            error = noise * math.sqrt(1 / len(stretches[first]) + 1 / len(stretches[last + 1]))
            if abs(size) > least:
                kind: Literal["step", "creep"] = "step" if is_large else "creep"
                found.append(_Found(kind, ends[first], ends[last], size, error))
    return found


def _creeps(rises: Values, links: list[int], noise: float, df: float, least: float) -> list[_Found]:
    """The stretch that a random walk explains worst, and then the same on both sides of it."""
    if len(links) < LEAST_CREEP:
        return []
    sums = np.concatenate([[0.0], np.cumsum(rises[links])])
    starts, ends = np.triu_indices(len(sums), LEAST_CREEP)
    sizes, errors = sums[ends] - sums[starts], noise * np.sqrt(ends - starts)
    best = int(np.argmax(np.abs(sizes) / errors * (np.abs(sizes) > least)))
    # The stretches overlap, so they count for far fewer tests than there are of them.
    bar = critical_t(df, FALSE_CREEPS / 2 / (5 * len(rises)))
    if abs(sizes[best]) < max(least, bar * errors[best]):
        return []
    start, end = starts[best], ends[best]
    rest = (_creeps(rises, part, noise, df, least) for part in (links[:start], links[end:]))
    return [
        _Found("creep", links[start], links[end - 1], sizes[best], errors[best]),
        *itertools.chain(*rest),
    ]
