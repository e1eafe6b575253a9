"""Measures one model: settles its method, samples until decided, and runs the passes."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from compare.errors import Error
from compare.hosts import info
from compare.hosts.cleanup import scratch_folder
from compare.hosts.process import SideFailed
from compare.measure import sampling
from compare.measure.blame import failures_after
from compare.measure.passes.context import Context, OnProgress
from compare.measure.passes.registry import run_passes
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.launchers import Launchers, runners_for
from compare.measure.runners.runner import Runner
from compare.measure.schedule.method import choose_method
from compare.measure.schedule.pairs import Schedule
from compare.models.checking import require_file
from compare.models.digests import changed_files
from compare.models.graphs import warm_page_cache
from compare.records.jobs import Job
from compare.records.samples import FILES_CHANGED, Failure, Record, Spread, rounded

MOST_DEATHS = 2  # of a run, a worker or a device, before the model under way is given up
LONE_PROCESSES = 6  # for a build with nothing to take turns with


def measure_model(
    job: Job,
    launchers: Launchers,
    folder: Path,
    learnt: dict[str, Spread],
    on_progress: OnProgress,
    stored: Record | None,
) -> Record:
    """Measure a model, with logs and captures under `folder`. A side's failure is recorded.

    With one launcher the build is measured alone, into a copy of `stored` if there is one.
    """
    started, limit_s = time.monotonic(), job.settings.max_time_s

    def has_time() -> bool:
        return not limit_s or time.monotonic() - started <= limit_s

    record = Record(job.id, job.name, job.source, job.models, info.this_host(), learnt=learnt)
    if len(job.models) < len(job.builds):
        return record
    if stored:
        record = replace(copy.deepcopy(stored), models=job.models, host=record.host)
        record.id, record.name, record.source = job.id, job.name, job.source
    if any(failure.side == "both" for failure in record.failures):
        return record
    with scratch_folder() as scratch:
        inputs = Inputs(scratch)
        runners = runners_for(job, launchers, folder / "logs", inputs)
        try:
            schedule = _sample(job, runners, record, has_time, on_progress)
        except SideFailed as failed:
            record.failures += failures_after(failed, job, runners, len(record.pairs), has_time)
        if not record.failures:
            run_passes(Context(job, launchers, schedule, record, folder, on_progress))
        _note_inputs(inputs, record)
        record.effective |= {each.role: each.effective for each in runners if each.effective}
    if changed := changed_files(job.models[role] for role in launchers):
        message = f"{changed[0]} was changed or deleted during the run; add --resume"
        record.failures = [Failure("both", FILES_CHANGED, message)]
    record.seconds = rounded(time.monotonic() - started)
    return record


def failed_record(job: Job, message: str, stage: str = "run") -> Record:
    """The record of a model that could not be put to either build."""
    failures = [Failure("both", stage, message)]
    return Record(job.id, job.name, job.source, job.models, info.this_host(), failures=failures)


def _sample(
    job: Job,
    runners: Sequence[Runner],
    record: Record,
    has_time: Callable[[], bool],
    on_progress: OnProgress,
) -> Schedule:
    """Settle the method, and add the samples to the record. Two stored sides need none."""
    file_mib = _warm_page_cache(runners)
    if record.method != "stored":
        record.method, note = choose_method(job.settings, runners, file_mib)
        record.notes += [note] if note else []
    schedule = Schedule(job, runners, record.method)
    if runners:
        sample = _sample_pairs if len(runners) == 2 else _sample_alone
        sample(job, schedule, record, has_time, on_progress)
    return schedule


def _warm_page_cache(runners: Sequence[Runner]) -> float:
    """Read each side's files once, and return the MiB of the larger side's."""
    sizes: dict[str, float] = {}
    for runner in runners:
        path = runner.side.model.path
        try:
            require_file(Path(path))
            sizes[path] = sizes.get(path) or warm_page_cache(path) / 2**20
        except Error as error:
            raise SideFailed(runner.role, "load", str(error)) from None
        except OSError as error:
            raise SideFailed(runner.role, "load", f"{error.filename}: {error.strerror}") from None
    return max(sizes.values(), default=0.0)


def _sample_pairs(
    job: Job,
    schedule: Schedule,
    record: Record,
    has_time: Callable[[], bool],
    on_progress: OnProgress,
) -> None:
    """Add to the record's pairs, so that they are kept if a side fails."""
    pairs = record.pairs
    for work, precision in sampling.pairs_to_take(pairs, job, record.learnt):
        if pairs and not has_time():
            return
        on_progress(f"pair {len(pairs) + 1}")
        pairs.append(schedule.pair(len(pairs), work, precision))


def _sample_alone(
    job: Job,
    schedule: Schedule,
    record: Record,
    has_time: Callable[[], bool],
    on_progress: OnProgress,
) -> None:
    readings = record.readings[schedule.runners[0].role] = []
    for index in range(min(LONE_PROCESSES, job.settings.max_pairs)):
        if readings and not has_time():
            return
        on_progress(f"process {index + 1}")
        readings.append(schedule.reading(index, sampling.first_work(job.rule)))


def _note_inputs(inputs: Inputs, record: Record) -> None:
    stored, now = ([each.shape for each in side] for side in (record.inputs, inputs.described))
    if stored and now and stored != now:
        record.notes.append(f"the stored side ran on inputs of {stored}, and this on {now}")
    record.inputs = inputs.described or record.inputs
