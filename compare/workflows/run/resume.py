"""Goes on with the run in a folder, provided that it is still the same run."""

from dataclasses import replace

from compare.analysis.compatibility import changes
from compare.errors import Error
from compare.records.samples import Run
from compare.store.folder import RunFolder, without_secrets
from compare.workflows.run.request import RunRequest


def done_before(request: RunRequest) -> set[str]:
    """The ids of the models that `--skip` says not to try again."""
    if not (request.resume and request.output and RunFolder(request.output).holds_a_run):
        return set()
    folder = RunFolder(request.output)
    return {
        record.id
        for record in folder.read_records(folder.read_run(), skip_damaged=True)
        if request.skip in ("attempted", "failed" if record.failures else "successful")
        and not record.lost_its_device  # which is no fault of the model's
    }


def continued(folder: RunFolder, now: Run) -> Run:
    """`now`, with what the folder holds of the models that it no longer lists."""
    if not folder.holds_a_run:
        return now
    before = folder.read_run()
    changed = changes(before, without_secrets(now), is_same_host=True)
    if (before.shards, before.shards_held) != (now.shards, now.shards_held):
        changed.append("--shard")
    if changed:
        raise Error(
            f"{folder.path}: cannot be resumed, since these changed: {'; '.join(changed)}. "
            "Change them back, or choose another folder with -o"
        )
    ids = list(dict.fromkeys([*filter(folder.has_record, before.model_ids), *now.model_ids]))
    # A build that does not start now keeps its identity, for the next attempt to be checked by.
    builds = {
        role: replace(before.builds[role], error=build.error) if build.error else build
        for role, build in now.builds.items()
    }
    rule = now.rule.for_suite(max(before.rule.models, now.rule.models))
    return replace(now, started=before.started, builds=builds, rule=rule, model_ids=ids)
