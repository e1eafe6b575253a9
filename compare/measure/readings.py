"""Reduces what processes observed to the readings and pairs that are stored."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from compare.measure.disturbance import undisturbed
from compare.records.jobs import ROLES, Role
from compare.records.metrics import METRICS, with_sums
from compare.records.results import Estimate
from compare.records.samples import Pair, Reading, Turn, rounded
from compare.records.series import Reducer, Series
from compare.records.work import Work
from compare.stats.intervals import trimmed_mean


@dataclass
class Observed:
    """Everything that was observed of one process. Its series are too long to store."""

    values: dict[str, float]  # the metrics that need no reducing
    calls: int = 0
    turns: list[Series] = field(default_factory=list)
    summaries: list[Turn] = field(default_factory=list)  # what is stored of its turns
    memory: Series = field(default_factory=dict)
    resolution: dict[str, float] = field(default_factory=dict)
    through_binding: bool = False
    grown_mib: float | None = None  # as in a Reading
    was_sliced: bool = False  # its calls were cut into slices, which stretches them a little


def make_pair(sides: Mapping[Role, Observed], work: Work) -> Pair:
    """Make a pair from both sides' observations, given in the order that they started."""
    kept = undisturbed(sides["ref"].turns, sides["target"].turns)
    ref, target = (
        replace(sides[role], turns=turns) for role, turns in zip(ROLES, kept, strict=True)
    )
    work = replace(work, calls=max(work.calls, min(ref.calls, target.calls)))
    readings = make_reading(ref, work), make_reading(target, work)
    ratios = {
        name: rounded(math.exp(change_by_round(metric.reduce, ref.turns, target.turns).change))
        for name, metric in METRICS.items()
        if metric.by_round and metric.reduce and ref.turns and target.turns
        if all(name in reading.metrics for reading in readings)
    }
    return Pair(*readings, work, next(iter(sides)), ratios)


def make_reading(observed: Observed, work: Work) -> Reading:
    """Reduce one process's series to each metric that `work` is enough for."""
    series = joined([*observed.turns, observed.memory])
    metrics, values = {}, with_sums(observed.values)
    for name, metric in METRICS.items():
        if not work.covers(metric.min_work):
            continue
        if name in values:
            metrics[name] = rounded(values[name])
        elif metric.reduce:
            with contextlib.suppress(KeyError):  # this workload or system has no such series
                metrics[name] = rounded(metric.reduce(series))
    return Reading(
        metrics,
        observed.summaries,
        observed.calls,
        observed.resolution,
        observed.through_binding,
        observed.grown_mib,
    )


def joined(parts: Iterable[Series]) -> Series:
    whole: dict[str, list[float]] = defaultdict(list)
    for part in parts:
        for name, values in part.items():
            whole[name] += values
    return dict(whole)


def change_by_round(reduce: Reducer, ref: Sequence[Series], target: Sequence[Series]) -> Estimate:
    """Return the interquartile mean of the rounds' log-ratios, which is steadier than a median."""
    logs = []
    for a, b in zip(ref, target, strict=False):
        with contextlib.suppress(KeyError):  # this round had no such call
            logs.append(math.log(reduce(b) / reduce(a)))
    return trimmed_mean(logs, min_spread=0.0, trim=0.25)
