"""A side that was measured earlier, by `measure`, and is given as its folder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from compare.config.builds import BuildSource
from compare.errors import Error
from compare.records.jobs import Role
from compare.records.metrics import METRICS, METRICS_VERSION, Mode
from compare.records.samples import Reading, Record, StartedBuild
from compare.store.folder import RunFolder


@dataclass(frozen=True)
class Stored:
    build: StartedBuild
    records: dict[str, Record]


def open_stored(source: BuildSource, role: Role, mode: Mode) -> Stored | None:
    """Read a measurement as one side. None if `source` is not a run's folder."""
    if isinstance(source, Mapping) or not Path(source, "run.json").is_file():
        return None
    folder = RunFolder(Path(source))
    run = folder.read_run()
    if "target" in run.builds:
        raise Error(f"{source}: holds a comparison; store one build with `compare-perf measure`")
    if run.settings.mode != mode:
        raise Error(
            f"{source}: was measured in {run.settings.mode} mode; add --mode {run.settings.mode}"
        )
    measured = [record for record in folder.read_records(run) if record.count or record.failures]
    oldest = min((record.metrics_version for record in measured), default=METRICS_VERSION)
    outdated = tuple(name for name, metric in METRICS.items() if metric.since > oldest)
    build = replace(run.builds["ref"], stored_on=run.host, stored_at=run.started, outdated=outdated)
    return Stored(build, {record.id: _as_side(record, role) for record in measured})


def stored_record(sides: Mapping[Role, Stored], model_id: str) -> Record | None:
    """What the stored sides hold of one model."""
    records = [side.records[model_id] for side in sides.values() if model_id in side.records]
    if len(records) < 2:
        return records[0] if records else None
    ref, target = records
    return replace(
        target,
        effective=ref.effective | target.effective,
        failures=ref.failures + target.failures,
        readings=ref.readings | target.readings,
        nodes=ref.nodes | target.nodes,
    )


def _as_side(record: Record, role: Role) -> Record:
    readings = [_still_valid(each, record.metrics_version) for each in record.readings_of("ref")]
    return replace(
        record,
        method="stored",
        notes=[],
        models=_moved(record.models, role),
        failures=[replace(failure, side=role) for failure in record.failures],
        effective=_moved(record.effective, role),
        readings={role: readings},
        metrics_version=METRICS_VERSION,
        nodes=_moved(record.nodes, role),
    )


def _still_valid(reading: Reading, version: int) -> Reading:
    """The reading, less the metrics that meant something else when it was stored."""
    kept = {
        name: reading.metrics[name]
        for name, metric in METRICS.items()
        if name in reading.metrics and metric.since <= version
    }
    return replace(reading, metrics=kept)


def _moved(by_role: dict[Role, Any], role: Role) -> dict[Role, Any]:
    return {role: by_role["ref"]} if by_role else {}
