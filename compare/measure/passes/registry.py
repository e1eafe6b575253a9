"""The passes after the timing, for the models that call for them: node times, logs and traces."""

import statistics
from pathlib import Path

from compare.analysis.model import judge_model
from compare.errors import Error
from compare.hosts.process import SideFailed
from compare.measure.passes.debug import debug_pass
from compare.measure.passes.profile import Profiler
from compare.measure.sampling import Progress
from compare.measure.schedule.pairs import Bench
from compare.records.jobs import Role
from compare.records.metrics import SPEED
from compare.records.results import ModelResult, NodeDiff
from compare.records.samples import Record

PROFILE_LOOKS = (4, 8)


def gather_evidence(bench: Bench, record: Record, captures: Path, progress: Progress) -> None:
    settings = bench.job.settings
    result = judge_model(record, bench.job.rule) if len(record.models) == 2 else None
    changed = bool(result and _has_speed_changed(result, bench.job.rule.gates))
    # Against a stored side, a profile is of use only if that has one too.
    can_diff = record.method != "stored" or bool(record.nodes)
    can_diff &= all(side.tool.has_profile for side in bench.tools.values())
    if can_diff and (
        settings.nodes == "all" or (settings.nodes == "auto" and (changed or not result))
    ):
        _profile(bench, record, Profiler(bench, captures), changed, progress)
    for kind in settings.debug:
        if (
            kind == "trace"
            or not result
            or result.verdict == "regressed"
            or settings.nodes == "all"
        ):
            progress(kind)
            debug_pass(bench, record, kind, captures)


def _has_speed_changed(result: ModelResult, gates: tuple[str, ...]) -> bool:
    return any(
        metric.verdict in ("regressed", "improved") or metric.suspect
        for name, metric in result.metrics.items()
        if name in SPEED and (name in gates or name in result.because)
    )


def _profile(
    bench: Bench, record: Record, profiler: Profiler, changed: bool, progress: Progress
) -> None:
    latency_ms = _unprofiled_ms(bench, record)
    try:
        for look in PROFILE_LOOKS:
            while profiler.pairs < look:
                progress(f"nodes {profiler.pairs + 1}")
                profiler.add_pair(latency_ms)
            record.nodes |= profiler.nodes
            if not changed or _is_mostly_proven(judge_model(record, bench.job.rule).nodes):
                return
    except (SideFailed, Error) as error:  # the timing stands without it
        record.notes.append(f"profiling failed, so the node diff is missing or partial: {error}")


def _unprofiled_ms(bench: Bench, record: Record) -> dict[Role, float]:
    if len(record.models) == 2 and (
        latency := judge_model(record, bench.job.rule).metrics.get("latency")
    ):
        return {"ref": latency.ref, "target": latency.target}
    return {
        role: statistics.median(each.metrics["latency"] for each in readings)
        for role, readings in record.readings.items()
        if all("latency" in each.metrics for each in readings)
    }


def _is_mostly_proven(diff: NodeDiff | None) -> bool:
    groups = diff.groups if diff else []
    proven = sum(group.added_us for group in groups if group.verdict in ("regressed", "improved"))
    return abs(proven) >= abs(sum(group.added_us for group in groups)) / 2
