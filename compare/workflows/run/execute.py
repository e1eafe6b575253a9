"""The main job: measure every model on both builds, store the samples, and report."""

import contextlib
import functools
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime

from compare.analysis.model import judge_model
from compare.cluster.client import Cluster
from compare.errors import Exit, Stopped
from compare.hosts.info import this_host
from compare.measure.model import MOST_DEATHS, failed_record
from compare.measure.session import Session
from compare.records.jobs import Job, Role
from compare.records.samples import FORMAT, Record, Run, StartedBuild
from compare.store.folder import RunFolder, stopping_if_full
from compare.version import __version__
from compare.workflows import report
from compare.workflows.progress import Progress
from compare.workflows.run import resume
from compare.workflows.run.baseline import stored_record
from compare.workflows.run.changed import same_on_both_sides
from compare.workflows.run.fetching import with_files
from compare.workflows.run.plan import Plan, make_plan
from compare.workflows.run.request import RunRequest
from compare.workflows.run.rows import rows_by_first

log = logging.getLogger(__name__)


def run(request: RunRequest, show_progress: bool) -> tuple[report.Result, RunFolder]:
    """Measure, store and report. An interrupt is raised again once the reports are written."""
    if not request.resume:
        RunFolder.refuse_if_taken(request.output)
    plan = make_plan(request)
    jobs = with_files(plan)
    done, stale = resume.earlier_results(request, jobs)
    jobs = [job for job in jobs if job.id not in done]
    # The folder is made only once the config has passed, so that a typo leaves nothing behind.
    with (
        _site(request, plan) as site,
        RunFolder.claimed(request.output, request.resume) as folder,
    ):
        builds = {
            role: site.started.get(role) or plan.stored[role].build for role in request.builds
        }
        described = resume.continued(folder, _describe(request, plan, builds))
        folder.write_run(described)
        for job in (each for each in jobs if each.id in stale):
            log.info("%s has changed since it was measured, and is measured again", job.name)
            folder.drop_record(job.id)
        try:
            with stopping_if_full(folder.path):
                folder.write_all(site.files)
                if not any(build.error for build in builds.values()):
                    if request.only_changed:
                        jobs = _changed(jobs, builds, folder)
                    stopped = _measure(request, plan, jobs, site, folder, show_progress)
                    folder.write_run(replace(described, stopped=stopped))
        except (KeyboardInterrupt, Stopped) as stop:
            if folder.holds_a_run:
                _report_so_far(folder, stop)
            raise
        if request.tarball:
            folder.archive_captures(request.tarball)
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


def _describe(request: RunRequest, plan: Plan, builds: dict[Role, StartedBuild]) -> Run:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    ids, choice = [job.id for job in plan.jobs], request.choice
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
    )


def _site(request: RunRequest, plan: Plan) -> Session | Cluster:
    options = plan.onnxruntime_options if request.checks_options else []
    if request.scheduler:
        return Cluster(request.scheduler, plan.builds, request.settings, options)
    return Session(plan.builds, request.settings, options)


def _measure(
    request: RunRequest,
    plan: Plan,
    jobs: list[Job],
    site: Session | Cluster,
    folder: RunFolder,
    shown: bool,
) -> str | None:
    """Measure and store the jobs. Returns why it stopped early, if it did."""
    stored = functools.partial(stored_record, plan.stored)
    with contextlib.closing(Progress(len(jobs), shown)) as progress:
        if isinstance(site, Cluster):
            finished = _brought_home(site.measure_all(jobs, stored), folder)
        else:
            rows = {} if plan.stored else rows_by_first(jobs)
            finished = (
                (job, _attempt(job, stored(job), rows.get(job.id, []), site, folder, progress))
                for job in jobs
            )
        for job, record in finished:
            verdict, fails = ("failed", True) if record.failures else ("measured", False)
            if len(job.builds) == 2:
                result = judge_model(record, job.rule)
                verdict = f"{result.verdict}, {record.count} pairs"
                fails = result.exit_code in (Exit.REGRESSED, Exit.NOT_MEASURED)
            progress.begin(job.name)
            progress.end(f"{verdict}, {record.seconds:.1f} s")
            if record.lost_its_device and not request.scheduler:
                return f"the device died during {job.name}; revive it, and add --resume"
            if request.fail_fast and fails:
                return f"--fail-fast, after {job.name}"
    return None


def _brought_home(
    answers: Iterable[tuple[Job, Record, dict[str, bytes]]], folder: RunFolder
) -> Iterator[tuple[Job, Record]]:
    for job, record, files in answers:
        folder.require_run()
        folder.write_all(files)
        folder.write_record(record)
        yield job, record


def _attempt(
    job: Job,
    stored: Record | None,
    rows: list[Job],
    session: Session,
    folder: RunFolder,
    progress: Progress,
) -> Record:
    """Measure and store one model, unless it has taken the run down with it twice."""
    progress.begin(job.name)
    folder.require_run()
    try:
        deaths = folder.begin_attempt(job.id)
        if deaths < MOST_DEATHS:
            rows = [] if deaths else rows  # another of them may have been the cause
            record = session.measure(job, folder.path, progress.update, stored, rows)
        else:
            record = failed_record(
                job, f"the run or its device died {deaths} times in a row during it"
            )
        folder.require_run()
        folder.write_record(record)
        if not record.lost_its_device:
            folder.end_attempt(job.id)
    except BaseException:  # an interrupt or a full disk is no death
        folder.end_attempt(job.id)
        raise
    return record
