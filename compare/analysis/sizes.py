"""Finds how the change in a call's time depends on the size of its request."""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from compare.records.metrics import blames_nodes
from compare.records.results import BySize, Estimate, MetricResult, SizeBand
from compare.records.rule import Rule
from compare.records.samples import Pair, Record
from compare.stats.intervals import interval, p_value, trimmed_mean

PLOTTED_BANDS = 32
MIN_IN_A_BAND = 3
MAX_EDGES = 512  # candidate ends for the range of slower sizes
FALSE_SPLIT_RATE = 0.001


def by_size(record: Record, metrics: Mapping[str, MetricResult], rule: Rule) -> BySize | None:
    """Return the change by size, or None if sizes did not vary."""
    sizes, logs = _calls(record.pairs)
    if len(set(sizes)) < 2:
        return None
    count = min(PLOTTED_BANDS, max(2, len(sizes) // MIN_IN_A_BAND))
    edges = [*_edges(sizes, count), len(sizes)]
    bands = [
        band(record.pairs, sizes[start], sizes[end - 1]) for start, end in itertools.pairwise(edges)
    ]
    is_slower = any(metrics[name].verdict == "regressed" for name in filter(blames_nodes, metrics))
    inside = _slower_part(sizes, logs, math.log1p(rule.threshold("latency"))) if is_slower else None
    if inside is None:
        return BySize(record.size_name, bands)
    slower = band(record.pairs, sizes[inside][0], sizes[inside][-1])
    return BySize(record.size_name, bands, slower, math.exp(np.median(logs[~inside])))


def band(pairs: Sequence[Pair], least: int, most: int) -> SizeBand:
    calls = [(a, b) for pair in pairs for size, a, b in pair.by_size if least <= size <= most]
    ratio = statistics.median(target / ref for ref, target in calls)
    return SizeBand(int(least), int(most), statistics.median(ref for ref, _ in calls), ratio)


def _calls(pairs: Sequence[Pair]) -> tuple[np.ndarray, np.ndarray]:
    """Return every call's size and log-ratio, sorted by size."""
    calls = sorted((size, math.log(b / a)) for pair in pairs for size, a, b in pair.by_size)
    return np.array([size for size, _ in calls]), np.array([log for _, log in calls])


def _edges(sizes: np.ndarray, most: int) -> list[int]:
    """Return the starts of bands with about equal counts. One size is never split."""
    wanted = sizes[np.arange(most) * len(sizes) // most]
    return np.unique(np.searchsorted(sizes, wanted)).tolist()


def _slower_part(sizes: np.ndarray, logs: np.ndarray, threshold: float) -> np.ndarray | None:
    """Return a mask of the calls in the one range of sizes that got slower, if there is one."""
    inside = _best_stretch(sizes, np.clip(logs, *np.quantile(logs, [0.02, 0.98])))
    slow, rest = trimmed_mean(list(logs[inside])), trimmed_mean(list(logs[~inside]))
    if min(inside.sum(), (~inside).sum()) < MIN_IN_A_BAND:
        return None
    # Refit the ends with values clipped to the two levels, so that outliers cannot move them.
    inside = _best_stretch(sizes, np.clip(logs, rest.change, slow.change))
    gap = Estimate(
        slow.change - rest.change,
        math.hypot(slow.error or 0, rest.error or 0),
        min(slow.df, rest.df),
    )
    is_rest_fine = (
        min(interval(rest) or [rest.change]) <= threshold and rest.change < slow.change / 3
    )
    is_real = slow.change > threshold and p_value(gap) < FALSE_SPLIT_RATE
    return inside if is_real and is_rest_fine else None


def _best_stretch(sizes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return a mask of the range whose values are furthest above the rest, by least squares."""
    edges = np.array([*_edges(sizes, min(MAX_EDGES, len(sizes))), len(sizes)])
    sums = np.concatenate([[0.0], np.cumsum(values - values.mean())])[edges]
    starts, ends = np.triu_indices(len(edges), 1)
    counts = edges[ends] - edges[starts]
    scores = (sums[ends] - sums[starts]) / np.sqrt(np.maximum(counts * (len(sizes) - counts), 1))
    best = int(np.argmax(np.where(counts < len(sizes), scores, -np.inf)))
    positions = np.arange(len(sizes))
    return (positions >= edges[starts[best]]) & (positions < edges[ends[best]])
