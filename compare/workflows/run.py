"""The main job: measure every model on both builds, store the samples, and report."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from compare.analysis.model import judge_model
from compare.measure.host import this_host
from compare.measure.launcher import Launcher
from compare.measure.model import measure_model
from compare.records.jobs import ROLES, Build, Role, Settings
from compare.records.results import Comparison
from compare.records.samples import FORMAT, Run, StartedBuild
from compare.stats.spread import Experience
from compare.store.folder import RunFolder
from compare.version import __version__
from compare.workflows.plan import Plan, Request, make_plan
from compare.workflows.progress import Progress
from compare.workflows.report import judge, publish


def run(request: Request, output: Path | None, show_progress: bool) -> tuple[Comparison, Path]:
    RunFolder.refuse_if_taken(output)
    plan = make_plan(request)
    # The folder is made only once the config has passed, so that a typo leaves nothing behind.
    with (
        tempfile.TemporaryDirectory(prefix="compare-perf-") as early_logs,
        started_builds(plan.builds, plan.settings, Path(early_logs)) as (launchers, builds),
    ):
        folder = RunFolder.create(output)
        shutil.copytree(early_logs, folder.path / "logs", dirs_exist_ok=True)
        folder.write_run(_describe(plan, builds))
        if not any(build.error for build in builds.values()):
            _measure(plan, launchers, folder, show_progress)
    comparison = judge(folder)
    publish(comparison, folder)
    return comparison, folder.path


@contextlib.contextmanager
def started_builds(
    builds: dict[Role, Build], settings: Settings, logs: Path
) -> Iterator[tuple[dict[Role, Launcher], dict[Role, StartedBuild]]]:
    with contextlib.ExitStack() as stack:
        launchers = {}
        for role in ROLES:
            launchers[role] = Launcher(role, builds[role], settings, logs / f"start.{role}.log")
            stack.callback(launchers[role].close)
        yield launchers, {role: launcher.probe() for role, launcher in launchers.items()}


def _describe(plan: Plan, builds: dict[Role, StartedBuild]) -> Run:
    started = datetime.now(UTC).isoformat(timespec="seconds")
    ids = [job.id for job in plan.jobs]
    return Run(FORMAT, __version__, started, this_host(), plan.settings, plan.rule, builds, ids)


def _measure(
    plan: Plan, launchers: dict[Role, Launcher], folder: RunFolder, show_progress: bool
) -> None:
    with contextlib.closing(Progress(len(plan.jobs), show_progress)) as progress:
        experience = Experience()
        for job in plan.jobs:
            progress.begin(job.name)
            record = measure_model(job, launchers, folder.path, experience.spreads(), progress.step)
            experience.add(record.pairs)
            folder.write_record(record)
            verdict = judge_model(record, job.rule).verdict
            progress.end(f"{verdict}, {len(record.pairs)} pairs, {record.seconds:.1f} s")
