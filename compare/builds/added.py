"""Adds the packages of `--with` to a build, without letting them replace any part of it."""

import contextlib
import hashlib
import importlib.metadata
import json
import sys
from collections.abc import Collection
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from compare.builds.environments import OVERRIDE, Environment, environment_for
from compare.builds.installed import requirement_lines, requirements_in
from compare.config.cache import cache_folder, make_once
from compare.errors import Error
from compare.hosts.cleanup import run_to_end
from compare.records.jobs import Build

# Each of these installs the module onnxruntime, and would overwrite another.
ONNXRUNTIMES = {
    f"onnxruntime{kind}"
    for kind in (
        *("", "-gpu", "-openvino", "-directml", "-qnn", "-rocm", "-migraphx", "-training"),
        *("-cann", "-silicon", "-coreml", "-vitisai", "-webgpu", "-azure"),
    )
} | {"ort-nightly", "ort-nightly-gpu"}
NEVER = 'sys_platform == "never"'  # with this marker, an override drops a dependency
LIST_SITES = "import json, site; print(json.dumps(site.getsitepackages()))"


def beside_its_packages(build: Build) -> list[str]:
    """Return a build's `packages`, and those to add. Its own beat whatever the others require."""
    own = {_name(wanted.name) for wanted, _ in requirements_in(build.packages)}
    pins = [pin for line in requirement_lines(build.packages) if (pin := _as_override(line))]
    return [*build.packages, *_added(build, own, pins, _rivals(own))]


def on_top_of(python: str | None, build: Build) -> Environment | None:
    """Make an environment that also sees the packages of `python`, if anything is to be added.

    All the packages of a build's own environment win. In ours, only the runtime does.
    """
    sites = _sites(python or sys.executable)
    own = {_name(each.name) for each in importlib.metadata.distributions(path=sites) if each.name}
    if not python:
        own &= {build.runtime, *(ONNXRUNTIMES if build.runtime == "onnxruntime" else ())}
    added = _added(build, own, [], own | _rivals(own))
    if all(item.startswith("-") for item in added):
        return None
    return environment_for(added, python, [], below=sites)


def _added(
    build: Build, own: Collection[str], pins: list[str], dropped: Collection[str]
) -> list[str]:
    kept = [item for item in build.added_packages if _name_in(item) not in {*own, *dropped}]
    overrides = "\n".join([*pins, *(f"{name}; {NEVER}" for name in sorted(dropped))])
    if not (kept and overrides):
        return kept
    folder = cache_folder("overrides") / hashlib.sha256(overrides.encode()).hexdigest()[:16]
    file = folder / "overrides.txt"

    def write() -> None:
        folder.mkdir(exist_ok=True)
        file.with_suffix(".new").write_text(overrides, encoding="utf-8")
        file.with_suffix(".new").replace(file)

    make_once(folder, file.exists, write)
    return [*kept, f"{OVERRIDE} {file.as_uri()}"]


def _as_override(line: str) -> str | None:
    if line.lower().endswith(".whl") and Path(line).is_absolute():
        return f"{_name_in(line)} @ {Path(line).as_uri()}"
    with contextlib.suppress(InvalidRequirement):  # such as a flag
        return None if Requirement(line).url else line  # an address may hold a secret
    return None


def _rivals(own: set[str]) -> set[str]:
    return ONNXRUNTIMES - own if ONNXRUNTIMES & own else set()


def _name_in(item: str) -> str | None:
    found = requirements_in([item.partition(";")[0].strip()])
    return next((_name(wanted.name) for wanted, _ in found), None)


def _name(name: str) -> str:
    return str(canonicalize_name(name))


def _sites(python: str) -> list[str]:
    done = run_to_end([python, "-I", "-c", LIST_SITES])
    if done.returncode:
        raise Error(f"{python} does not run, so --with cannot add to it; check `python`")
    return json.loads(done.stdout.splitlines()[-1])
