"""Measures one model: samples until the rule has decided, and gathers the other evidence."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from compare.errors import Error
from compare.hosts import info
from compare.hosts.cleanup import scratch_folder
from compare.hosts.process import SideFailed
from compare.measure.blame import failures_after
from compare.measure.budget import Budget
from compare.measure.passes.context import Context, OnProgress
from compare.measure.passes.registry import run_evidence_passes, run_gated_passes
from compare.measure.runners.launchers import Launchers
from compare.measure.runners.runner import Runner
from compare.measure.sampling import Sampler
from compare.measure.schedule.method import choose_method, make_schedule
from compare.measure.workloads.base import Workload, workload_of
from compare.models.checking import require_file
from compare.models.digests import changed_files
from compare.models.graphs import size_of, warm_page_cache
from compare.records.jobs import Job
from compare.records.metrics import METRICS_VERSION
from compare.records.samples import FILES_CHANGED, Failure, Record, rounded


def measure_model(
    job: Job,
    launchers: Launchers,
    folder: Path,
    reads_builds: bool,
    on_progress: OnProgress,
    stored: Record | None,
) -> Record:
    """Measure a model, with its logs and captures under `folder`. A side's failure is recorded.

    `stored` holds the samples of any side that has no launcher. With `reads_builds`, this model
    also reads the metrics that belong to the builds.
    """
    record = _starting_record(job, stored)
    if len(job.models) < len(job.builds) or any(each.side == "both" for each in record.failures):
        return record
    budget, workload = Budget(job.settings.max_time_s), workload_of(job)
    with scratch_folder() as scratch:
        runners = workload.runners(launchers, folder / "logs", scratch)
        try:
            _choose_method(job, runners, record)
            outputs = workload.output_check(job, runners, budget)
            turns = workload.turns(job, runners, budget)
            schedule = make_schedule(runners, turns, record.method, budget, outputs.collector)
            context = Context(
                job, workload, launchers, schedule, outputs, record, folder, on_progress
            )
            sampler = Sampler(job, reads_builds)

            sampler.take_sample(schedule, record, on_progress)
            record.method = schedule.method
            record.notes += schedule.notes
            # These come after the first sample, so that later samples cannot use up their time.
            run_gated_passes(context)
            while sampler.take_sample(schedule, record, on_progress):
                pass
            run_evidence_passes(context)
        except SideFailed as failed:
            record.failures += failures_after(failed, workload, runners, len(record.pairs), budget)
        _conclude(record, workload, runners, budget.spent_s)
    return record


def new_record(job: Job) -> Record:
    record = Record(job.id, job.name, job.source, job.models, info.this_host())
    return replace(record, notes=[*job.notes], path_name=job.path_name)


def failed_record(job: Job, message: str, stage: str = "run") -> Record:
    """Return the record of a model that could not be given to either build."""
    return replace(new_record(job), failures=[Failure("both", stage, message)])


def _starting_record(job: Job, stored: Record | None) -> Record:
    record = new_record(job)
    if stored is None or len(job.models) < len(job.builds):
        return record
    own = {
        key: getattr(record, key) for key in ("id", "name", "path_name", "source", "models", "host")
    }
    return replace(copy.deepcopy(stored), **own, notes=[*stored.notes, *job.notes])


def _choose_method(job: Job, runners: Sequence[Runner], record: Record) -> None:
    file_mib = _warm_page_cache(runners)
    if record.method != "stored":
        record.method, note = choose_method(job, runners, file_mib)
        record.notes += [note] if note else []


def _warm_page_cache(runners: Sequence[Runner]) -> float:
    """Read each side's files once, and return the MiB of the larger side's files."""
    sizes: dict[str, float] = {}
    for runner in runners:
        path = runner.side.model.path
        try:
            require_file(Path(path))
            if path not in sizes:
                warm_page_cache(path)
                sizes[path] = size_of(path) / 2**20
        except Error as error:
            raise SideFailed(runner.role, "load", str(error)) from None
        except OSError as error:
            raise SideFailed(runner.role, "load", f"{error.filename}: {error.strerror}") from None
    return max(sizes.values(), default=0.0)


def _conclude(
    record: Record, workload: Workload, runners: Sequence[Runner], seconds: float
) -> None:
    """Add what the runners found out, and fail a model whose files or inputs were not the same."""
    if runners:
        inputs = runners[0].side.inputs.described
        stored, now = ([each.shape for each in side] for side in (record.inputs, inputs))
        if stored and now and stored != now:
            message = f"the stored side ran on inputs of {stored}, and this on {now}"
            record.failures = [Failure("both", "stored", f"{message}; measure it again")]
        record.inputs = inputs or record.inputs
        workload.annotate(record, runners)
    record.notes += dict.fromkeys(note for runner in runners for note in runner.notes)
    record.effective |= {each.role: each.effective for each in runners if each.effective}
    if changed := changed_files(workload.job.models[runner.role] for runner in runners):
        message = f"{changed[0]} was changed or deleted during the run; add --resume"
        record.failures = [Failure("both", FILES_CHANGED, message)]
    record.seconds, record.metrics_version = rounded(seconds), METRICS_VERSION
