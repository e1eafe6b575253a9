"""Chooses between worker and tool: a launcher for a build, and its runner for each model."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from compare.measure.runners.forkserver import ForkServer
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.runner import Runner, Side
from compare.measure.runners.tool import ToolLauncher, ToolRunner
from compare.measure.runners.worker import WorkerRunner
from compare.models.graphs import copy_model
from compare.records.jobs import Build, Job, Model, Role
from compare.records.options import Settings
from compare.worker.registry import KINDS

Launcher = ForkServer | ToolLauncher
Launchers = Mapping[Role, Launcher]

NOT_UTF8 = re.compile("[\udc80-\udcff]")  # how Python holds such bytes of a file's name


def launcher_for(role: Role, build: Build, settings: Settings, scratch: Path) -> Launcher:
    kind = ToolLauncher if KINDS[build.runtime].is_tool else ForkServer
    return kind(role, build, settings, scratch)


def runner_for(
    job: Job, launcher: Launcher, log: Path, inputs: Inputs, worker_runner: type[WorkerRunner]
) -> Runner:
    """Return the runner of a job's model on one build. Its processes write beside the inputs."""
    model = _under_a_plain_name(job.models[launcher.role], inputs.folder)
    build = launcher.build.for_model(model)
    side = Side(
        launcher.role, build, launcher.launch, model, job.settings, inputs, log, inputs.folder
    )
    if isinstance(launcher, ToolLauncher):
        return ToolRunner(side, build.runtime)
    helper = KINDS[build.runtime].helper
    return worker_runner(side, launcher, ToolRunner(side, helper) if helper else None)


def _under_a_plain_name(model: Model, scratch: Path) -> Model:
    """Give a model another path if its own is not UTF-8, which the runtimes refuse."""
    path = Path(model.path)
    if not NOT_UTF8.search(model.path) or not path.is_file():
        return model
    folder = Path(tempfile.mkdtemp(dir=scratch))
    if NOT_UTF8.search(path.name):
        return replace(model, path=str(copy_model(model.path, folder)))
    (folder / "folder").symlink_to(path.parent, target_is_directory=True)
    return replace(model, path=str(folder / "folder" / path.name))
