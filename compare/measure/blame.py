"""Finds whose fault a failure is. A side is blamed only for what the other can do."""

from collections.abc import Callable, Sequence

from compare.hosts.process import SideFailed
from compare.measure.runners.runner import Runner
from compare.measure.schedule.pairs import Schedule
from compare.records.jobs import Job
from compare.records.samples import Failure
from compare.records.work import Work

# A failure that may be chance must have room to befall the other side too: this many processes,
# and this many more for each pair that went well.
CHANCES, CHANCES_PER_PAIR = 8, 4


def failures_after(
    failed: SideFailed,
    job: Job,
    runners: Sequence[Runner],
    pairs: int,
    has_time: Callable[[], bool],
) -> list[Failure]:
    """The failure, and the other side's if that fails too when it is given as much to do."""
    if failed.kind == "option":
        return [Failure("both", "config", f"the {failed.side}: {failed}")]
    calls = max(runner.most_calls for runner in runners if runner.role == failed.side)
    is_refusal = failed.kind == "error" and not pairs and calls <= 1
    tries = 1 if is_refusal or failed.kind == "limit" else CHANCES + CHANCES_PER_PAIR * pairs
    for other in (runner for runner in runners if runner.role != failed.side):
        schedule = Schedule(job, [other], "sequential")
        try:
            for index in range(1, tries + 1):
                schedule.reading(index, Work(timed=True, calls=2 * calls))
                if not has_time():
                    break
        except SideFailed as too:
            return [failed.failure, too.failure]
    return [failed.failure]
