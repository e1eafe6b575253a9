"""Makes one run of several shards."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from compare.analysis.compatibility import changes
from compare.config.rule import amend_rule
from compare.errors import Error
from compare.records.samples import Run
from compare.store.folder import RunFolder

log = logging.getLogger(__name__)


def merge(paths: Sequence[Path], output: Path | None, **rule_changes: Any) -> RunFolder:
    """Copy the runs into a new folder, which remembers the rule that it is to be judged by."""
    folders = [RunFolder(path) for path in {path.resolve(): path for path in paths}.values()]
    runs = [folder.read_run() for folder in folders]
    for folder, run in zip(folders, runs, strict=True):
        changed = changes(runs[0], run, is_same_host=False)
        if run.shards != runs[0].shards:
            changed.append(f"shards {runs[0].shards} -> {run.shards}")
        if changed:
            raise Error(
                f"{folder.path}: is not a part of the same run as {folders[0].path}: "
                f"{'; '.join(changed)}. Report them apart"
            )
    whole = _whole(runs)
    whole = replace(whole, rule=amend_rule(whole.rule, **rule_changes))
    with RunFolder.claimed(output) as merged:
        for folder, run in zip(folders, runs, strict=True):
            for record in folder.read_records(run):
                if merged.has_record(record.id):
                    log.info("%s is in several runs; taking %s", record.name, folder.path)
                merged.write_record(record, durable=False)
        merged.write_run(whole)
    return merged


def _whole(runs: list[Run]) -> Run:
    ids = list(dict.fromkeys(each for run in runs for each in run.model_ids))
    held = tuple(sorted({shard for run in runs for shard in run.shards_held}))
    # A shard was judged as a part of the whole already; runs of separate lists were not.
    models = max(run.rule.models for run in runs)
    models = max(models, len(ids)) if len(runs) > 1 and runs[0].shards == 1 else models
    newest = max((run.rule for run in runs), key=lambda rule: len(rule.gates))  # defaults grow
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
        is_merged=len(runs) > 1 or runs[0].is_merged,
    )
