"""Checks a request, and says what it would do."""

from compare.hosts import info
from compare.report import plan as render
from compare.store.folder import RunFolder
from compare.workflows.run import resume
from compare.workflows.run.plan import make_plan, with_files
from compare.workflows.run.request import RunRequest


def dry_run(request: RunRequest) -> str:
    if not request.resume:
        RunFolder.refuse_if_taken(request.output)
    plan = make_plan(request)
    jobs = with_files(plan, plan.jobs, download=False)
    skipped = {job.id: reason for job in jobs if (reason := info.reason_to_skip(job))}
    skipped |= dict.fromkeys(resume.done_before(request), "done before")
    builds = {role: side.build.config for role, side in plan.stored.items()} | plan.builds
    return render.render({role: builds[role] for role in request.builds}, plan.rule, jobs, skipped)
