"""Checks a request, and says what it would do."""

from compare.config.model_lists import is_address
from compare.hosts import info
from compare.records.samples import StartedBuild
from compare.report.commands import plan as render
from compare.workflows.run import resume
from compare.workflows.run.changed import same_on_both_sides
from compare.workflows.run.fetching import with_files
from compare.workflows.run.plan import make_plan
from compare.workflows.run.request import RunRequest


def dry_run(request: RunRequest) -> str:
    request.refuse_taken_outputs()
    plan = make_plan(request)
    jobs = with_files(plan, download=False)
    lacking = {job.id: names for job in jobs if (names := info.lacking_for(job))}
    skipped = {key: f"this host lacks {', '.join(names)}" for key, names in lacking.items()}
    done, stale = resume.earlier_results(request, jobs)
    # A dry run downloads nothing, so it cannot tell whether a remote model has changed.
    remote = {job.id for job in jobs if any(is_address(m.path) for m in job.models.values())}
    skipped |= dict.fromkeys(done | (stale & remote), "done before")
    builds = {role: side.build.config for role, side in plan.stored.items()} | plan.builds
    if request.options.only_changed:
        same = same_on_both_sides(jobs, {role: StartedBuild(each) for role, each in builds.items()})
        skipped |= dict.fromkeys(same, "the same on both sides")
    shown = {role: builds[role] for role in request.builds}
    return render.render(shown, plan.rule, jobs, skipped, plan.unmatched_filters)
