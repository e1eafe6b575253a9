"""Gathers node times, in separate processes because profiling can triple a model's time."""

import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from compare.analysis.model import diff_nodes
from compare.analysis.nodes.attribution import attribute
from compare.analysis.nodes.samples import add_times
from compare.measure.effort import effort_for
from compare.measure.passes.context import Context, Pass
from compare.measure.runners.runner import Profiled, Runner, StartOptions
from compare.measure.schedule.loading import started
from compare.models.graphs import read_graph
from compare.records.jobs import Role
from compare.records.metrics import SLOW_REQUESTS, blames_nodes
from compare.records.node_diffs import NodeDiff
from compare.records.profiles import Profile
from compare.records.samples import Node
from compare.worker.messages import Profiling

PROFILED_PAIRS = (4, 8)
LARGE_SHARE = 0.03  # an unproven node that adds this much of the change calls for more pairs
STEPS_APART = 50  # each profiled pair starts this many steps after the one before
LIGHT_PROFILE = 0.8  # profiling counts as cheap if nodes take this fraction of a call


def profile_once(
    context: Context,
    runners: Sequence[Runner],
    keep_as: str | None,
    with_graph: bool,
    focus: Any = None,
    first_step: int = 1,
) -> dict[Role, dict[str, Profiled]]:
    """Profile one process of each runner. `keep_as` names the copy of its file in the captures."""
    with tempfile.TemporaryDirectory(dir=runners[0].side.scratch) as folder:
        options = {
            runner: StartOptions(
                profile=Profiling(tempfile.mkdtemp(dir=folder), with_graph),
                first_step=first_step,
                focus=focus,
            )
            for runner in runners
        }

        def kept(role: Role) -> Path | None:
            return context.captures / f"{role}.{keep_as}" if keep_as else None

        with started(options, "together") as processes:
            context.schedule.turns.take_profiled(processes)
            return {
                each.runner.role: each.profile(kept(each.runner.role)) for each in processes.all
            }


def _is_wanted(context: Context) -> bool:
    """Whether to profile. Against a stored side, that side must have node times too."""
    if context.record.method == "stored" and not context.record.nodes:
        return False
    if not all(runner.can_profile for runner in context.runners):
        return False
    wish = context.job.settings.nodes
    return wish == "all" or (wish == "auto" and (not context.judged or speed_changed(context)))


def speed_changed(context: Context) -> bool:
    if context.judged is None or not effort_for(context.job.rule).explains_speed:
        return False
    rule, metrics = context.judged
    # An operator's case is named for its only node, so a gain needs no profile.
    telling = ("regressed",) if context.record.operator else ("regressed", "improved")
    return any(
        result.verdict in telling or (result.leans_worse and result.state == "suspect")
        for name, result in metrics.items()
        if blames_nodes(name) and (name in rule.gates or name == rule.main)
    )


def _profile(context: Context) -> None:
    record, judged, nodes = context.record, context.judged, dict[Role, list[Node]]()
    if judged:
        context.workload.narrow_profile(record, judged)
    for index in range(PROFILED_PAIRS[-1]):
        context.on_progress(f"nodes {index + 1}")
        _add_pair(context, index, nodes)
        is_out_of_time = not context.schedule.has_time_for_pairs(1)
        if index + 1 in PROFILED_PAIRS or is_out_of_time:
            record.nodes |= nodes
            if is_out_of_time or not (judged and speed_changed(context)):
                return
            if _is_mostly_proven(diff_nodes(record, judged)):
                return


def _add_pair(context: Context, index: int, nodes: dict[Role, list[Node]]) -> None:
    """Profile one more pair, and append its times to each node."""
    found: dict[Role, dict[str, Profiled]] = {}
    focus = context.workload.focus(context.record, context.judged)
    for group in context.schedule.groups(index):
        keep_as, first_step = None if index else "profile", 1 + index * STEPS_APART
        found |= profile_once(context, group, keep_as, not index, focus, first_step)
    for phase in next(iter(found.values())):
        _add_phase(context, phase, {role: each[phase] for role, each in found.items()}, nodes)


def _add_phase(
    context: Context, phase: str, found: dict[Role, Profiled], nodes: dict[Role, list[Node]]
) -> None:
    in_rounds = context.schedule.is_paired and all(each.took_turns for each in found.values())
    for role, profiled in found.items():
        against = "ref" if in_rounds else role
        times = _times(profiled.profile, found[against].profile)
        scale = _drift(found[against], _unprofiled_ms(context, against, phase or "latency"))
        known = [node for node in nodes.setdefault(role, []) if node.phase == phase]
        if not known:
            attribute(profiled.profile, read_graph(context.job.models[role].path))
            known = profiled.profile.nodes
            nodes[role] += known
        add_times(known, profiled.profile, [us * scale for us in times])


def _unprofiled_ms(context: Context, role: Role, metric: str) -> float | None:
    if narrowed_ms := context.workload.unprofiled_ms(context.record, role):
        return narrowed_ms
    if context.judged and context.judged.has_only_slow_requests:
        metric = SLOW_REQUESTS
    if context.judged and (latency := context.judged.metrics.get(metric)):
        return latency.ref if role == "ref" else latency.target
    readings = context.record.readings.get(role, [])
    times = [each.metrics[metric] for each in readings if metric in each.metrics]
    return statistics.median(times) if times else None


def _is_mostly_proven(diff: NodeDiff | None) -> bool:
    worst = next(iter(diff.phases.values()), diff) if diff else None
    groups = worst.groups if worst else []
    proven = sum(group.added_us for group in groups if group.verdict in ("regressed", "improved"))
    whole = abs(sum(group.added_us for group in groups))
    unproven = [group.added_us for group in groups if group.verdict == "inconclusive"]
    return abs(proven) >= whole / 2 and max(unproven, default=0.0) <= LARGE_SHARE * whole


def _by_turn(profile: Profile) -> tuple[np.ndarray, np.ndarray]:
    nodes = np.array([np.mean(streams, axis=0) for streams in profile.turns])
    return nodes, np.maximum(nodes.sum(axis=1), 1e-9)


def _times(profile: Profile, against: Profile) -> list[float]:
    """Return each node's time: its median share of a turn, times a total paired round by round."""
    (nodes, totals), (_, base) = _by_turn(profile), _by_turn(against)
    return list(
        np.median(nodes / totals[:, None], axis=0) * np.median(base) * np.median(totals / base)
    )


def _drift(profiled: Profiled, unprofiled_ms: float | None) -> float:
    """Return the factor that undoes the machine's drift since the timing, if profiling is cheap."""
    in_nodes_ms = np.median(_by_turn(profiled.profile)[1]) / 1000
    if unprofiled_ms and profiled.latency_ms and in_nodes_ms >= LIGHT_PROFILE * profiled.latency_ms:
        return unprofiled_ms / profiled.latency_ms
    return 1.0


PASS = Pass("nodes", _is_wanted, _profile, "the node diff is missing or partial")
