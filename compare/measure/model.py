"""Measures one model: prepares, checks outputs, samples until decided, and profiles."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

from compare.analysis.model import diff_nodes, judge_model
from compare.errors import Error
from compare.measure import host, sampling
from compare.measure.bench import Bench
from compare.measure.debugging import debug_pass
from compare.measure.launcher import Launcher
from compare.measure.outputs import check_outputs
from compare.measure.process import SideFailed
from compare.measure.profiling import Profiler
from compare.measure.sampling import Progress
from compare.measure.side import Side, rounded
from compare.models import builtin
from compare.models.graphs import warm_page_cache
from compare.records.jobs import ROLES, Job, Model, Role
from compare.records.samples import Failure, Record, Spread
from compare.stats.verdicts import judge_pairs

PROFILE_LOOKS = (4, 8)
TINY_MS = 0.2  # below this, the cost of the call itself is measured too
# Until a process has been seen, its peak is taken to be at most this much of its files.
PEAK_PER_FILE_BYTE, PEAK_BASE_MIB = 4, 300
MEMORY_HEADROOM = 0.8


def measure_model(
    job: Job,
    launchers: dict[Role, Launcher],
    folder: Path,
    learnt: dict[str, Spread],
    progress: Progress = lambda _: None,
) -> Record:
    """Logs and captures go under `folder`. A side's failure is recorded, not raised."""
    started = time.monotonic()
    record = Record(job.id, job.name, job.source, job.models, host.this_host(), learnt=learnt)
    if len(job.models) < len(ROLES):
        return record
    with tempfile.TemporaryDirectory(prefix="compare-perf-") as scratch:
        bench = make_bench(job, launchers, folder, Path(scratch))
        try:
            _first_pair(bench, record, progress)
            _check_outputs(bench, record)
            sampling.sample(bench, record, started, progress)
        except SideFailed as failed:
            record.failures = [failed.failure, *_other_sides_failure(bench, failed, record)]
        else:
            _time_empty_call(bench, record, launchers, folder)
            _gather_evidence(bench, record, folder / "captures" / job.id, progress)
        record.method, record.inputs = bench.method, bench.inputs
        record.effective = {role: s.effective for role, s in bench.sides.items() if s.effective}
    record.seconds = rounded(time.monotonic() - started)
    return record


def make_bench(job: Job, launchers: dict[Role, Launcher], folder: Path, scratch: Path) -> Bench:
    logs = {role: folder / "logs" / f"{job.id}.{role}.log" for role in ROLES}
    sides = {
        role: Side(role, launchers[role], job.models[role], logs[role], job.settings.timeout_s)
        for role in ROLES
    }
    return Bench(job, sides, scratch)


def _first_pair(bench: Bench, record: Record, progress: Progress) -> None:
    """Also settles the method: `auto` is paired if two copies fit in memory."""
    progress("pair 1")
    method, sizes = bench.job.settings.method, {}
    for side in bench.sides.values():
        try:
            if side.model.path not in sizes:
                sizes[side.model.path] = warm_page_cache(side.model.path) / 2**20
        except OSError as error:
            raise SideFailed(side.role, "load", f"{error.filename}: {error.strerror}") from None
    room_mib = MEMORY_HEADROOM * host.free_memory_mib()
    surely_fits = 2 * (PEAK_PER_FILE_BYTE * max(sizes.values()) + PEAK_BASE_MIB) < room_mib
    if method == "sequential" or (method == "auto" and not surely_fits):
        bench.method = "sequential"
    pair = bench.pair(0, True, "sliced")
    if method == "auto" and not surely_fits:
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
        record.outputs = check_outputs(bench)
    except Error as error:  # `expected` does not fit the model
        record.notes.append(f"outputs were not checked: {error}")


def _other_sides_failure(bench: Bench, failed: SideFailed, record: Record) -> list[Failure]:
    """Whether the other side runs the model tells a regression from a bad model."""
    if record.pairs:
        return []
    try:
        other: Role = "target" if failed.side == "ref" else "ref"
        with bench.running([other], False, "alone") as workers:
            workers[0].infer(2)
    except SideFailed as too:
        return [too.failure]
    return []


def _time_empty_call(
    bench: Bench, record: Record, launchers: dict[Role, Launcher], folder: Path
) -> None:
    if record.pairs[0].ref.metrics["latency"] > TINY_MS:
        return
    job = replace(bench.job, models=dict.fromkeys(ROLES, Model(str(builtin.empty()))))
    empty = make_bench(job, launchers, folder, Path(tempfile.mkdtemp(dir=bench.scratch)))
    try:
        with empty.running(["ref"], False, "alone") as (worker,):
            worker.add_turn(worker.infer(1000), skip_first=True)
    except SideFailed:  # only a caveat depends on it
        return
    record.empty_call_ms = rounded(worker.turns[0].median_ms)


def _gather_evidence(bench: Bench, record: Record, captures: Path, progress: Progress) -> None:
    _profile(bench, record, captures, progress)
    if bench.job.settings.debug and judge_model(record, bench.job.rule).verdict == "regressed":
        for kind in bench.job.settings.debug:
            progress(kind)
            debug_pass(bench, record, kind, captures)


def _profile(bench: Bench, record: Record, captures: Path, progress: Progress) -> None:
    rule, wanted = bench.job.rule, bench.job.settings.nodes
    metrics = judge_pairs(record.pairs, rule, record.learnt, ("latency", "throughput"))
    changed = any(
        result.verdict in ("regressed", "improved") or result.suspect
        for name, result in metrics.items()
        if name == rule.main or name in rule.gates
    )
    if wanted == "none" or (wanted == "auto" and not changed):
        return
    profiler = Profiler(bench, captures, metrics["latency"].ref)
    try:
        for look in PROFILE_LOOKS:
            while profiler.pairs < look:
                progress(f"nodes {profiler.pairs + 1}")
                profiler.add_pair()
            record.nodes = profiler.nodes
            diff = diff_nodes(record, metrics, rule)
            assert diff
            proven = sum(g.added_us for g in diff.groups if g.verdict in ("regressed", "improved"))
            if not changed or abs(proven) >= abs(sum(g.added_us for g in diff.groups)) / 2:
                return
    except (SideFailed, Error) as error:  # the timing stands without it
        record.notes.append(f"profiling failed, so the node diff is missing or partial: {error}")
