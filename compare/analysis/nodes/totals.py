"""Sums over nodes: by operator and kernel change within a model, and across the suite."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from compare.records.node_diffs import NodeGroup, SharedCause, Total
from compare.records.results import ModelResult

Label = Callable[[NodeGroup], str]
Kind = Literal["operator", "kernel"]


def operator(group: NodeGroup) -> str:
    return group.op


def kernel_change(group: NodeGroup) -> str:
    is_changed = group.ref and group.target and group.ref_kernel != group.target_kernel
    return f"{group.ref_kernel} -> {group.target_kernel}" if is_changed else ""


def outcome(group: NodeGroup) -> str:
    if not (group.ref and group.target):
        return "new" if group.target else "gone"
    return {"regressed": "regressed", "improved": "gained"}.get(group.verdict, "the rest")


def totals(groups: Iterable[NodeGroup], label: Label, change_us: float | None) -> list[Total]:
    """Sum the groups by label, most time added first. An empty label leaves a group out."""
    rows = []
    for name, members in _by(groups, label).items():
        ref_us, target_us = sum(g.ref_us for g in members), sum(g.target_us for g in members)
        share = (target_us - ref_us) / change_us if change_us else None
        count = sum(group.repeats for group in members)
        rows.append(Total(name, count, ref_us, target_us, share, members[0].phase))
    return sorted(rows, key=lambda row: -row.added_us)


def shared_causes(models: Sequence[ModelResult]) -> list[SharedCause]:
    """Find the causes that regressed models share, ranked by relative slowdown and not by time."""
    labels: dict[Kind, Label] = {"operator": operator, "kernel": kernel_change}
    found: dict[tuple[Kind, str], list[tuple[ModelResult, list[NodeGroup]]]] = defaultdict(list)
    for model in models:
        guilty = model.guilty if model.verdict == "regressed" else []
        for kind, label in labels.items():
            for name, groups in _by(guilty, label).items():
                found[kind, name].append((model, groups))
    causes = []
    for (kind, name), cases in found.items():
        by_cause: Counter[str] = Counter()
        for group in (group for _, groups in cases for group in groups):
            by_cause[group.cause or ""] += round(group.added_us)
        added = [sum(group.added_us for group in groups) for _, groups in cases]
        slowdowns = [_slowdown(model, groups) for model, groups in cases]
        cause, names = by_cause.most_common(1)[0][0], [model.name for model, _ in cases]
        causes.append(
            SharedCause(kind, name, cause, names, sum(added), statistics.median(slowdowns))
        )
    return sorted(causes, key=lambda each: -each.weight)


def _slowdown(model: ModelResult, groups: list[NodeGroup]) -> float:
    """Return the fraction that the groups add to a call, or to the phase that they slow most."""
    phases = _by(groups, lambda group: group.phase or "latency")
    return max(sum(g.added_us for g in own) / _ref_us(model, name) for name, own in phases.items())


def _ref_us(model: ModelResult, metric: str) -> float:
    for part in (part for part in model.parts if part.name == metric and part.calls):
        return 1000 * sum(each.ref_ms for each in model.parts) / part.calls
    if metric in model.metrics:
        return model.metrics[metric].ref * 1000
    assert model.nodes
    return sum(group.ref_us for group in model.nodes.groups) or 1.0


def _by(groups: Iterable[NodeGroup], label: Label) -> dict[str, list[NodeGroup]]:
    members = defaultdict(list)
    for group in groups:
        if name := label(group):
            members[name].append(group)
    return members
