"""A side that was measured earlier, by `measure`, and is given as its folder."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from os.path import isfile
from pathlib import Path
from typing import Any, get_args

from compare.config.builds import BuildSource
from compare.config.choice import shard_of
from compare.config.model_lists import is_address
from compare.config.secrets import concealed
from compare.errors import Error
from compare.identity import changed_keys, of_workload
from compare.measure.model import failed_record
from compare.models.digests import changed_since
from compare.records.jobs import ROLES, Job, Model, Role
from compare.records.metrics import Mode
from compare.records.samples import Record, Run, StartedBuild
from compare.store.folder import RunFolder, outputs_file
from compare.store.migration import outdated_metrics

# The fields of a Record with a value for each side. A build that is measured alone is the ref.
BY_ROLE = [each.name for each in fields(Record) if get_args(each.type)[:1] == (Role,)]


@dataclass(frozen=True)
class Stored:
    build: StartedBuild
    records: dict[str, Record]
    run: Run
    is_unfinished: bool

    @property
    def models(self) -> dict[str, Model]:
        """The stored models by id. A downloaded model gets its address back as its path."""
        return {
            key: replace(model, path=record.source) if is_address(record.source) else model
            for key, record in self.records.items()
            for model in record.models.values()
        }

    def owes(self, model_id: str) -> bool:
        """Whether a model belongs to the stored suite but was not measured."""
        is_elsewhere = shard_of(model_id, self.run.shards) not in self.run.shards_held
        return model_id not in self.records and (model_id in self.run.model_ids or is_elsewhere)

    def under_ids(self, ids: Mapping[str, str]) -> "Stored":
        return replace(self, records={ids.get(key, key): r for key, r in self.records.items()})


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
    records = list(folder.read_records(run))
    measured = [record for record in records if record.count or record.failures]
    outdated = tuple({n: None for each in measured for n in outdated_metrics(each.metrics_version)})
    build = replace(run.builds["ref"], stored_on=run.host, stored_at=run.started, outdated=outdated)
    sides = {record.id: _as_side(record, role, folder) for record in measured}
    is_unfinished = len(records) < len(run.model_ids) and not build.error
    return Stored(build, sides, run, is_unfinished)


def stored_record(sides: Mapping[Role, Stored], job: Job) -> Record | None:
    """Return what the stored sides hold of one model, or a failure if it cannot be used."""
    for role, side in sides.items():
        if role in job.models and job.id not in side.records:
            message = f"the stored {role} has no samples of it; finish that measurement"
            return failed_record(job, message, "stored")
        if role in job.models and side.records[job.id].is_outdated_side:
            message = f"an older release gave the stored {role} other work; measure it again"
            return failed_record(job, message, "stored")
    if why := _why_not_comparable(sides, job):
        return failed_record(job, why, "stored")
    records = [side.records[job.id] for side in sides.values() if job.id in side.records]
    if len(records) < 2:
        return records[0] if records else None
    ref, target = records
    return replace(
        target,
        **{key: getattr(ref, key) | getattr(target, key) for key in BY_ROLE},
        counts={n: ref.counts.get(n, {}) | sides for n, sides in target.counts.items()},
        failures=ref.failures + target.failures,
        failed_passes=ref.failed_passes + target.failed_passes,
    )


def _why_not_comparable(sides: Mapping[Role, Stored], job: Job) -> str | None:
    """Say why a stored side's readings are not of the work that the other side does."""
    if not sides or len(job.models) < len(ROLES):
        return None
    records = {role: side.records[job.id] for role, side in sides.items()}
    ref, target = (records[r].models[r] if r in records else job.models[r] for r in ROLES)
    if not all(job.models[role].digests for role in ROLES if role not in sides):
        return None  # the live side was not checked, and is skipped or fails when it is loaded
    if changed := changed_keys(of_workload(ref), of_workload(target)):
        names = " and ".join(f"`{key}`" for key in changed)
        return f"the stored side ran other requests ({names}); measure it again with these"
    shapes = {repr([each.shape for each in r.inputs]) for r in records.values() if r.inputs}
    if len(shapes) > 1:
        return "the stored sides ran on inputs of different shapes; measure them again"
    # Different paths mean two models that the user is comparing on purpose.
    is_one_file = concealed(ref).path == concealed(target).path or all(
        is_address(record.source) and record.source == job.source for record in records.values()
    )
    hashes = {model.digests.get("path") for model in (ref, target)} - {None}
    if is_one_file and len(hashes) > 1 and len(sides) == 1:
        return "its file has changed since the stored side ran it; measure that side again"
    used = {path: d for r in records.values() for path, d in r.used_files.items() if isfile(path)}
    if is_one_file and len(sides) == 1 and (changed := changed_since(used)):
        return f"{changed[0]} has changed since the stored side used it; measure that side again"
    return None


def _as_side(record: Record, role: Role, folder: RunFolder) -> Record:
    file = str(folder.path.absolute() / outputs_file(record.id))
    outdated = outdated_metrics(record.metrics_version)
    readings = [
        replace(each, metrics={k: v for k, v in each.metrics.items() if k not in outdated})
        for each in record.readings_of("ref")
    ]
    saved = {r: replace(each, file=file) for r, each in record.saved_outputs.items()}
    record = replace(record, readings={"ref": readings}, saved_outputs=saved)
    return replace(
        record,
        **{key: _moved(getattr(record, key), role) for key in BY_ROLE},
        counts={name: _moved(sides, role) for name, sides in record.counts.items()},
        method="stored",
        notes=[],
        failures=[f if f.side == "both" else replace(f, side=role) for f in record.failures],
    )


def _moved(by_role: dict[Role, Any], role: Role) -> Any:
    return {role: by_role["ref"]} if by_role else {}
