"""Finds whose fault a failure is. A side is blamed only for what the other side can do."""

from collections.abc import Sequence

from compare.hosts.process import SideFailed
from compare.measure.budget import Budget
from compare.measure.runners.runner import Runner, StartOptions
from compare.measure.schedule.loading import started
from compare.measure.schedule.pairs import Schedule
from compare.measure.workloads.base import Workload
from compare.records.requests import Request
from compare.records.samples import Failure
from compare.records.work import Work

# A failure may be chance, so the other side gets this many processes in which to fail too.
MIN_TRIES = 8
# The more pairs went well, the rarer the failure is, so each of them adds this many.
TRIES_PER_PAIR = 4


def failures_after(
    failed: SideFailed, workload: Workload, runners: Sequence[Runner], pairs: int, budget: Budget
) -> list[Failure]:
    """Return the failure, and the other side's if that fails too when given as much to do."""
    if failed.kind == "option":
        return [Failure("both", "config", f"the {failed.side}: {failed}")]
    if failed.kind == "placement":  # that pass has already examined both sides
        return [failed.failure]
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
    return [failed.failure]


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
