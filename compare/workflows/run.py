"""The main job: measure every model on both builds, store the samples, and report."""

import contextlib
import shutil
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from compare.analysis.model import judge_model
from compare.measure.bench import Launchers
from compare.measure.host import this_host
from compare.measure.model import measure_model
from compare.measure.starting import started_builds
from compare.records.jobs import Job, Role
from compare.records.samples import FORMAT, Record, Run, StartedBuild
from compare.stats.spread import Experience
from compare.store.folder import RunFolder
from compare.version import __version__
from compare.workflows.plan import Plan, make_plan
from compare.workflows.progress import Progress
from compare.workflows.request import Request
from compare.workflows.stored import stored_record


def run(request: Request, output: Path | None, show_progress: bool) -> RunFolder:
    """Measure, and leave the samples in the folder that is returned."""
    RunFolder.refuse_if_taken(output)
    plan = make_plan(request)
    # The folder is made only once the config has passed, so that a typo leaves nothing behind.
    with (
        tempfile.TemporaryDirectory(prefix="compare-perf-") as early_logs,
        started_builds(plan.builds, plan.settings, Path(early_logs)) as (launchers, started),
    ):
        builds = {role: started.get(role) or plan.stored[role].build for role in request.builds}
        folder = RunFolder.create(output)
        shutil.copytree(early_logs, folder.path / "logs", dirs_exist_ok=True)
        folder.write_run(_describe(plan, builds))
        if not any(build.error for build in builds.values()):
            _measure(plan, launchers, folder, show_progress)
    if request.tarball:
        folder.archive_captures(request.tarball)
    return folder


def _describe(plan: Plan, builds: dict[Role, StartedBuild]) -> Run:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    ids = [job.id for job in plan.jobs]
    return Run(FORMAT, __version__, started, this_host(), plan.settings, plan.rule, builds, ids)


def _measure(plan: Plan, launchers: Launchers, folder: RunFolder, show_progress: bool) -> None:
    with contextlib.closing(Progress(len(plan.jobs), show_progress)) as progress:
        experience = Experience()
        for job in plan.jobs:
            progress.begin(job.name)
            earlier = stored_record(plan.stored, job.id)
            record = measure_model(
                job, launchers, folder.path, experience.spreads(), progress.step, earlier
            )
            experience.add(record.pairs)
            folder.write_record(record)
            progress.end(_outcome(job, record))


def _outcome(job: Job, record: Record) -> str:
    if len(job.builds) == 1:
        return f"{'failed' if record.failures else 'measured'}, {record.seconds:.1f} s"
    return f"{judge_model(record, job.rule).verdict}, {record.count} pairs, {record.seconds:.1f} s"
