"""Tries again where no side runs our guesses: with other shapes, or with unchanging values."""

import contextlib
from dataclasses import replace
from typing import Any

from compare.hosts.cleanup import scratch_folder
from compare.hosts.process import SideFailed
from compare.identity import FOUND_KEYS
from compare.measure.budget import Budget
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.launchers import Launchers
from compare.measure.schedule.loading import briefly_run
from compare.measure.workloads.base import workload_of
from compare.models.shapes import GUESSES
from compare.records.jobs import Job, Model
from compare.records.samples import FED_STAGES, Record


def with_guess(job: Job, **guess: Any) -> Job:
    return replace(job, models={r: replace(model, **guess) for r, model in job.models.items()})


def guessed_as(job: Job, stored: Model) -> Job:
    """Give a job the inputs that its stored side had."""
    return with_guess(job, **{key: getattr(stored, key) for key in FOUND_KEYS})


def with_better_guess(job: Job, record: Record, launchers: Launchers) -> Job | None:
    """Return the job with other inputs that the ref runs, if the record calls for those."""
    refusing = {f.side for f in record.failures if f.stage in FED_STAGES and not f.hit_limit}
    if not refusing == set(launchers) == set(job.builds):
        return None
    is_late = all(each.stage == "inference" and not each.request for each in record.failures)
    if is_late and any(each.guess for each in record.inputs):
        return with_guess(job, keeps_values=True)
    is_guessed = any(each.defaulted for each in record.inputs) and not record.operator
    if record.count or not is_guessed:
        return None
    budget = Budget(job.settings.max_time_s)
    for other in (with_guess(job, guess=n) for n in range(1, len(GUESSES))):
        with scratch_folder() as scratch, contextlib.suppress(SideFailed):
            launcher = next(iter(launchers.values()))
            with briefly_run(workload_of(other).runner(launcher, scratch / "log", Inputs(scratch))):
                return other
        if not budget.allows(record.seconds):
            break
    return None
