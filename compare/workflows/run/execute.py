"""The main job: measure every model on both builds, store the samples, and report."""

import contextlib
from dataclasses import replace
from datetime import UTC, datetime

from compare import redaction
from compare.config.secrets import register_variables
from compare.errors import Exit, Stopped
from compare.hosts.info import this_host
from compare.records.jobs import Job, Role
from compare.records.samples import FORMAT, Run, StartedBuild
from compare.store.folder import RunFolder, stopping_if_full
from compare.store.ownership import layout_of
from compare.version import __version__
from compare.workflows import report
from compare.workflows.run import resume
from compare.workflows.run.changed import same_on_both_sides
from compare.workflows.run.dispatch import measure_jobs, open_executor
from compare.workflows.run.fetching import with_files
from compare.workflows.run.plan import Plan, make_plan
from compare.workflows.run.request import RunRequest

log = redaction.logger(__name__)


def run(request: RunRequest) -> tuple[report.Result, RunFolder]:
    """Measure, store and report. An interrupt is raised again once the reports are written."""
    request.refuse_taken_outputs()
    options, plan = request.options, make_plan(request)
    jobs = with_files(plan)
    done, stale = resume.earlier_results(request, jobs)
    ids, jobs = [job.id for job in jobs], [job for job in jobs if job.id not in done]
    # The folder is made only once the config has passed, so that a typo leaves nothing behind.
    with (
        open_executor(request, plan) as executor,
        RunFolder.claimed(
            options.output_dir, layout_of(len(request.builds)), options.resume
        ) as folder,
    ):
        builds = {
            role: executor.started.get(role) or plan.stored[role].build for role in request.builds
        }
        for build in executor.started.values():  # they may have been started in another process
            register_variables(build.variables)
        described = resume.continued(folder, _describe(request, plan, builds, ids))
        folder.write_run(described)
        for job in (each for each in jobs if each.id in stale):
            log.info("%s has changed since it was measured, and is measured again", job.name)
            folder.drop_record(job.id)
        try:
            with stopping_if_full(folder.path):
                folder.write_all(executor.files)
                if not any(build.error for build in builds.values()):
                    if options.only_changed:
                        jobs = _changed(jobs, builds, folder)
                    stopped = measure_jobs(request, plan, jobs, executor, folder)
                    folder.write_run(replace(described, stopped=stopped))
        except (KeyboardInterrupt, Stopped) as stop:
            if folder.holds_a_run:
                _report_so_far(folder, stop)
            raise
        if options.capture_tarball:
            folder.archive_captures(options.capture_tarball)
        return report.conclude(folder), folder


def _changed(jobs: list[Job], builds: dict[Role, StartedBuild], folder: RunFolder) -> list[Job]:
    """Store the models that are the same on both sides as skipped, and return the rest."""
    same = same_on_both_sides(jobs, builds)
    for record in same.values():
        folder.write_record(record, durable=False)
    return [job for job in jobs if job.id not in same]


def _report_so_far(folder: RunFolder, stop: BaseException) -> None:
    so_far = report.read(folder)
    if isinstance(stop, Stopped) and so_far.exit_code == Exit.REGRESSED:
        stop.exit_code = Exit.REGRESSED
    with contextlib.suppress(Stopped):
        report.publish(so_far, folder)


def _describe(
    request: RunRequest, plan: Plan, builds: dict[Role, StartedBuild], ids: list[str]
) -> Run:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    choice = request.choice
    return Run(
        format=FORMAT,
        tool_version=__version__,
        started=started,
        host=this_host(),
        settings=request.settings,
        rule=plan.rule,
        builds=builds,
        model_ids=ids,
        shards=choice.shards,
        shards_held=(choice.shard,),
        suite=plan.suite,
        unmatched_filters=plan.unmatched_filters,
    )
