"""Settles which runtime a short form stands for, where that depends on the rest of the run."""

from collections.abc import Mapping
from dataclasses import replace

from compare.config.builds import Config, no_runtime
from compare.errors import Error
from compare.records.jobs import Role
from compare.worker.registry import KINDS
from compare.workflows.run.baseline import Stored
from compare.workflows.run.listing import entries_of
from compare.workflows.run.request import RunRequest


def with_runtimes_settled(
    request: RunRequest, configs: dict[Role, Config], stored: Mapping[Role, Stored]
) -> dict[Role, Config]:
    _require_functions(request, configs)
    return _with_one_way_to_run(_with_engines_settled(request, configs, stored), stored)


def _require_functions(request: RunRequest, configs: dict[Role, Config]) -> None:
    """Raise Error if a build that has no runtime is given a model's file."""
    plain = [role for role, config in configs.items() if config.build.runtime == "python"]
    for role in plain:
        for entry in (e for e in entries_of(request, configs)[role] if not e.keys.is_function):
            if configs[role].is_runtime_guessed:
                raise no_runtime(configs[role].build.name, role)
            raise Error(
                f"{entry.origin}: {entry.keys.path} is no function, and `runtime: python` runs "
                "nothing else; give FILE.py:FUNCTION, or name another runtime"
            )


def _with_one_way_to_run(
    configs: dict[Role, Config], stored: Mapping[Role, Stored]
) -> dict[Role, Config]:
    """Run build folders through their Python bindings if every side can, or else their programs.

    The two ways differ in overhead and memory, so a mix would read as a change.
    """
    offered = {role: each.offered or (each.build.runtime,) for role, each in configs.items()}
    offered |= {role: (side.build.config.runtime,) for role, side in stored.items()}
    if not any(config.offered for config in configs.values()):
        return configs
    for is_tool in (False, True):
        chosen = {
            role: runtime
            for role, runtimes in offered.items()
            for runtime in runtimes
            if KINDS[runtime].is_tool == is_tool
        }
        if len(chosen) == len(offered):
            return {role: _run_as(chosen[role], config) for role, config in configs.items()}
    program, bindings = sorted(offered, key=lambda role: not KINDS[offered[role][0]].is_tool)
    raise Error(
        f"the {program} runs only as {offered[program][0]}, and the {bindings} only through its "
        f"Python bindings; build the {program}'s bindings for this Python, or give the {bindings} "
        "as a folder with its benchmark program"
    )


def _run_as(runtime: str, config: Config) -> Config:
    return replace(config, build=replace(config.build, runtime=runtime))


def _with_engines_settled(
    request: RunRequest, configs: dict[Role, Config], stored: Mapping[Role, Stored]
) -> dict[Role, Config]:
    """If no model generates, use the plain runtime that an engine's package depends on."""
    plain = {
        role: _run_as(runtime, config)
        for role, config in configs.items()
        if config.is_runtime_guessed and (runtime := KINDS[config.build.runtime].engine_of)
    }
    if not plain:
        return configs
    rows = [e.keys.generate for side in entries_of(request, configs).values() for e in side]
    generates = any(rows) or any(m.generate for s in stored.values() for m in s.models.values())
    return configs if generates else configs | plain
