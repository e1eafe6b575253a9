"""Hands a run's jobs to an executor, and stops early where that is called for."""

import contextlib
import functools

from compare.analysis.model import judge_model
from compare.errors import Exit
from compare.executors.cluster.client import Cluster
from compare.executors.executor import Executor, HostSetup
from compare.executors.journal import Journal
from compare.executors.local import on_this_host
from compare.records.jobs import Job
from compare.report.wording.text import counted
from compare.store.folder import RunFolder
from compare.workflows.progress import Progress
from compare.workflows.run.baseline import stored_record
from compare.workflows.run.plan import Plan
from compare.workflows.run.request import RunRequest


def open_executor(request: RunRequest, plan: Plan) -> Executor:
    unchecked = plan.onnxruntime_options if request.checks_options else []
    setup = HostSetup(plan.builds, request.settings, unchecked, plan.max_threads)
    scheduler = request.options.scheduler
    return Cluster(scheduler, setup) if scheduler else on_this_host(setup)


def measure_jobs(
    request: RunRequest, plan: Plan, jobs: list[Job], executor: Executor, folder: RunFolder
) -> str | None:
    """Measure and store the jobs. Return why the run stopped early, if it did."""
    with contextlib.closing(Progress(len(jobs), request.options.progress)) as progress:
        journal = Journal(folder, functools.partial(stored_record, plan.stored), progress.update)
        with contextlib.closing(executor.measure_all(jobs, journal)) as finished:
            for job, record in finished:
                verdict, fails = ("failed", True) if record.failures else ("measured", False)
                if record.reason_skipped:
                    verdict, fails = "skipped", False
                if len(job.builds) == 2:
                    result = judge_model(record, job.rule)
                    verdict = f"{result.verdict}, {counted(record.count, 'pair')}"
                    fails = result.exit_code in (Exit.REGRESSED, Exit.NOT_MEASURED)
                progress.end(job.name, f"{verdict}, {record.seconds:.1f} s")
                if record.lost_its_device and not executor.has_other_devices:
                    return f"the device died during {job.name}; revive it, and add --resume"
                if request.options.fail_fast and fails:
                    return f"--fail-fast, after {job.name}"
    return None
