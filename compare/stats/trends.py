"""Steps and creep in a series of paired ratios.

While the ref stays, ratios are levels, and a step is a change point. Where it moves, they are
increments: a step is one ratio that stands out, and their sum is a random walk.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from compare.records.history import Finding, PastRun, Point, Trend
from compare.stats.intervals import LEAST_SPREAD, critical_t

FALSE_STEPS, FALSE_CREEPS = 0.002, 0.02  # roughly, the chances that a flat series gets one
OWN_NOISE_FROM = 8  # runs; with fewer, their intervals say more of the noise than their scatter
LEAST_STRETCH = 2  # runs at one level, so that one odd run is no step
LEAST_CREEP = 3

Values = NDArray[np.float64]


def trend(points: Sequence[Point], all_runs: Sequence[PastRun], threshold: float) -> Trend:
    ratios = np.array([point.log_ratio for point in points])
    runs = [all_runs[point.run] for point in points]
    moved = [i > 0 and run.ref != runs[i - 1].ref for i, run in enumerate(runs)]
    noise, df = _noise(points, ratios)
    levels, variances = _chain(runs, ratios, noise)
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
        found += [_finding("step", i, i, rises[i], noise) for i in jumps]
        found += _creeps(rises, [i for i in links if i not in jumps], noise, df, least)
    found.sort(key=lambda each: each.first)
    placed = [
        replace(each, first=points[each.first].run, last=points[each.last].run) for each in found
    ]
    return Trend(
        [p.run for p in points], levels, list(map(math.sqrt, variances)), any(moved), placed
    )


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
    runs: Sequence[PastRun], ratios: Values, noise: float
) -> tuple[list[float], list[float]]:
    """A ref that was never a target is taken to be level with the target before it."""
    known: dict[str, tuple[float, float]] = {}
    base = last = 0.0, 0.0
    chain = []
    for index, (run, ratio) in enumerate(zip(runs, ratios, strict=True)):
        if index and run.ref != runs[index - 1].ref:
            base = known.get(run.ref, last)
        last = known[run.target] = base[0] + float(ratio), base[1] + noise**2
        chain.append(last)
    return [level for level, _ in chain], [variance for _, variance in chain]


def _change_points(
    levels: Values, offset: int, noise: float, df: float, least: float
) -> list[Finding]:
    if len(levels) < 2 * LEAST_STRETCH or np.ptp(levels) < least:
        return []
    from ruptures import KernelCPD

    # A run that is far from both of its neighbours is pulled in to them.
    padded = np.pad(levels, 1, mode="reflect")
    smooth = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)
    calmed = np.where(np.abs(levels - smooth) > 2 * noise, smooth, levels)
    bar = critical_t(df, FALSE_STEPS / 2 / len(levels))
    ends = KernelCPD("linear", min_size=LEAST_STRETCH).fit(calmed / noise).predict(pen=bar**2)
    return _between(np.split(calmed, ends[:-1]), [offset + end for end in ends], noise, least)


def _between(stretches: list[Values], ends: list[int], noise: float, least: float) -> list[Finding]:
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
                found.append(_finding(kind, ends[first], ends[last], size, error))
    return found


def _creeps(
    rises: Values, links: list[int], noise: float, df: float, least: float
) -> list[Finding]:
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
        _finding("creep", links[start], links[end - 1], sizes[best], errors[best]),
        *itertools.chain(*rest),
    ]


def _finding(
    kind: Literal["step", "creep"], first: int, last: int, size: float, error: float
) -> Finding:
    return Finding(kind, first, last, *(math.exp(size + z * error) for z in (0, -1.96, 1.96)))
