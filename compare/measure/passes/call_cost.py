"""Measures the overhead of a call and of the profiler, for models so small that it matters."""

import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

from compare.builtin import catalog
from compare.measure.effort import effort_for
from compare.measure.passes.context import Context, Pass
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.runner import Runner, StartOptions
from compare.measure.schedule.loading import started
from compare.measure.workloads.base import workload_of
from compare.records.jobs import Model
from compare.records.samples import rounded
from compare.worker.messages import Profiling
from compare.worker.registry import KINDS

TINY_S = 0.0002
CALLS = 1000
SMALL_NODE_US = 100  # if nodes average more than this, the profiler's cost is negligible
PROFILED_TURNS = 10
PROFILED_CALLS = 8


def _can_run_it(runner: Runner) -> bool:
    kind = KINDS[runner.side.build.runtime]
    is_a_graph = runner.can_freeze and not runner.side.model.is_function
    return is_a_graph and ".onnx" in kind.suffixes.split() and not kind.only_generates


def _on_the_empty_model(context: Context, usual: Runner) -> Runner:
    side = usual.side
    empty = Model(str(catalog.empty()), device=side.model.device)
    job = replace(context.job, models={side.role: empty})
    inputs = Inputs(Path(tempfile.mkdtemp(dir=side.scratch)))
    return workload_of(job).runner(context.launchers[side.role], side.log, inputs)


def _is_tiny(context: Context) -> bool:
    runner = context.runners[0]
    is_tiny = (runner.inference_s or 0) <= TINY_S and effort_for(context.job.rule).explains_speed
    return is_tiny and _can_run_it(runner)


def _time_empty_call(context: Context) -> None:
    runner = _on_the_empty_model(context, context.runners[0])
    with started({runner: StartOptions()}, "alone") as processes:
        (instance,) = processes.all
        instance.take_turn(CALLS)
        (turn,) = instance.observed().turns
    context.record.empty_call_ms = rounded(statistics.median(turn["warm_call_ms"]))


def _has_small_nodes(context: Context) -> bool:
    profiled = [context.record.nodes.get(runner.role) for runner in context.runners]
    is_compiled = any(KINDS[each.side.build.runtime].helper for each in context.runners)
    if is_compiled or not (all(profiled) and all(map(_can_run_it, context.runners))):
        return False
    times = [node.us[0] for nodes in profiled for node in nodes or []]
    return statistics.fmean(times) < SMALL_NODE_US


def _profile_empty_node(context: Context) -> None:
    """Measure the profiler's cost per node, as the time that it reports for an empty model."""
    runners = [_on_the_empty_model(context, each) for each in context.runners]
    options = {
        each: StartOptions(profile=Profiling(tempfile.mkdtemp(dir=each.side.scratch), False))
        for each in runners
    }
    with started(options, "together") as processes:
        for instance in processes.all * PROFILED_TURNS:
            instance.take_turn(PROFILED_CALLS)
        for instance in processes.all:
            turns = instance.profile(None)[""].profile.turns
            us = statistics.median(max(stream) for turn in turns for stream in turn)
            context.record.profiler_us[instance.runner.role] = rounded(us)


CALL = Pass("call cost", _is_tiny, _time_empty_call, "the cost of the Python call is not known")
PROFILER = Pass(
    "profiler cost", _has_small_nodes, _profile_empty_node, "the profiler's own cost is not known"
)
