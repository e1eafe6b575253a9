"""Has a run's models measured, one by one, in lanes or on a cluster, and stores each as it ends."""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from compare.analysis.model import judge_model
from compare.errors import Exit
from compare.executors.cluster.client import Cluster
from compare.executors.lanes import Lanes, open_session
from compare.hosts.cleanup import scratch_folder
from compare.measure.model import MOST_DEATHS, failed_record
from compare.measure.session import Session
from compare.records.jobs import Job
from compare.records.samples import Record
from compare.store.folder import RunFolder
from compare.workflows.progress import Progress
from compare.workflows.run.baseline import stored_record
from compare.workflows.run.plan import Plan
from compare.workflows.run.request import RunRequest
from compare.workflows.run.rows import rows_by_first

Site = Session | Lanes | Cluster
Finished = Generator[tuple[Job, Record], None, None]


def open_site(request: RunRequest, plan: Plan) -> Site:
    options = plan.onnxruntime_options if request.checks_options else []
    if request.scheduler:
        return Cluster(request.scheduler, plan.builds, request.settings, options, plan.most_threads)
    return open_session(plan.builds, request.settings, options, plan.most_threads)


def measure_jobs(
    request: RunRequest, plan: Plan, jobs: list[Job], site: Site, folder: RunFolder, shown: bool
) -> str | None:
    """Measure and store the jobs. Returns why it stopped early, if it did."""
    with (
        contextlib.closing(Progress(len(jobs), shown)) as progress,
        contextlib.closing(_finished(plan, jobs, site, folder, progress)) as finished,
    ):
        for job, record in finished:
            verdict, fails = ("failed", True) if record.failures else ("measured", False)
            if record.reason_skipped:
                verdict, fails = "skipped", False
            if len(job.builds) == 2:
                result = judge_model(record, job.rule)
                verdict = f"{result.verdict}, {record.count} pairs"
                fails = result.exit_code in (Exit.REGRESSED, Exit.NOT_MEASURED)
            progress.end(job.name, f"{verdict}, {record.seconds:.1f} s")
            if record.lost_its_device and not request.scheduler:
                return f"the device died during {job.name}; revive it, and add --resume"
            if request.fail_fast and fails:
                return f"--fail-fast, after {job.name}"
    return None


def _finished(
    plan: Plan, jobs: list[Job], site: Site, folder: RunFolder, progress: Progress
) -> Finished:
    stored = functools.partial(stored_record, plan.stored)
    if isinstance(site, Cluster):
        return _brought_home(site.measure_all(jobs, stored), folder)
    rows = {} if plan.stored else rows_by_first(jobs)

    def attempt(job: Job) -> tuple[Job, Record]:
        return job, _attempt(job, stored(job), rows.get(job.id, []), site, folder, progress)

    if isinstance(site, Lanes):
        return _side_by_side(jobs, attempt, site, folder)
    return (attempt(job) for job in jobs)


def _side_by_side(
    jobs: list[Job], attempt: Callable[[Job], tuple[Job, Record]], lanes: Lanes, folder: RunFolder
) -> Finished:
    """Those that were under way when the run died go first and alone, to find the one to blame."""
    suspects = {job.id: job for job in jobs if folder.deaths(job.id)}
    yield from map(attempt, suspects.values())
    with ThreadPoolExecutor(lanes.count) as pool:
        try:
            futures = [pool.submit(attempt, job) for job in jobs if job.id not in suspects]
            yield from (future.result() for future in as_completed(futures))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            lanes.close()


def _brought_home(
    answers: Iterable[tuple[Job, Record, dict[str, bytes]]], folder: RunFolder
) -> Finished:
    for job, record, files in answers:
        folder.require_run()
        folder.write_all(files)
        folder.write_record(record)
        yield job, record


@contextlib.contextmanager
def _staged_for(folder: RunFolder) -> Iterator[Path]:
    """Give a model a folder for its logs, so that none reaches the run's folder unmasked."""
    with scratch_folder() as scratch:
        try:
            yield scratch
        finally:
            if folder.holds_a_run:
                folder.copy_from(scratch)


def _attempt(
    job: Job,
    stored: Record | None,
    rows: list[Job],
    session: Session | Lanes,
    folder: RunFolder,
    progress: Progress,
) -> Record:
    """Measure and store one model, unless it has taken the run down with it twice."""
    folder.require_run()
    try:
        deaths = folder.begin_attempt(job.id)
        if deaths < MOST_DEATHS:
            rows = [] if deaths else rows  # another of them may have been the cause
            on_progress = functools.partial(progress.update, job.name)
            with _staged_for(folder) as scratch:
                record = session.measure(job, scratch, on_progress, stored, rows)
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
