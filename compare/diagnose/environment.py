"""Works out the environment that repro.py gives each side, with no secret written into it."""

import os
from collections.abc import Mapping
from dataclasses import replace

from compare.builds.launch import LIBRARY_PATH
from compare.config.secrets import concealed
from compare.diagnose.findings import Environment
from compare.measure.session import Session
from compare.records.jobs import Build, Role
from compare.redaction import HIDDEN, VARIABLE, masked

SEARCH_PATHS = tuple(dict.fromkeys(["PYTHONPATH", LIBRARY_PATH, "PATH", "OPENVINO_LIB_PATHS"]))


def environments(session: Session) -> dict[Role, Environment]:
    """Return what `env`, `extra_cmd` and `bin_folder` give each side."""
    builds, folders = {}, {}
    for role, launcher in session.launchers.items():
        build, launch = launcher.build, launcher.launch
        folders[role] = _added_folders(launch.env)
        exported = {name: launch.env[name] for name in sorted(launch.exported)}
        env = session.started[role].variables | exported | build.env
        env = {name: value for name, value in env.items() if name not in folders[role]}
        builds[role] = concealed(replace(build, env=env))
    return {
        role: Environment({name: _value(builds, role, name) for name in build.env}, folders[role])
        for role, build in builds.items()
    }


def _added_folders(env: Mapping[str, str]) -> dict[str, list[str]]:
    """Return, for each search path, the folders that it has and ours does not."""
    found = {}
    for name in filter(env.__contains__, SEARCH_PATHS):
        ours = os.environ.get(name, "").split(os.pathsep)
        found[name] = [
            masked(each) for each in env[name].split(os.pathsep) if each not in ["", *ours]
        ]
    return {name: folders for name, folders in found.items() if folders}


def _value(builds: Mapping[Role, Build], role: Role, name: str) -> str:
    """Return a variable's value, or for a hidden one, the variable to read it from."""
    stored, hashes = builds[role].env[name], [each.hidden or {} for each in builds.values()]
    is_whole = f"env.{name}" not in (builds[role].hidden or {})
    if is_whole or (VARIABLE.search(stored) and HIDDEN not in stored):
        return stored
    is_shared = len({each.get(f"env.{name}") for each in hashes}) == 1
    return f"${{{name}}}" if is_shared else f"${{{role.upper()}_{name}}}"
