"""Tries other usual shapes for a model whose guessed shapes no side runs."""

import contextlib
from dataclasses import replace

from compare.hosts.cleanup import scratch_folder
from compare.hosts.process import SideFailed
from compare.measure.budget import Budget
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.launchers import Launchers
from compare.measure.schedule.loading import briefly_run
from compare.measure.workloads.base import workload_of
from compare.models.shapes import GUESSES
from compare.records.jobs import Job
from compare.records.samples import FED_STAGES, Record


def with_guess(job: Job, guess: int) -> Job:
    return replace(job, models={r: replace(model, guess=guess) for r, model in job.models.items()})


def with_better_guess(job: Job, record: Record, launchers: Launchers) -> Job | None:
    """Return the job with the first other guess that the ref runs, if the record calls for one."""
    refusing = {f.side for f in record.failures if f.stage in FED_STAGES and not f.hit_limit}
    is_guessed = any(each.defaulted for each in record.inputs) and not record.operator
    if record.count or not is_guessed or not refusing == set(launchers) == set(job.builds):
        return None
    budget = Budget(job.settings.max_time_s)
    for other in (with_guess(job, guess) for guess in range(1, len(GUESSES))):
        with scratch_folder() as scratch, contextlib.suppress(SideFailed):
            launcher = next(iter(launchers.values()))
            with briefly_run(workload_of(other).runner(launcher, scratch / "log", Inputs(scratch))):
                return other
        if not budget.allows(record.seconds):
            break
    return None
