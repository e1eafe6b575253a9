"""Starts the builds of a run, and checks that they work."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from compare.measure.bench import Launchers
from compare.measure.launcher import Launcher
from compare.measure.tool_side import ToolLauncher
from compare.records.jobs import Build, Role, Settings
from compare.records.samples import StartedBuild
from compare.worker.registry import KINDS


def launcher_for(
    role: Role, build: Build, settings: Settings, log: Path, keeps_a_parent: bool = True
) -> Launcher | ToolLauncher:
    if KINDS[build.runtime].is_tool:
        return ToolLauncher(role, build, settings)
    return Launcher(role, build, settings, log, keeps_a_parent)


@contextlib.contextmanager
def started_builds(
    builds: Mapping[Role, Build], settings: Settings, logs: Path
) -> Iterator[tuple[Launchers, dict[Role, StartedBuild]]]:
    with contextlib.ExitStack() as stack:
        launchers = {}
        for role, build in builds.items():  # all import at once, before any is waited for
            launchers[role] = launcher_for(role, build, settings, logs / f"start.{role}.log")
            stack.callback(launchers[role].close)
        yield launchers, {role: launcher.probe() for role, launcher in launchers.items()}
