"""Chooses between worker and tool: a launcher for a build, and its runner for each model."""

from collections.abc import Mapping
from pathlib import Path

from compare.measure.runners.forkserver import ForkServer
from compare.measure.runners.generating import GeneratingRunner
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.runner import Runner, Side
from compare.measure.runners.tool import ToolLauncher, ToolRunner
from compare.measure.runners.worker import WorkerRunner
from compare.records.jobs import Build, Job, Role, Settings
from compare.worker.registry import KINDS

Launcher = ForkServer | ToolLauncher
Launchers = Mapping[Role, Launcher]


def launcher_for(role: Role, build: Build, settings: Settings, scratch: Path) -> Launcher:
    kind = ToolLauncher if KINDS[build.runtime].is_tool else ForkServer
    return kind(role, build, settings, scratch)


def runners_for(job: Job, launchers: Launchers, logs: Path, inputs: Inputs) -> list[Runner]:
    """A runner for each launcher, which logs to the model's own file in `logs`."""
    return [
        runner_for(job, launcher, logs / f"{job.id}.{role}.log", inputs)
        for role, launcher in launchers.items()
    ]


def runner_for(job: Job, launcher: Launcher, log: Path, inputs: Inputs) -> Runner:
    """Its processes write beside the inputs."""
    model = job.models[launcher.role]
    build = launcher.build.for_model(model)
    side = Side(
        launcher.role, build, launcher.launch, model, job.settings, inputs, log, inputs.folder
    )
    if isinstance(launcher, ToolLauncher):
        return ToolRunner(side, build.runtime)
    if model.generate:
        return GeneratingRunner(side, launcher)
    helper = KINDS[build.runtime].helper
    return WorkerRunner(side, launcher, ToolRunner(side, helper) if helper else None)
