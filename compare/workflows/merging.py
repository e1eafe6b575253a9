"""Makes one run of several shards."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from compare import redaction
from compare.analysis.model import judge_model
from compare.config.rule import amend_rule
from compare.errors import Error, Exit
from compare.identity import is_same_model, run_changes
from compare.records.jobs import ROLES
from compare.records.options import Options
from compare.records.samples import Record, Run
from compare.store.folder import RunFolder, outputs_file
from compare.store.ownership import layout_of

log = redaction.logger(__name__)


def merge(paths: Sequence[Path], output: Path | None, options: Options) -> RunFolder:
    """Copy the runs into a new folder, which remembers the rule that it is to be judged by."""
    folders = [RunFolder(path) for path in {path.resolve(): path for path in paths}.values()]
    # Sort by age, so that the result does not depend on the order of the arguments.
    parts = sorted(((f, f.read_run()) for f in folders), key=_age, reverse=True)
    folders, runs = [folder for folder, _ in parts], [run for _, run in parts]
    for folder, run in zip(folders, runs, strict=True):
        changed = run_changes(runs[0], run, is_same_host=False)
        if run.shards != runs[0].shards:
            changed.append(f"shards {runs[0].shards} -> {run.shards}")
        elif run.shards > 1 and run.suite != runs[0].suite:
            changed.append("they are shards of different lists of models")
        if changed:
            raise Error(
                f"{folder.path}: is not a part of the same run as {folders[0].path}: "
                f"{'; '.join(changed)}. Report them apart"
            )
    whole = _whole(runs)
    whole = replace(whole, rule=amend_rule(whole.rule, options))
    versions = defaultdict(list)
    for folder, run in parts:
        for record in folder.read_records(run):
            versions[record.id].append(_Version(record.measured_at or run.started, record, folder))
    with RunFolder.claimed(output, layout_of(len(whole.builds))) as merged:
        merged.write_run(whole)
        for each in versions.values():
            _copy(_chosen(each, whole), merged)
    return merged


class _Version(NamedTuple):
    """One run's samples of a model."""

    at: str
    record: Record
    folder: RunFolder


def _age(part: tuple[RunFolder, Run]) -> tuple[str, str]:
    folder, run = part
    return run.started, str(folder.path.resolve())


def _chosen(versions: list[_Version], run: Run) -> _Version:
    """Choose the latest samples, except that a retry never erases a failed check."""
    attempts = [each for each in versions if not each.record.skipped] or versions
    chosen = latest = max(attempts, key=lambda each: each.at)
    if len(versions) == 1:
        return chosen
    if "target" in run.builds:
        regressed = (
            each
            for each in attempts
            if is_same_model(each.record.models, latest.record.models)
            and judge_model(each.record, replace(run.rule, accepted=())).exit_code == Exit.REGRESSED
        )
        chosen = max(regressed, key=lambda each: each.at, default=latest)
    why = "the latest" if chosen is latest else "in which it regressed or failed"
    log.info("%s is in several runs; taking %s, %s", chosen.record.name, chosen.folder.path, why)
    return chosen


def _copy(version: _Version, merged: RunFolder) -> None:
    merged.write_record(version.record, durable=False)
    for name in (version.record.id, *(f"{version.record.id}.{role}" for role in ROLES)):
        if (file := version.folder.path / outputs_file(name)).is_file():
            merged.write(outputs_file(name), file.read_bytes())


def _whole(runs: list[Run]) -> Run:
    ids = list(dict.fromkeys(each for run in runs for each in run.model_ids))
    held = tuple(sorted({shard for run in runs for shard in run.shards_held}))
    # A shard's rule already covers the whole suite, but the rules of separate lists do not.
    models = max(run.rule.models for run in runs)
    models = max(models, len(ids)) if len(runs) > 1 and runs[0].shards == 1 else models
    # later releases have more default gates
    newest = max((run.rule for run in runs), key=lambda rule: len(rule.gates))
    return replace(
        runs[0],
        started=min(run.started for run in runs),
        rule=newest.for_suite(models),
        builds={
            role: max((run.builds[role] for run in runs), key=lambda b: bool(b.error))
            for role in runs[0].builds
        },
        model_ids=ids,
        shards_held=held,
        stopped=next((run.stopped for run in runs if run.stopped), None),
        is_merged=True,
        unmatched_filters=tuple(sorted({term for run in runs for term in run.unmatched_filters})),
    )
