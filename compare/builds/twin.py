"""Makes an unlike twin of a build: the same files, installed in a very different way.

Two installs of one build differ in ways that repeat in every pair of processes, so more pairs do
not average them out. Comparing with a twin shows whether they can cause a false verdict.
"""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from compare.records.jobs import Build
from compare.records.samples import StartedBuild

LONG_PATH = Path(*["a-folder-with-a-long-name"] * 6)
PADDING = {f"COMPARE_PERF_PADDING_{index}": "x" * 100 for index in range(500)}
MAX_COPIED_BYTES = 2**31


def bytes_to_copy(started: StartedBuild) -> int:
    files = (path for folder in _folders(started) for path in folder.rglob("*"))
    return sum(path.stat().st_size for path in files if path.is_file())


def unlike_twin(started: StartedBuild, folder: Path) -> tuple[Build, list[str]]:
    """Copy a build into `folder`. Return the twin, and the ways in which it differs."""
    build, place = started.config, folder / LONG_PATH
    env, differences = build.env | PADDING, ["a larger environment"]
    place.mkdir(parents=True, exist_ok=True)
    originals = _folders(started)
    if not originals or bytes_to_copy(started) > MAX_COPIED_BYTES:
        return replace(build, env=env), differences
    for original in originals:
        shutil.copytree(original, place / original.name, ignore=shutil.ignore_patterns("*.pyc"))
    env["PYTHONDONTWRITEBYTECODE"] = "1"
    differences += ["files that were just copied", "a longer path", "no .pyc files"]
    if os.stat(place).st_dev != os.stat(originals[0]).st_dev:
        differences.append("another file system")
    # Use `bin_folder`, which is searched first and fails if nothing is loaded from it.
    bin_folder = place / originals[0].name if build.bin_folder else place
    return replace(build, env=env, bin_folder=str(bin_folder)), differences


def _folders(started: StartedBuild) -> list[Path]:
    """Return the build's `bin_folder`, or its runtime's package and bundled libraries."""
    if started.config.bin_folder:
        return [Path(started.config.bin_folder)]
    name, parents = started.config.runtime, Path(started.imported_from or "").parents
    package = next((each for each in parents if each.name == name), None)
    return [package, *package.parent.glob(f"{name}*[._]libs")] if package else []
