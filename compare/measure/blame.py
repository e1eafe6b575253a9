"""Finds whose fault a failure is. A side is blamed only for what the other can do."""

from collections.abc import Sequence

from compare.hosts.process import SideFailed
from compare.measure.budget import Budget
from compare.measure.runners.runner import Runner, StartOptions
from compare.measure.runners.worker import workers_among
from compare.measure.schedule.loading import started
from compare.measure.schedule.pairs import Schedule
from compare.models.stream import Request
from compare.records.jobs import Job
from compare.records.samples import Failure
from compare.records.work import Work

# A failure that may be chance must have room to befall the other side too: this many processes,
# and this many more for each pair that went well.
CHANCES, CHANCES_PER_PAIR = 8, 4


def failures_after(
    failed: SideFailed, job: Job, runners: Sequence[Runner], pairs: int, budget: Budget
) -> list[Failure]:
    """The failure, and the other side's if that fails too when it is given as much to do."""
    if failed.kind == "option":
        return [Failure("both", "config", f"the {failed.side}: {failed}")]
    if failed.kind == "placement":  # both sides were looked at
        return [failed.failure]
    own = next(runner for runner in runners if runner.role == failed.side)
    calls, requests = own.most_calls, own.last_requests
    # A stream's failure is usually one request's, which this both names and shows to be no chance.
    again = _failure_on(requests, own) if failed.kind != "limit" else None
    failed = again or failed
    is_refusal = again or (failed.kind == "error" and not pairs and calls <= 1)
    tries = 1 if is_refusal or failed.kind == "limit" else CHANCES + CHANCES_PER_PAIR * pairs
    for other in (runner for runner in runners if runner is not own):
        too = _failure_on(requests, other) or _failure_in_turns(
            job, other, tries, 1 if again else 2 * calls, budget
        )
        if too:
            return [failed.failure, too.failure]
    return [failed.failure]


def _failure_on(requests: Sequence[Request], runner: Runner) -> SideFailed | None:
    if not requests:
        return None
    try:
        with started({runner: StartOptions()}, "alone") as instances:
            for request in requests:
                workers_among(instances)[0].answer("inference", False, request)
    except SideFailed as failed:
        return failed
    return None


def _failure_in_turns(
    job: Job, runner: Runner, tries: int, calls: int, budget: Budget
) -> SideFailed | None:
    schedule = Schedule(job, [runner], "sequential", Budget())  # each try runs to its end
    try:
        for index in range(1, tries + 1):
            schedule.reading(index, Work(timed=True, calls=calls))
            if not budget.allows(runner.start_s):
                break
    except SideFailed as failed:
        return failed
    return None
