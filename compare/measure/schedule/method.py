"""Settles a model's method: whether its sides take turns, or run one after the other."""

from collections.abc import Sequence

from compare.hosts import info
from compare.measure.budget import Budget
from compare.measure.runners.runner import Runner
from compare.measure.schedule.launches import LaunchSchedule, can_be_sliced
from compare.measure.schedule.loading import briefly_run
from compare.measure.schedule.pairs import Collector, Schedule
from compare.measure.schedule.turns import Turns
from compare.records.jobs import Job
from compare.records.samples import Method

# Before a process has been measured, its peak is estimated from the size of its files.
PEAK_PER_FILE_BYTE = 4
PEAK_BASE_MIB = 300
MEMORY_HEADROOM = 0.8


def choose_method(
    job: Job, runners: Sequence[Runner], file_mib: float
) -> tuple[Method, str | None]:
    """Choose the method. Also return a note if memory forced the sequential method."""
    settings = job.settings
    has_two_workers = len(runners) == 2 and all(runner.can_freeze for runner in runners)
    can_pair = has_two_workers or can_be_sliced(runners, job.rule)
    if not can_pair or settings.method == "sequential":
        return "sequential", None
    room_mib = MEMORY_HEADROOM * info.free_memory_mib()
    if settings.method == "paired" or 2 * guessed_peak_mib(file_mib) < room_mib:
        return "paired", None
    needed_mib = sum(map(_peak_mib, runners))
    if needed_mib < room_mib:
        return "paired", None
    return "sequential", (
        f"measured one side at a time, which is noisier: both need {needed_mib:,.0f} MiB, "
        f"and {room_mib:,.0f} can be spared"
    )


def make_schedule(
    runners: Sequence[Runner],
    turns: Turns,
    method: Method,
    budget: Budget,
    collect_outputs: Collector | None,
) -> Schedule:
    if method == "paired" and not any(runner.can_freeze for runner in runners):
        return LaunchSchedule(runners, turns, budget)
    return Schedule(runners, turns, method, budget, collect_outputs)


def guessed_peak_mib(file_mib: float) -> float:
    return PEAK_PER_FILE_BYTE * file_mib + PEAK_BASE_MIB


def _peak_mib(runner: Runner) -> float:
    with briefly_run(runner, fresh=True) as instance:
        return instance.observed().values.get("rss", 0.0)  # none if it runs elsewhere
