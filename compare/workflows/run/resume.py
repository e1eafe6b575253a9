"""Continues the run in a folder, provided that it is still the same run."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from compare.errors import Error
from compare.identity import is_same_model, run_changes
from compare.models.digests import changed_since
from compare.records.jobs import Job
from compare.records.samples import Run
from compare.store.folder import RunFolder
from compare.workflows.run.request import RunRequest


class NotResumable(Error):
    """The folder's run measured other builds, or measured in another way."""


class Earlier(NamedTuple):
    """Ids of the models that the folder has samples of."""

    done: set[str]  # `--skip` says not to try these again
    stale: set[str]  # their files or settings have changed since


def earlier_results(request: RunRequest, jobs: Sequence[Job]) -> Earlier:
    found, options = Earlier(set(), set()), request.options
    if not (options.resume and options.output_dir and RunFolder(options.output_dir).holds_a_run):
        return found
    folder, by_id = RunFolder(options.output_dir), {job.id: job for job in jobs}
    for record in folder.read_records(folder.read_run(), skip_damaged=True):
        is_skipped = options.skip in (
            None,
            "attempted",
            "failed" if record.failures else "successful",
        )
        if record.id in by_id and (
            not is_same_model(record.models, by_id[record.id].models)
            or changed_since(record.used_files)
        ):
            found.stale.add(record.id)
        elif is_skipped and not (record.was_disrupted or record.is_same_on_both_sides):
            found.done.add(record.id)
    return found


def continued(folder: RunFolder, now: Run) -> Run:
    """Return `now`, extended with the stored models that it no longer lists."""
    if not folder.holds_a_run:
        return now
    before = folder.read_run()
    changed = run_changes(before, now, is_same_host=True)
    if (before.shards, before.shards_held) != (now.shards, now.shards_held):
        changed.append("--shard")
    if changed:
        raise NotResumable(
            f"{folder.path}: cannot be resumed, since these changed: {'; '.join(changed)}. "
            "Change them back, or choose another folder with -o"
        )
    ids = list(dict.fromkeys([*filter(folder.has_record, before.model_ids), *now.model_ids]))
    # A build that fails to start keeps its stored identity, for checking the next attempt.
    builds = {
        role: replace(before.builds[role], error=build.error) if build.error else build
        for role, build in now.builds.items()
    }
    rule = now.rule.for_suite(max(before.rule.models, now.rule.models))
    return replace(now, started=before.started, builds=builds, rule=rule, model_ids=ids)
