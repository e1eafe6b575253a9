"""Checks that an environment holds what was asked for: uv's own settings can overrule a pin."""

import contextlib
import importlib.metadata
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename
from packaging.version import Version

from compare.config.added_packages import without_comments
from compare.config.files import MAX_LIST_MIB, read_text

# Older wheels need numpy 1, but do not declare that.
FIRST_WITH_NUMPY_2 = {
    "openvino": Version("2024.1"),
    **{f"onnxruntime{kind}": Version("1.19") for kind in ("", "-gpu", "-openvino", "-directml")},
}


def unmet(packages: list[str], folder: Path) -> list[str]:
    """Describe each requirement that the environment does not meet."""
    installed, found = _installed(folder), []
    for wanted, is_file in requirements_in(packages):
        own = installed.get(canonicalize_name(wanted.name))
        if own and not wanted.specifier.contains(own.version, prereleases=True):
            found.append(f"{own.name} {own.version} in place of {wanted}")
        elif own and is_file and not own.read_text("direct_url.json"):
            found.append(f"the index's {own.name} in place of the wheel")
        elif not own:
            found.append(f"no {wanted.name}")
    return found


def needs_numpy_1(packages: list[str], folder: Path) -> bool:
    """Whether the environment has numpy 2, unrequested, beside a runtime that needs numpy 1."""
    if any(canonicalize_name(each.name) == "numpy" for each, _ in requirements_in(packages)):
        return False
    versions = {name: Version(each.version) for name, each in _installed(folder).items()}
    is_old = any(versions.get(name, first) < first for name, first in FIRST_WITH_NUMPY_2.items())
    return is_old and "numpy" in versions and versions["numpy"].major >= 2


def _installed(folder: Path) -> dict[str, importlib.metadata.Distribution]:
    places = [*folder.glob("lib/*/site-packages"), *folder.glob("Lib/site-packages")]
    found = importlib.metadata.distributions(path=list(map(str, places)))
    return {canonicalize_name(each.name): each for each in found}


def requirement_lines(packages: list[str]) -> Iterator[str]:
    """Yield the items of `packages`, with the lines of each `-r` file in its place."""
    for item in packages:
        is_list = item.startswith("-r ")
        for line in read_text(Path(item[3:]), MAX_LIST_MIB).splitlines() if is_list else [item]:
            if text := without_comments(line):
                yield text


def requirements_in(packages: list[str]) -> Iterator[tuple[Requirement, bool]]:
    """Yield the requirements that hold for any Python, each with whether it names a file."""
    for text in requirement_lines(packages):
        with contextlib.suppress(InvalidRequirement, InvalidWheelFilename):  # such as a flag
            if text.lower().endswith(".whl"):
                name, version, _, _ = parse_wheel_filename(Path(text).name)
                yield Requirement(f"{name}=={version}"), True
            elif not (wanted := Requirement(text)).marker:
                yield wanted, False
