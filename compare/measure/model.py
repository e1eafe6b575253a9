"""Measures one model: prepares, checks outputs, samples until decided, and gathers evidence."""

import copy
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from compare.errors import Error
from compare.hosts import info
from compare.hosts.cleanup import scratch_folder
from compare.hosts.process import SideFailed
from compare.measure import sampling
from compare.measure.passes.outputs import check_outputs
from compare.measure.passes.registry import gather_evidence
from compare.measure.sampling import Progress
from compare.measure.schedule.pairs import Bench, Launchers
from compare.models import builtin
from compare.models.checking import require_file
from compare.models.graphs import warm_page_cache
from compare.records.jobs import Job, Model
from compare.records.samples import Failure, Record, Spread, rounded
from compare.worker.registry import KINDS

MOST_DEATHS = 2  # of a run, a worker or a device, before the model under way is given up
LONE_PROCESSES = 6  # for a build with nothing to take turns with
TINY_MS = 0.2  # below this, the cost of the call itself is measured too
# Until a process has been seen, its peak is taken to be at most this much of its files.
PEAK_PER_FILE_BYTE, PEAK_BASE_MIB = 4, 300
MEMORY_HEADROOM = 0.8


def measure_model(
    job: Job,
    launchers: Launchers,
    folder: Path,
    learnt: dict[str, Spread],
    progress: Progress = lambda _: None,
    stored: Record | None = None,
) -> Record:
    """Logs and captures go under `folder`. A side's failure is recorded, not raised.

    With one launcher the build is measured alone, into a copy of `stored` if there is one.
    """
    started = time.monotonic()
    record = Record(job.id, job.name, job.source, job.models, info.this_host(), learnt=learnt)
    if len(job.models) < len(job.builds):
        return record
    if stored:
        record = replace(copy.deepcopy(stored), models=job.models, host=record.host, name=job.name)
    if not launchers:
        return record
    with scratch_folder() as scratch:
        bench = Bench(job, launchers, folder / "logs", scratch)
        try:
            mib = _warm_page_cache(bench)
            if len(launchers) == 1:
                _sample_alone(bench, record, started, progress)
            else:
                _first_pair(bench, record, mib, progress)
                _check_outputs(bench, record)
                sampling.sample(bench, record, started, progress)
        except SideFailed as failed:
            record.failures += [failed.failure, *_other_sides_failure(bench, failed, record)]
        record.method = "stored" if stored else bench.method
        if not record.failures:
            _time_empty_call(bench, record, launchers, folder)
            gather_evidence(bench, record, folder / "captures" / job.id, progress)
        _note_inputs(bench, record)
        record.effective |= {
            role: found for role in bench.roles if (found := bench.effective(role))
        }
    record.seconds = rounded(time.monotonic() - started)
    return record


def failed_record(job: Job, message: str) -> Record:
    """For a model that could not be put to either build."""
    failures = [Failure("both", "run", message)]
    return Record(job.id, job.name, job.source, job.models, info.this_host(), failures=failures)


def _warm_page_cache(bench: Bench) -> float:
    """Returns the MiB of the larger side's files."""
    sizes: dict[str, float] = {}
    for role in bench.roles:
        path = bench.job.models[role].path
        try:
            require_file(Path(path))
            sizes[path] = sizes.get(path) or warm_page_cache(path) / 2**20
        except Error as error:
            raise SideFailed(role, "load", str(error)) from None
        except OSError as error:
            raise SideFailed(role, "load", f"{error.filename}: {error.strerror}") from None
    return max(sizes.values())


def _sample_alone(bench: Bench, record: Record, started: float, progress: Progress) -> None:
    (role,), settings = bench.roles, bench.job.settings
    readings = record.readings[role] = []
    for index in range(min(LONE_PROCESSES, settings.max_pairs)):
        if index and settings.max_time_s and time.monotonic() - started > settings.max_time_s:
            return
        progress(f"process {index + 1}")
        readings.append(bench.readings(index, True, "alone")[role])


def _first_pair(bench: Bench, record: Record, mib: float, progress: Progress) -> None:
    """Also settles the method: `auto` is paired if two copies fit in memory."""
    progress("pair 1")
    method, room_mib = bench.job.settings.method, MEMORY_HEADROOM * info.free_memory_mib()
    surely_fits = 2 * (PEAK_PER_FILE_BYTE * mib + PEAK_BASE_MIB) < room_mib
    is_in_doubt = method == "auto" and bench.can_pair and not surely_fits
    if method == "sequential" or is_in_doubt:
        bench.method = "sequential"
    pair = bench.pair(0, True, "sliced")
    if is_in_doubt:
        needed_mib = pair.ref.metrics["rss"] + pair.target.metrics["rss"]
        if needed_mib < room_mib:
            bench.method = "paired"
            pair = bench.pair(0, True, "sliced")
        else:
            record.notes.append(
                f"measured one side at a time, which is noisier: both need {needed_mib:,.0f} MiB, "
                f"and {room_mib:,.0f} can be spared"
            )
    record.pairs.append(pair)


def _check_outputs(bench: Bench, record: Record) -> None:
    try:
        record.outputs = check_outputs(bench) if bench.can_pair else None
    except Error as error:  # `expected` does not fit the model
        record.notes.append(f"outputs were not checked: {error}")


def _other_sides_failure(bench: Bench, failed: SideFailed, record: Record) -> list[Failure]:
    """Whether the other side runs the model tells a regression from a bad model."""
    try:
        for role in bench.roles:
            if role != failed.side and not record.pairs:
                bench.run_once(role)
    except SideFailed as too:
        return [too.failure]
    return []


def _note_inputs(bench: Bench, record: Record) -> None:
    shapes = [[each.shape for each in inputs] for inputs in (record.inputs, bench.feed.inputs)]
    if all(shapes) and shapes[0] != shapes[1]:
        record.notes.append(
            f"the stored side ran on inputs of {shapes[0]}, and this on {shapes[1]}"
        )
    record.inputs = bench.feed.inputs


def _time_empty_call(bench: Bench, record: Record, launchers: Launchers, folder: Path) -> None:
    role = bench.roles[0]
    side, kind = bench.sides.get(role), KINDS[launchers[role].build.runtime]
    if not side or (side.inference_s or 0) * 1000 > TINY_MS or ".onnx" not in kind.suffixes:
        return
    job = replace(bench.job, models={role: Model(str(builtin.empty()))})
    scratch = Path(tempfile.mkdtemp(dir=bench.scratch))
    empty = Bench(job, {role: launchers[role]}, folder / "logs", scratch)
    try:
        with empty.running([role], False, "alone") as (worker,):
            worker.add_turn(worker.infer(1000), skip_first=True)
    except SideFailed:  # only a caveat depends on it
        return
    record.empty_call_ms = rounded(worker.turns[0].median_ms)
