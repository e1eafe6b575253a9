"""From what processes observed to the readings and pairs that are stored, by the Metric table."""

import contextlib
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from compare.records.jobs import Role
from compare.records.metrics import METRICS
from compare.records.results import Estimate
from compare.records.samples import Pair, Reading, Turn, rounded
from compare.records.series import Reducer, Series
from compare.records.work import Work
from compare.stats.intervals import trimmed_mean

MOST_SIZES = 128  # that a pair stores


@dataclass
class Observed:
    """All that was seen of one process. Its series are too long to store."""

    values: dict[str, float]  # the metrics that need no reducing
    calls: int = 0
    turns: list[Series] = field(default_factory=list)
    memory: Series = field(default_factory=dict)
    resolution: dict[str, float] = field(default_factory=dict)
    through_binding: bool = False


def make_pair(sides: Mapping[Role, Observed], work: Work) -> Pair:
    """`sides` are in the order that they started."""
    ref, target = sides["ref"], sides["target"]
    work = replace(work, calls=max(work.calls, min(ref.calls, target.calls)))
    readings = make_reading(ref, work), make_reading(target, work)
    ratios = {
        name: rounded(math.exp(change_by_round(metric.reduce, ref.turns, target.turns).change))
        for name, metric in METRICS.items()
        if metric.by_round and metric.reduce and ref.turns and target.turns
        if all(name in reading.metrics for reading in readings)
    }
    return Pair(*readings, work, next(iter(sides)), ratios, _by_size(ref, target))


def make_reading(observed: Observed, work: Work) -> Reading:
    """Reduce one process's series to each metric that `work` is enough for."""
    series = joined([*observed.turns, observed.memory])
    metrics = {}
    for name, metric in METRICS.items():
        if not work.covers(metric.least_work):
            continue
        if name in observed.values:
            metrics[name] = rounded(observed.values[name])
        elif metric.reduce:
            with contextlib.suppress(KeyError):  # this workload or system has no such series
                metrics[name] = rounded(metric.reduce(series))
    turns = [_summary(turn) for turn in observed.turns if "call_ms" in turn]
    reading = Reading(metrics, turns, observed.calls, observed.resolution, observed.through_binding)
    if "size" in series and "resident_mib" in series:
        resident = series["resident_mib"]
        return replace(reading, grown_mib=rounded(resident[-1] - resident[0]))
    return reading


def joined(parts: Iterable[Series]) -> Series:
    whole: dict[str, list[float]] = defaultdict(list)
    for part in parts:
        for name, values in part.items():
            whole[name] += values
    return dict(whole)


def change_by_round(reduce: Reducer, ref: Sequence[Series], target: Sequence[Series]) -> Estimate:
    """The mean log-ratio of the middle half of the rounds. It scatters less than their median."""
    logs = []
    for a, b in zip(ref, target, strict=False):
        with contextlib.suppress(KeyError):  # this round had no such call
            logs.append(math.log(reduce(b) / reduce(a)))
    return trimmed_mean(logs, least_spread=0.0, trim=0.25)


def _by_size(ref: Observed, target: Observed) -> list[tuple[int, float, float]]:
    """Each side's median call at each size. Both ran the same requests, in the same turns."""
    sides = [joined(side.turns) for side in (ref, target)]
    if "size" not in sides[0]:
        return []
    calls = defaultdict(list)
    for size, *times in zip(sides[0]["size"], *(s["warm_call_ms"] for s in sides), strict=True):
        calls[int(size)].append(times)
    medians = {size: np.median(calls[size], axis=0) for size in sorted(list(calls)[:MOST_SIZES])}
    return [(size, rounded(a), rounded(b)) for size, (a, b) in medians.items()]


def _summary(turn: Series) -> Turn:
    median_ms = statistics.median(turn.get("warm_call_ms") or turn["next_token_ms"])
    return Turn(len(turn["call_ms"]), rounded(turn["wall_ms"][0]), rounded(median_ms))
