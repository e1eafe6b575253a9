"""Keeps the Python code that loads a model as the winner of a sweep does."""

import contextlib

from compare.measure.passes.context import Context, Pass
from compare.measure.runners.runner import StartOptions
from compare.measure.runners.worker import Worker, WorkerRunner
from compare.worker.messages import WriteCode
from compare.worker.registry import REPRO_RUNTIMES


def _is_wanted(context: Context) -> bool:
    side = context.runners[-1].side
    can_write = side.build.runtime in REPRO_RUNTIMES and not side.model.is_function
    return context.job.rule.stage == "confirmation" and can_write


def _keep_code(context: Context) -> None:
    target = context.runners[-1]
    assert isinstance(target, WorkerRunner)
    with contextlib.closing(Worker(target, StartOptions())) as worker:
        worker.wait_until_ready()
        context.record.code = worker.ask("start", WriteCode()).load


PASS = Pass("code", _is_wanted, _keep_code, "its settings have no code", takes_time=False)
