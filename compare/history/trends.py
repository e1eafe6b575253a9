"""Finds steps and creep in a series of paired changes.

With a fixed ref, the changes are levels, and a step is a change point. With a moving ref, they are
increments: a step is one outlying change, and their sum is a random walk.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from compare.history import change_points
from compare.history.change_points import FALSE_STEPS, MIN_CREEP, Change, Values
from compare.history.records import Finding, MetricHistory, PastRun, Point, Trend
from compare.records.metrics import METRICS
from compare.stats.intervals import MIN_SPREAD, critical_t

FALSE_CREEPS = 0.02  # the false alarm rate for a flat series, roughly
OWN_NOISE_FROM = 8  # runs; with fewer, noise is taken from the runs' intervals
RECENT_RUNS = 7  # the last run is compared with this many runs before it
UNKNOWN_NOISE = 0.05  # assumed where no run has an interval
EXACT_NOISE = 1e-6  # a count has none, but the tests divide by it


def trend(series: MetricHistory, all_runs: Sequence[PastRun]) -> Trend:
    points, min_change = series.points, series.min_change
    changes = np.array([point.change for point in points])
    runs = [all_runs[point.run] for point in points]
    moved = [i > 0 and run.ref != runs[i - 1].ref for i, run in enumerate(runs)]
    noise, df = _noise(series, changes)
    # A short series cannot show its own noise, so use each run's interval.
    is_young = len(points) < OWN_NOISE_FROM and all(point.error for point in points)
    errors = [point.error if is_young and point.error else noise for point in points]
    levels, variances = _chain(runs, changes, errors)
    reach = critical_t(sum(point.df for point in points) if is_young else df, 0.025)
    edges = [0, *itertools.compress(itertools.count(), moved), len(points)]
    found = [
        change_points.shifted(each, start)
        for start, end in itertools.pairwise(edges)
        for each in change_points.find(changes[start:end], noise, df, min_change)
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
        found += [Change("step", i, i, rises[i], noise) for i in jumps]
        found += _creeps(rises, [i for i in links if i not in jumps], noise, df, min_change)
    found.sort(key=lambda each: each.first)
    found += _last_run(points, levels, found, noise, df, min_change)
    found = [*_standing(points, levels, found, noise, min_change), *found]

    def finding(position: int, each: Change) -> Finding:
        first, undone = points[each.first].run, _undone_at(found[position:], min_change)
        after = points[each.first - 1].run if each.first and each.kind != "standing" else None
        if moved[each.first]:  # the ref says what this run was compared with
            made = [i for i in range(first) if all_runs[i].target == all_runs[first].ref]
            after = max(made, default=after)
        ended = None if undone is None else points[undone].run
        last = points[each.last].run
        return Finding(each.kind, first, last, each.size, reach * each.error, after, ended)

    findings = list(itertools.starmap(finding, enumerate(found)))
    return Trend(
        [point.run for point in points],
        levels,
        list(map(math.sqrt, variances)),
        any(moved),
        [each for each in findings if each.kind in ("step", "creep")],
        reach,
        [each for each in findings if each.kind not in ("step", "creep")],
    )


def _undone_at(changes: Sequence[Change], min_change: float) -> int | None:
    """Return where later changes took the first one back, if they did."""
    sign, left = math.copysign(1, changes[0].size), changes[0].size
    for each in changes[1:]:
        left += each.size
        # Twice the error, since two steps that cancel do not read as exactly equal.
        if sign * left <= max(min_change, 2 * each.error):
            return each.last
    return None


def _last_run(
    points: Sequence[Point],
    levels: list[float],
    found: list[Change],
    noise: float,
    df: float,
    min_change: float,
) -> list[Change]:
    """Find a last run that departs from the runs before it."""
    last, error = len(points) - 1, max(noise, points[-1].error or 0)
    since = max((each.last for each in found), default=0)
    if not (before := levels[max(since, last - RECENT_RUNS) : last]):
        return []
    rise = levels[last] - float(np.median(before))
    spread = math.hypot(error, noise / math.sqrt(len(before)))
    bar = critical_t(df, 0.025 if points[-1].is_proven else FALSE_STEPS / 2)
    is_news = abs(rise) > max(min_change, bar * spread)
    return [Change("last run", last, last, rise, spread)] if is_news else []


def _standing(
    points: Sequence[Point],
    levels: list[float],
    found: list[Change],
    noise: float,
    min_change: float,
) -> list[Change]:
    """Find a change against the ref that the runs before the first finding already proved."""
    last = len(points) - 1
    if not found:
        level, error = levels[last], max(noise, points[last].error or 0)
        is_proven = points[last].is_proven
    elif count := found[0].first:
        level, error = float(np.median(levels[:count])), noise
        is_proven = 2 * sum(point.is_proven for point in points[:count]) > count
    else:
        return []
    is_standing = is_proven and abs(level) > min_change
    return [Change("standing", 0, last, level, error)] if is_standing else []


def _stands_out(point: Point, rise: float, noise: float, bar: float) -> bool:
    """Whether a rise is a step. The run's own verdict counts only if its change is that rise."""
    is_proven = point.is_proven and math.isclose(rise, point.change)
    return is_proven or abs(rise) > bar * max(noise, point.error or 0)


def _noise(series: MetricHistory, changes: Values) -> tuple[float, float]:
    """Estimate the standard deviation of one run's change, and its degrees of freedom."""
    metric, count = METRICS[series.metric], len(changes)
    if metric.is_exact:
        return EXACT_NOISE, 2.0 * count
    smallest = max(MIN_SPREAD, metric.min_spread)
    if count < OWN_NOISE_FROM:
        stated = [point.error for point in series.points if point.error]
        return max(smallest, float(np.median(stated)) if stated else UNKNOWN_NOISE), 2.0 * count
    # Use differences between neighbours, without outliers, so that steps do not count as noise.
    gaps = np.abs(np.diff(changes))
    usual = gaps[gaps <= 4.5 * np.median(gaps)]
    return max(smallest, math.sqrt(np.mean(usual**2) / 2)), 2 * len(usual) / 3


def _chain(
    runs: Sequence[PastRun], changes: Values, errors: Sequence[float]
) -> tuple[list[float], list[float]]:
    """Chain changes into levels and variances.

    An unknown ref is assumed equal to the last target.
    """
    known: dict[str, tuple[float, float]] = {}
    base = last = 0.0, 0.0
    chain = []
    for index, (run, change) in enumerate(zip(runs, changes, strict=True)):
        if index and run.ref != runs[index - 1].ref:
            base = known.get(run.ref, last)
        last = known[run.target] = base[0] + float(change), base[1] + errors[index] ** 2
        chain.append(last)
    return [level for level, _ in chain], [variance for _, variance in chain]


def _creeps(
    rises: Values, links: list[int], noise: float, df: float, min_change: float
) -> list[Change]:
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
        Change("creep", links[start], links[end - 1], sizes[best], errors[best]),
        *itertools.chain(*rest),
    ]
