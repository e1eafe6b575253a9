"""Lists a history's events: changes in a metric, and runs in which a model had trouble."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from compare.history.records import Direction, Event, MetricHistory, Trend, Trouble
from compare.records.metrics import METRICS

# A model's trouble in one run, or None if it was compared and its outputs did not differ.
State = tuple[Trouble, str] | None
ABSENT: State = ("gap", "it was not in the run")


@dataclass
class ModelHistory:
    """A model's troubles and failed gates, by run, from its first run on."""

    id: str
    name: str
    states: dict[int, State] = field(default_factory=dict)
    failed_gates: dict[int, list[str]] = field(default_factory=dict)
    trends: list[tuple[MetricHistory, Trend]] = field(default_factory=list)


def events_of(models: Iterable[ModelHistory]) -> list[Event]:
    """Return the events, most urgent first."""
    events: list[Event] = []
    for model in models:
        changes = list(_changes(model))
        limits = {series.metric: series.min_change for series, _ in model.trends}
        events += [
            each
            for each in changes
            if not any(_explains(other, each, limits[str(each.metric)]) for other in changes)
        ]
        events += _troubles(model, model.states)
        events += _troubles(model, {run: _red_gates(model, run, changes) for run in model.states})
    return sorted(events, key=_urgency)


def _changes(model: ModelHistory) -> Iterable[Event]:
    is_listed = model.states[max(model.states)] != ABSENT
    for series, trend in model.trends:
        findings = [*trend.findings, *trend.open_findings]
        for each in findings:
            since = each.first if each.kind == "standing" else each.last
            sign = METRICS[series.metric].sign
            is_only_a_revert = (
                sign * each.change < 0
                and any(other.undone == each.last for other in findings)
                and sign * trend.levels[-1] >= -series.min_change
            )
            has_moved = any(other.first > since for other in findings)
            yield Event(
                model.id,
                model.name,
                each.first,
                each.last,
                "worse" if sign * each.change > 0 else "better",
                is_current=is_listed and each.undone is None and not is_only_a_revert,
                metric=series.metric,
                finding=each,
                level_now=trend.levels[-1] if has_moved else None,
            )


def _troubles(model: ModelHistory, states: Mapping[int, State]) -> Iterable[Event]:
    """Yield an event for each series of consecutive runs with the same kind of trouble."""
    for trouble, group in itertools.groupby(states.items(), lambda each: each[1] and each[1][0]):
        stretch = list(group)
        last, state = stretch[-1]
        if state:
            direction: Direction = "unknown" if trouble == "gap" else "worse"
            is_current = last == max(states)
            yield Event(model.id, model.name, stretch[0][0], last, direction, is_current, *state)


def _red_gates(model: ModelHistory, run: int, changes: Sequence[Event]) -> State:
    """Name the gates that a run failed and that no finding explains, so that none goes unsaid."""
    worse = {
        each.metric
        for each in changes
        if each.finding and each.direction == "worse"
        if each.first <= run < (each.finding.undone or math.inf)
    }
    gates = [
        gate
        for gate in model.failed_gates.get(run, ())
        if gate not in worse and not (gate in METRICS and worse & set(METRICS[gate].related))
    ]
    return ("gate", ", ".join(gates)) if gates else None


def _size(event: Event) -> float:
    """Return how large an event is, for its place in the list. Troubles and leaks come first."""
    if event.finding and event.metric and METRICS[event.metric].scale == "ratio":
        return abs(event.finding.change)
    return math.inf


def _explains(main: Event, other: Event, min_change: float) -> bool:
    """Whether a change only repeats one in a related metric, as throughput does latency's."""
    order, name, own = list(METRICS), str(main.metric), str(other.metric)
    # Two metrics can each be related to the other, and then the earlier one is kept.
    if name not in METRICS[own].related or order.index(name) >= order.index(own):
        return False
    overlaps = main.first <= other.last + 1 and other.first <= main.last + 1
    is_alike = (main.direction, main.is_current) == (other.direction, other.is_current)
    return overlaps and is_alike and _size(other) <= 1.25 * _size(main) + min_change


def _urgency(event: Event) -> tuple[bool, int, float, str]:
    """Order events: what holds now before what is over, and then worse, gaps and better."""
    rank = ["worse", "unknown", "better"].index(event.direction)
    return (
        not event.is_current,
        rank,
        -_size(event) if event.is_current else -event.last,
        event.name,
    )
