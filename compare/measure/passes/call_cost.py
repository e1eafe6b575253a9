"""Times a model that does nothing, beside one that does so little that the call itself matters."""

import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

from compare.measure.passes.context import Context, Pass
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.launchers import runner_for
from compare.measure.runners.runner import StartOptions
from compare.measure.schedule.loading import started
from compare.models import builtin
from compare.records.jobs import Model
from compare.records.samples import rounded
from compare.worker.registry import KINDS

TINY_S = 0.0002
CALLS = 1000


def _is_wanted(context: Context) -> bool:
    runner = context.runners[0]
    reads_onnx = ".onnx" in KINDS[runner.side.build.runtime].suffixes.split()
    is_tiny = (runner.inference_s or 0) <= TINY_S and not context.job.rule.is_about_answers
    return runner.can_freeze and reads_onnx and is_tiny


def _time_empty_call(context: Context) -> None:
    side = context.runners[0].side
    job = replace(context.job, models={side.role: Model(str(builtin.empty()))})
    inputs = Inputs(Path(tempfile.mkdtemp(dir=side.scratch)))
    runner = runner_for(job, context.launchers[side.role], side.log, inputs)
    with started({runner: StartOptions()}, "alone") as (instance,):
        instance.take_turn(CALLS)
        (turn,) = instance.observed().turns
    context.record.empty_call_ms = rounded(statistics.median(turn["warm_call_ms"]))


PASS = Pass(_is_wanted, _time_empty_call, "the cost of the Python call is not known")
