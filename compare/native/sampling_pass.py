"""`--debug native`: samples both sides' native code, for their time by function."""

import contextlib
import math
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from compare.errors import Error
from compare.measure.passes.context import Context, Pass
from compare.measure.passes.debug import is_to_debug
from compare.measure.passes.variant import variant_of
from compare.measure.runners.runner import Instance, Runner, StartOptions
from compare.measure.runners.worker import Worker
from compare.measure.schedule.loading import started
from compare.native import perf, perf_script
from compare.records.jobs import ROLES, Role
from compare.records.metrics import phases

if TYPE_CHECKING:
    from compare.native.function_times import FunctionTimes

PAIRS = 5
# The length of a turn, and the total sampled in each process.
TURN_S = 0.02
SAMPLED_S = 0.4
NAMES_ITS_KERNELS = {"ONEDNN_JIT_PROFILE": "2"}

Spans = list[tuple[float, float]]


def _sample_both_sides(context: Context) -> None:
    if len(context.runners) < len(ROLES):
        raise Error("it takes two live builds")
    with contextlib.ExitStack() as stack:
        scratch = context.runners[0].side.scratch
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=scratch)))
        perf.require_perf(folder)
        from compare.native.function_times import FunctionTimes, matched

        runners: dict[Role, Runner] = {}
        for usual in context.runners:
            build, log = context.job.builds[usual.role], folder / f"{usual.role}.log"
            build = replace(build, env=NAMES_ITS_KERNELS | build.env)
            runners[usual.role] = stack.enter_context(variant_of(context, usual, build, log))
            runners[usual.role].inference_s = usual.inference_s
        times = FunctionTimes.of_both_sides()
        for index in range(PAIRS):
            context.on_progress(f"native {index + 1}")
            for group in context.schedule.groups(index):
                _sample([runners[each.role] for each in group], times, folder, context)
            if not context.schedule.has_time_for_pairs(1):
                break
    context.record.functions = matched(times)
    if (focus := context.workload.focus(context.record, context.judged)) in phases():
        context.record.notes.append(f"the native functions are those of {focus}")


def _sample(
    runners: Sequence[Runner], times: "dict[Role, FunctionTimes]", folder: Path, context: Context
) -> None:
    """Sample one process of each runner."""
    files, since = {each: folder / f"{each.role}.data" for each in runners}, time.time() - 1
    options = {
        each: StartOptions(
            focus=context.workload.focus(context.record, context.judged),
            wrapper=(*perf.recorder(files[each]), "-q", "--"),
        )
        for each in runners
    }
    slowest_s = max(each.inference_s or SAMPLED_S for each in context.runners)
    with started(options, "together") as processes:
        workers = processes.workers
        spans = _take_turns(workers, files, slowest_s) if workers else {}
        for instance in processes.all:
            if instance in processes.launches:
                instance.take_turn(math.ceil(5 * SAMPLED_S / slowest_s))
                _note_whole_launch(instance, context)
            calls, text = instance.observed().calls or 1, perf.samples_text(files[instance.runner])
            samples = _within(perf_script.samples(text), spans.get(instance))
            if not samples:
                raise Error(f"perf took no samples of the {instance.runner.role}; {perf.ALLOW}")
            maps = (perf.take_generated_code_map(pid, since) for pid in {s.pid for s in samples})
            times[instance.runner.role].add(
                (each.address for each in samples),
                perf.PERIOD_US / calls,
                perf_script.mappings(text),
                perf_script.generated("".join(maps)),
            )


def _take_turns(
    workers: Sequence[Worker], files: dict[Runner, Path], slowest_s: float
) -> dict[Instance, Spans]:
    """Run the workers in turns under perf. Return the time spans of each worker's turns."""
    count = math.ceil(TURN_S / slowest_s) * max(each.runner.parallel for each in workers)
    with contextlib.ExitStack() as stack:
        for worker in workers:
            worker.warm_up(count)
            stack.enter_context(perf.sampling(worker.process.pid, files[worker.runner]))
        for number in range(2 * math.ceil(SAMPLED_S / (count * slowest_s) / 2)):
            for worker in workers[:: -1 if number % 2 else 1]:
                worker.take_turn(count)
    return {worker: worker.spans for worker in workers}


def _within(samples: list[perf_script.Sample], spans: Spans | None) -> list[perf_script.Sample]:
    if spans is None:
        return samples
    return [each for each in samples if any(start <= each.seconds <= end for start, end in spans)]


def _note_whole_launch(launch: Instance, context: Context) -> None:
    unit = "an inference" if launch.observed().calls else "a launch"
    note = f"a tool's native functions cover its whole launch, its load too, and are times {unit}"
    if note not in context.record.notes:
        context.record.notes.append(note)


PASS = Pass(
    "native",
    lambda context: is_to_debug("native", context),
    _sample_both_sides,
    "there are no times by native function",
)
