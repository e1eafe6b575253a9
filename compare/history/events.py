"""Lists a history's events: changes in a metric, and runs in which a model had trouble."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

from compare.history.records import Direction, Event, Finding, MetricHistory, Trend, Trouble
from compare.records.metrics import METRICS

# A model's trouble in one run, or None if it was compared and its outputs did not differ.
State = tuple[Trouble, str] | None
Trends = Sequence[tuple[MetricHistory, Trend]]


def events_of(
    trends: Trends, states: Mapping[tuple[str, str], Mapping[int, State]], runs: int
) -> list[Event]:
    """Return the events, most urgent first. `states` is keyed by (id, name), and then by run."""
    events = [e for (key, name), own in states.items() for e in _troubles(key, name, own)]
    changes = [
        Event(
            series.id,
            series.name,
            each.first,
            each.last,
            _direction(series.metric, each),
            metric=series.metric,
            finding=each,
        )
        for series, trend in trends
        for each in (*trend.findings, *trend.open_findings)
    ]
    thresholds = {(series.id, series.metric): series.threshold for series, _ in trends}
    mains: dict[str, list[Event]] = {}
    for each in (each for each in changes if each.metric and METRICS[each.metric].is_typical_call):
        mains.setdefault(each.id, []).append(each)
    events += [
        each
        for each in changes
        if each.metric != "throughput"
        or not any(
            _explains(main, each, thresholds[each.id, "throughput"])
            for main in mains.get(each.id, [])
        )
    ]
    return sorted(events, key=lambda each: _urgency(each, runs))


def _troubles(key: str, name: str, states: Mapping[int, State]) -> Iterable[Event]:
    """Yield an event for each series of consecutive runs with the same kind of trouble."""
    for trouble, group in itertools.groupby(states.items(), lambda each: each[1] and each[1][0]):
        stretch = list(group)
        last, state = stretch[-1]
        if state:
            direction: Direction = "unknown" if trouble == "gap" else "worse"
            yield Event(key, name, stretch[0][0], last, direction, *state)


def _direction(metric: str, finding: Finding) -> Direction:
    return "worse" if METRICS[metric].worsening(math.log(finding.ratio)) > 0 else "better"


def _size(event: Event) -> float:
    return abs(math.log(event.finding.ratio)) if event.finding else math.inf


def _explains(main: Event, rate: Event, threshold: float) -> bool:
    """Whether a change in throughput merely repeats a change in latency."""
    overlaps = main.first <= rate.last + 1 and rate.first <= main.last + 1
    is_no_larger = _size(rate) <= 1.25 * _size(main) + threshold
    return overlaps and is_no_larger and main.direction == rate.direction


def _urgency(event: Event, runs: int) -> tuple[int, float, str]:
    """Order events: current trouble, regressions, past trouble, gaps, and then improvements."""
    is_past = event.trouble and event.last < runs - 1
    rank = {"worse": 0, "unknown": 2, "better": 4}[event.direction] + bool(is_past)
    return rank, -_size(event), event.name
