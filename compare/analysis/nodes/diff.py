"""A model's per-node diff: times, verdicts and shares for each matched group."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from compare.analysis.nodes import causes, layers, matching
from compare.analysis.nodes.attribution import family, is_subgraph
from compare.analysis.nodes.totals import kernel_change, operator, outcome, totals
from compare.records.checks import Verdict
from compare.records.jobs import ROLES, Role
from compare.records.node_diffs import NodeDiff, NodeGroup
from compare.records.rule import MIN_PAIRS
from compare.records.samples import Node
from compare.stats import intervals

# The chance that identical builds get a node blamed, shared among a model's groups.
FALSE_BLAME_RATE = 0.05
RESOLUTION_US = 1.0  # both profilers count whole microseconds
MIN_SHARE = 0.001  # of the model's time; a smaller change is `unchanged`, whatever its ratio
MIN_SPREAD = 0.01  # the smallest spread assumed for a node's time between processes
DOUBT = 0.5  # the fraction by which the profiler's cost can vary between nodes
OVER_EXPLAINED = 1.5  # nodes that add this many times the model's change are doubtful
# A node that is this many times as slow or as fast in every pair needs no test. Its ratio may
# scatter too much for one.
GLARING = 2
PLAIN_CHANGE = 4  # a change of this many times the doubt is real


def diff(
    nodes: dict[Role, list[Node]],
    change_us: float | None,
    threshold: float,
    drift: float = 0.0,
    profiler_us: dict[Role, float] | None = None,
    phase: str | None = None,
) -> NodeDiff:
    """Match and judge the nodes.

    `change_us` is the model's own change, if it has one. `profiler_us` is what each side's profiler
    adds to a node's time. Repeated layers are summed.
    """
    costs = profiler_us if profiler_us and len(profiler_us) == len(ROLES) else {}
    nodes = {role: [_less(node, costs.get(role, 0.0)) for node in nodes[role]] for role in ROLES}
    doubt_us = max(2 * RESOLUTION_US, DOUBT * max(costs.values(), default=0.0))
    ran = (
        {role: [n for n in g[role] if any(n.us)] for role in ROLES} for g in matching.match(nodes)
    )
    groups = [group for group in ran if group["ref"] or group["target"]]
    counts = {role: min(len(node.us) for node in nodes[role]) for role in ROLES}
    times = [{r: _sum([n.us for n in group[r]], counts[r]) for r in ROLES} for group in groups]
    whole = {role: sum(statistics.median(each[role]) for each in times) for role in ROLES}
    subgraphs = {role: list(filter(is_subgraph, nodes[role])) for role in ROLES}

    def row_of(family: Sequence[int]) -> NodeGroup:
        """Sum the groups at these positions into one row."""
        group = {role: [node for at in family for node in groups[at][role]] for role in ROLES}
        us = {role: _sum([times[at][role] for at in family], counts[role]) for role in ROLES}
        # Half of the false alarm rate is shared by time, where blame is likeliest, and half evenly.
        weight = sum(statistics.median(us[role]) for role in ROLES) / (sum(whole.values()) or 1)
        alpha = FALSE_BLAME_RATE * (weight + len(family) / len(groups)) / 2
        min_us = max(doubt_us * len(family), MIN_SHARE * whole["ref"])
        bar = _Bar(threshold, min_us, alpha, drift)
        row = _row(group, us, bar, *causes.cause(groups[family[0]], subgraphs))
        pattern = layers.pattern_of(row) if len(family) > 1 else None
        return replace(row, repeats=len(family), pattern=pattern, phase=phase)

    rows = [row_of([position]) for position in range(len(groups))]
    shapes = [tuple(node.shape for role in ROLES for node in group[role]) for group in groups]
    families = layers.repeats(rows, shapes, by_serial_number=bool(phase))
    rows = [row_of(each) if len(each) > 1 else rows[each[0]] for each in families]
    rows.sort(key=lambda row: -row.added_us)
    in_nodes_us = sum(row.added_us for row in rows)
    explained = in_nodes_us / change_us if change_us else None
    # Cap the shares at 100%, since profiling or drift may have made the nodes slower.
    whole_us = in_nodes_us if explained and explained > 1 else change_us
    largest_us = max((abs(row.added_us) / row.repeats for row in rows), default=0.0)
    is_too_fine = (explained or 0) > OVER_EXPLAINED and largest_us < PLAIN_CHANGE * doubt_us
    if is_too_fine:
        explained = whole_us = None
        rows = [_unproven(row) for row in rows]
    rows = [replace(row, share=row.added_us / whole_us if whole_us else None) for row in rows]
    sums = [totals(rows, label, whole_us) for label in (operator, kernel_change, outcome)]
    return NodeDiff(rows, change_us, explained, sums[0], sums[1], sums[2], is_too_fine)


def of_phases(phases: dict[str, NodeDiff], blameless: Sequence[str]) -> NodeDiff:
    """Combine the diffs of a workload's phases, which are given worst first."""

    def part_of_its_phase(group: NodeGroup) -> tuple[bool, float]:
        return group.phase in blameless, -group.added_us / whole_us[group.phase or ""]

    diffs = list(phases.values())
    whole_us = {name: sum(g.ref_us for g in each.groups) or 1 for name, each in phases.items()}
    return replace(
        diffs[0],
        groups=sorted((group for each in diffs for group in each.groups), key=part_of_its_phase),
        by_operator=[total for each in diffs for total in each.by_operator],
        by_kernel_change=[total for each in diffs for total in each.by_kernel_change],
        by_outcome=[total for each in diffs for total in each.by_outcome],
        phases=phases,
        blameless=tuple(blameless),
    )


def _less(node: Node, cost_us: float) -> Node:
    """Subtract the profiler's cost from a node's times. A node that ran keeps a little time."""
    if not cost_us:
        return node
    return replace(node, us=[us and max(us - cost_us, RESOLUTION_US / 2) for us in node.us])


def _unproven(row: NodeGroup) -> NodeGroup:
    is_claimed = row.verdict in ("regressed", "improved")
    return replace(row, verdict="inconclusive") if is_claimed else row


class _Bar(NamedTuple):
    """The limits that a node's change must pass to count."""

    threshold: float
    min_us: float
    alpha: float
    drift: float


def _sum(series: Sequence[Sequence[float]], length: int) -> list[float]:
    return [math.fsum(each[index] for each in series) for index in range(length)]


def _row(
    group: matching.Group,
    us: dict[Role, list[float]],
    bar: _Bar,
    cause: str,
    evidence: str,
) -> NodeGroup:
    ref_us, target_us = (statistics.median(us[role]) for role in ROLES)
    bounds, proven = None, True  # a node that only one side runs needs no test
    if group["ref"] and group["target"]:
        floored = [[max(value, RESOLUTION_US / 2) for value in us[role]] for role in ROLES]
        refs, targets = (list(map(math.log, side)) for side in floored)
        spread = max(MIN_SPREAD, RESOLUTION_US / max(ref_us, target_us, RESOLUTION_US))
        if len(refs) == len(targets):
            logs = [target - ref for ref, target in zip(refs, targets, strict=True)]
            estimate, ref_us = intervals.trimmed_mean(logs, spread), statistics.median(floored[0])
        else:  # imported logs, which were never pairs
            logs, estimate = [], intervals.welch(refs, targets, spread, min_error=0.0)
            ref_us = statistics.geometric_mean(floored[0])
        estimate = replace(estimate, allowance=bar.drift)
        target_us = ref_us * math.exp(estimate.change)
        bounds, proven = (
            intervals.as_ratios(intervals.interval(estimate)),
            intervals.p_value(estimate) < bar.alpha or _is_glaring(logs, bar.drift),
        )
    added = target_us - ref_us
    verdict: Verdict = "inconclusive"
    if abs(added) < bar.min_us:
        verdict = "unchanged"
    elif proven and abs(added) > bar.threshold * ref_us:
        verdict = "regressed" if added > 0 else "improved"
    elif bounds and max(abs(end - 1) for end in bounds) <= bar.threshold:
        verdict = "unchanged"
    has_changed = verdict in ("regressed", "improved") or cause != "same kernel"
    everyone = group["ref"] + group["target"]
    sources = {name: op for node in everyone for name, op in node.sources.items()}
    return NodeGroup(
        op=_operator(everyone, sources),
        ref=[node.name for node in group["ref"]],
        target=[node.name for node in group["target"]],
        sources=list(sources),
        ref_us=ref_us,
        target_us=target_us,
        ref_kernel=causes.listed(node.kernel for node in group["ref"]),
        target_kernel=causes.listed(node.kernel for node in group["target"]),
        verdict=verdict,
        share=None,
        low=bounds and bounds[0],
        high=bounds and bounds[1],
        cause=cause if has_changed else None,
        evidence=evidence,
        stream_us={role: times for role in ROLES if (times := _streams(group[role]))},
        debugged={role: seen for role in ROLES if (seen := _debugged(group[role]))},
    )


def _is_glaring(logs: Sequence[float], drift: float) -> bool:
    least = math.log(GLARING) + drift
    return len(logs) >= MIN_PAIRS and (min(logs) > least or max(logs) < -least)


def _debugged(nodes: list[Node]) -> list[Node]:
    return [node for node in nodes if node.primitive or node.summary_us]


def _streams(nodes: list[Node]) -> list[float]:
    return _sum([n.stream_us for n in nodes], min((len(n.stream_us) for n in nodes), default=0))


def _operator(nodes: list[Node], sources: dict[str, str]) -> str:
    """Return the slowest node's operator, as the user's model names it if possible."""
    slowest = max(nodes, key=lambda node: sum(node.us))
    kind = family(slowest.op)
    heavy = [op for op in (*slowest.sources.values(), *sources.values()) if kind == family(op)]
    if kind and heavy:
        return heavy[0]
    own = set(slowest.sources.values()) - {""}
    return own.pop() if len(own) == 1 else slowest.op
