"""Counts the nodes that each side runs, after its own fusions and insertions."""

import contextlib
import tempfile
from collections import Counter

from compare.errors import Error
from compare.hosts.process import SideFailed
from compare.measure.effort import effort_for
from compare.measure.passes.context import Context, Pass
from compare.measure.passes.profile import profile_once
from compare.measure.runners.runner import Runner, StartOptions
from compare.measure.schedule.loading import started
from compare.records.jobs import Role
from compare.records.metrics import EXECUTED_NODES
from compare.records.samples import Node
from compare.worker.messages import Profiling


def _is_gated(context: Context) -> bool:
    can_profile = all(runner.can_profile for runner in context.runners)
    return can_profile and EXECUTED_NODES in context.job.rule.gates


def _is_worth_showing(context: Context) -> bool:
    record, job = context.record, context.job
    is_wanted = job.settings.nodes != "none" and effort_for(job.rule).explains_speed
    is_known = EXECUTED_NODES in job.rule.gates or record.operator
    is_cheap = bool(record.nodes) or (
        context.schedule.has_time_for_pairs(1)
        and all(each.can_profile and not each.prepare().is_tuned for each in context.runners)
    )
    return is_wanted and not is_known and is_cheap and context.workload.runs_one_graph


def _count(context: Context) -> None:
    record, counts = context.record, {}
    if all(runner.role in record.nodes for runner in context.runners):
        counts = {each.role: _in_largest_phase(record.nodes[each.role]) for each in context.runners}
    else:
        try:
            for group in context.schedule.groups(0):
                counts |= _counted(context, list(group))
        except SideFailed as failed:  # it ran without the profiler, so the model is not at fault
            raise Error(str(failed)) from None
    record.counts[EXECUTED_NODES] = record.counts.get(EXECUTED_NODES, {}) | counts


def _count_if_possible(context: Context) -> None:
    with contextlib.suppress(Error):  # nobody asked for it, so its absence needs no note
        _count(context)


def _counted(context: Context, runners: list[Runner]) -> dict[Role, float]:
    if context.workload.calls_stand_alone:  # one call shows every node
        folder = runners[0].side.scratch
        options = {
            runner: StartOptions(profile=Profiling(tempfile.mkdtemp(dir=folder), False))
            for runner in runners
        }
        with started(options, "together") as processes:
            for instance in processes.all:
                instance.take_turn(instance.runner.parallel)
            found = {each.runner.role: each.profile(None) for each in processes.all}
    else:
        found = profile_once(context, runners, None, with_graph=False)
    return {
        role: max(len(each.profile.nodes) for each in phases.values())
        for role, phases in found.items()
    }


def _in_largest_phase(nodes: list[Node]) -> float:
    return max(Counter(node.phase for node in nodes).values(), default=0)


_FAILURE = "the executed nodes were not counted"
GATED = Pass("node count", _is_gated, _count, _FAILURE)
SHOWN = Pass("node count", _is_worth_showing, _count_if_possible, _FAILURE, takes_time=False)
