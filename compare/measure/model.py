"""Measures one model: settles its method, samples until decided, and runs the passes."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from compare.errors import Error
from compare.hosts import info
from compare.hosts.cleanup import scratch_folder
from compare.hosts.process import SideFailed
from compare.measure import sampling
from compare.measure.blame import failures_after
from compare.measure.budget import Budget
from compare.measure.passes.context import Context, OnProgress
from compare.measure.passes.registry import GATED_PASSES, PASSES, run_passes
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.launchers import Launchers, runners_for
from compare.measure.runners.runner import Runner
from compare.measure.schedule.loading import SharedLoads
from compare.measure.schedule.method import choose_method
from compare.measure.schedule.pairs import Schedule
from compare.models.checking import require_file
from compare.models.decoders.layout import looks_like_a_decoder
from compare.models.digests import changed_files
from compare.models.graphs import size_of, warm_page_cache
from compare.records.jobs import Job
from compare.records.metrics import METRICS_VERSION
from compare.records.samples import FILES_CHANGED, Failure, Pair, Reading, Record, Spread, rounded

MOST_DEATHS = 2  # of a run, a worker or a device, before the model under way is given up
LONE_PROCESSES = 6  # for a build with nothing to take turns with
DECODER_HINT = "this is a decoder, timed on one fixed call; --generate 128,32 times its generation"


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
    budget = Budget(job.settings.max_time_s)
    record = replace(new_record(job), learnt=learnt)
    if len(job.models) < len(job.builds):
        return record
    if stored:
        record = replace(copy.deepcopy(stored), models=job.models, host=record.host)
        record.id, record.name, record.source = job.id, job.name, job.source
        record.notes += job.notes
    if any(failure.side == "both" for failure in record.failures):
        return record
    with scratch_folder() as scratch:
        runners = runners_for(job, launchers, folder / "logs", Inputs(scratch))
        try:
            schedule = _schedule(job, runners, record, budget)
            _sample_and_run_passes([Context(job, launchers, schedule, record, folder, on_progress)])
        except SideFailed as failed:
            record.failures += failures_after(failed, job, runners, len(record.pairs), budget)
        _conclude(record, job, runners, budget.spent_s)
    return record


def measure_rows(
    jobs: Sequence[Job],
    launchers: Launchers,
    folder: Path,
    learnt: dict[str, Spread],
    on_progress: OnProgress,
) -> list[Record]:
    """Measure a decoder's rows on the same loads. Empty if they have to be measured one by one."""
    budget, loads, rows = Budget(), SharedLoads(), []
    with scratch_folder() as scratch, contextlib.suppress(SideFailed):
        for job in jobs:
            record = replace(new_record(job), learnt=learnt)
            runners = runners_for(job, launchers, folder / "logs", Inputs(scratch))
            schedule = _schedule(job, runners, record, budget)
            if not schedule.is_paired:
                return []
            schedule.loads = loads
            rows.append(Context(job, launchers, schedule, record, folder, on_progress))
        _sample_and_run_passes(rows)
        for row in rows:
            _conclude(row.record, row.job, row.runners, budget.spent_s / len(rows))
        return [row.record for row in rows]
    return []


def new_record(job: Job) -> Record:
    return Record(job.id, job.name, job.source, job.models, info.this_host(), notes=[*job.notes])


def failed_record(job: Job, message: str, stage: str = "run") -> Record:
    """The record of a model that could not be put to either build."""
    return replace(new_record(job), failures=[Failure("both", stage, message)])


def _schedule(job: Job, runners: Sequence[Runner], record: Record, budget: Budget) -> Schedule:
    """Settle the method."""
    file_mib = _warm_page_cache(runners)
    if record.method != "stored":
        record.method, note = choose_method(job.settings, runners, file_mib)
        record.notes += [note] if note else []
    return Schedule(job, runners, record.method, budget)


def _sample_and_run_passes(rows: Sequence[Context]) -> None:
    """The gated passes follow the first sample, so that later ones cannot use up their time."""
    samples = [_sample_pairs(row) if len(row.runners) == 2 else _sample_alone(row) for row in rows]
    _sample_each(rows, samples)
    for row in rows:
        if not row.record.failures:  # a stored side's
            run_passes(GATED_PASSES, row)
    while rows[0].schedule.has_time_for_a_pair() and _sample_each(rows, samples):
        pass
    for row in rows:
        if not row.record.failures:
            run_passes(PASSES, row)


def _sample_each(rows: Sequence[Context], samples: Sequence[Iterator[object]]) -> bool:
    """Take one more sample of each row that wants it. Returns whether any did."""
    try:
        taken = [next(each, None) for each in samples]
    finally:
        if loads := rows[0].schedule.loads:
            loads.close()
    return any(taken)


def _conclude(record: Record, job: Job, runners: Sequence[Runner], seconds: float) -> None:
    if runners:
        _note_inputs(runners[0].side.inputs, record)
    record.notes += dict.fromkeys(note for runner in runners for note in runner.notes)
    record.size_name = next((r.stream.size_name for r in runners if r.stream), "")
    record.effective |= {each.role: each.effective for each in runners if each.effective}
    if changed := changed_files(job.models[runner.role] for runner in runners):
        message = f"{changed[0]} was changed or deleted during the run; add --resume"
        record.failures = [Failure("both", FILES_CHANGED, message)]
    record.seconds, record.metrics_version = rounded(seconds), METRICS_VERSION


def _warm_page_cache(runners: Sequence[Runner]) -> float:
    """Read each side's files once, and return the MiB of the larger side's."""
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


def _sample_pairs(context: Context) -> Iterator[Pair]:
    """Add to the record's pairs, so that they are kept if a side fails."""
    pairs = context.record.pairs
    for work, precision in sampling.pairs_to_take(pairs, context.job, context.record.learnt):
        context.on_progress(f"pair {len(pairs) + 1}")
        pairs.append(context.schedule.pair(len(pairs), work, precision))
        yield pairs[-1]


def _sample_alone(context: Context) -> Iterator[Reading]:
    """Add to the readings of the only live side. Two stored sides need none."""
    job = context.job
    count = 1 if job.rule.is_about_answers else min(LONE_PROCESSES, job.settings.max_pairs)
    for runner in context.runners:
        readings = context.record.readings[runner.role] = []
        for index in range(count):
            context.on_progress(f"process {index + 1}")
            readings.append(context.schedule.reading(index, sampling.first_work(job.rule)))
            yield readings[-1]


def _note_inputs(inputs: Inputs, record: Record) -> None:
    stored, now = ([each.shape for each in side] for side in (record.inputs, inputs.described))
    is_reshaped = stored and now and stored != now
    is_defaulted = any(each.defaulted for each in inputs.described)
    is_old = record.metrics_version < METRICS_VERSION
    if inputs.since > record.metrics_version or (is_old and is_reshaped and is_defaulted):
        message = "an older release gave the stored side other inputs; measure it again"
        record.failures = [Failure("both", "stored", message)]
    elif is_reshaped:
        message = f"the stored side ran on inputs of {stored}, and this on {now}; measure it again"
        record.failures = [Failure("both", "stored", message)]
    record.inputs = inputs.described or record.inputs
    if looks_like_a_decoder([each.name for each in record.inputs]):
        record.notes.append(DECODER_HINT)
