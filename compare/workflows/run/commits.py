"""With `--repo`, a run's sides are commits, which are built first."""

from collections.abc import Iterable
from dataclasses import replace

from compare import redaction
from compare.builds.commits import Repository
from compare.workflows.run.request import RunRequest

log = redaction.logger(__name__)


def with_commits_built(request: RunRequest) -> RunRequest:
    """Return the request with each commit's config in place of its revision."""
    if not request.options.repo:
        return request
    repository = Repository(request.options, request.settings.mode)
    commits = {role: repository.commit_of(str(each)) for role, each in request.builds.items()}
    if repository.has_changes() and repository.commit_of("HEAD") in commits.values():
        log.warning("%s has uncommitted changes, which are not built", request.options.repo)
    # Each side has its own config, so that a changed pin shows, and a change cannot loosen a check.
    configs = {
        role: repository.config(commit, role, str(request.builds[role]), is_own=True)
        for role, commit in commits.items()
    }
    return replace(request, builds=dict(configs)).with_options(repo=None, models=())


def unbuilt(request: RunRequest, revisions: Iterable[str]) -> str:
    """Say which commits a dry run would have to build before it could list their models."""
    if not request.options.repo:
        return ""
    repository = Repository(request.options, request.settings.mode)
    commits = {revision: repository.commit_of(revision) for revision in revisions}
    return "".join(
        f"Would build {revision} ({commit[:10]}).\n"
        for revision, commit in commits.items()
        if not repository.is_built(commit)
    )
