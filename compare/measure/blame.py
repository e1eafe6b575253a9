"""Finds whose fault a failure is. A side is blamed only for what the other side can do."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from compare.builtin import catalog
from compare.hosts.cleanup import scratch_folder
from compare.hosts.process import SideFailed
from compare.measure.budget import Budget
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.launchers import Launcher
from compare.measure.runners.runner import Runner, StartOptions
from compare.measure.schedule.loading import briefly_run, started
from compare.measure.schedule.pairs import Schedule
from compare.measure.workloads.base import Workload, workload_of
from compare.records.jobs import Job, Model
from compare.records.requests import Request
from compare.records.samples import Failure
from compare.records.work import Work
from compare.worker.registry import KINDS

# A failure may be chance, so the other side gets this many processes in which to fail too.
MIN_TRIES = 8
# The more pairs went well, the rarer the failure is, so each of them adds this many.
TRIES_PER_PAIR = 4
MACHINE_ERRORS = re.compile(
    "permission denied|too many open files|input/output error|cannot allocate memory"
    "|out of memory|bad_alloc|cannot open shared object|undefined symbol|no module named",
    re.IGNORECASE,
)


def failures_after(
    failed: SideFailed, workload: Workload, runners: Sequence[Runner], pairs: int, budget: Budget
) -> list[Failure]:
    """Return the failure, and the other side's if that fails too when given as much to do."""
    if failed.kind == "option":
        return [Failure("both", "config", f"the {failed.side}: {failed}")]
    if failed.kind == "placement":  # that pass has already examined both sides
        return [replace(failed.failure, is_caused_by_model=True)]
    own = next(runner for runner in runners if runner.role == failed.side)
    calls, requests = own.max_calls, own.last_requests
    # Where requests vary, one of them is usually the cause. Running each again names that request,
    # and shows that the failure is not chance.
    again = _failure_on(requests, own) if failed.kind != "limit" else None
    failed = again or failed
    is_refusal = again or (failed.kind == "error" and not pairs and calls <= 1)
    tries = 1 if is_refusal or failed.kind == "limit" else MIN_TRIES + TRIES_PER_PAIR * pairs
    for other in (runner for runner in runners if runner is not own):
        too = _failure_on(requests, other) or _failure_in_turns(
            workload, other, tries, 1 if again else 2 * calls, budget
        )
        if too:
            return [failed.failure, too.failure]
    is_models = (
        failed.side == "ref"
        and _may_be_the_models(failed, own)
        and bool(again or _failure_in_turns(workload, own, 1, 2 * calls, budget))
    )
    return [replace(failed.failure, is_caused_by_model=is_models)]


def is_healthy(job: Job, known_good: Job | None, launcher: Launcher) -> bool:
    """Whether a build that failed a job's model can still run some other model.

    That is an empty model with the job's own settings if possible, or else `known_good`.
    """
    role, kind = launcher.role, KINDS[launcher.build.runtime]
    if ".onnx" in kind.suffixes.split() and not (kind.only_generates or launcher.build.command):
        own = job.models[role]
        empty = Model(str(catalog.empty()), device=own.device, options=own.options)
        known_good = replace(job, models={role: replace(empty, extra_options=own.extra_options)})
    if known_good is None:
        return True  # if no later model runs either, the run fails for comparing nothing
    with scratch_folder() as scratch:
        runner = workload_of(known_good).runner(launcher, scratch / "log", Inputs(scratch))
        try:
            with briefly_run(runner):
                return True
        except SideFailed:
            return False


def _may_be_the_models(failed: SideFailed, runner: Runner) -> bool:
    """Whether nothing about a failure points to the build's set-up or to the machine."""
    return (
        failed.kind != "limit"
        and failed.failure.stage not in ("start", "driver")
        and os.access(runner.side.model.path, os.R_OK)
        and not MACHINE_ERRORS.search(str(failed))
    )


def _failure_on(requests: Sequence[Request], runner: Runner) -> SideFailed | None:
    if not requests:
        return None
    try:
        with started({runner: StartOptions()}, "alone") as processes:
            for request in requests:
                processes.workers[0].call("inference", False, request)
    except SideFailed as failed:
        return failed
    return None


def _failure_in_turns(
    workload: Workload, runner: Runner, tries: int, calls: int, budget: Budget
) -> SideFailed | None:
    job, unlimited = workload.job, Budget()  # each try runs to its end
    turns = workload.turns(job, [runner], unlimited)
    schedule = Schedule([runner], turns, "sequential", unlimited)
    try:
        for index in range(1, tries + 1):
            schedule.reading(index, Work(timed=True, calls=calls))
            if not budget.allows(runner.start_s):
                break
    except SideFailed as failed:
        return failed
    return None
