"""Recognises the output folder of a runtime's source build, and the ways to run it."""

import importlib.machinery
import re
from pathlib import Path
from typing import NamedTuple

from compare.errors import Error


class Layout(NamedTuple):
    """One project's build: the runtime that its Python bindings give, and its benchmark program."""

    runtime: str | None
    package: str
    program: str


class BuildFolder(NamedTuple):
    path: Path
    runtimes: list[str]  # the bindings first, then the program


LAYOUTS = (
    Layout("openvino", "openvino", "benchmark_app"),
    Layout("onnxruntime", "onnxruntime", "onnxruntime_perf_test"),
    Layout("iree", "iree/runtime", "iree-benchmark-module"),
    Layout(None, "", "llama-bench"),
)
# Where a build keeps its programs and its Python packages, below its folder.
PROGRAM_FOLDERS = ("", "bin", "tools")
PYTHON_FOLDERS = ("python", "", "runtime/bindings/python", "compiler/bindings/python")
# Where the projects' own instructions leave a build, below a checkout or a build tree.
BELOW = ("bin/*/*", "build*", "build/*", "build/*/*", "Release", "RelWithDebInfo", "Debug")
TAGGED_MODULE = re.compile(r"\.(cpython-|cp)3\d+.*\.(so|pyd)$")


def find_build(folder: Path, has_own_python: bool = False) -> BuildFolder | None:
    """Find the one build in a folder, or in the usual places below it."""
    found = _builds_in(folder, has_own_python)
    if not found:
        places = dict.fromkeys(each for pattern in BELOW for each in sorted(folder.glob(pattern)))
        found = [build for place in places for build in _builds_in(place, has_own_python)]
        # `build/bin` is a part of `build`, and no second build.
        found = [b for b in found if not any(other.path in b.path.parents for other in found)]
    if len(found) > 1:
        listed = ", ".join(f"{each.path} ({each.runtimes[0]})" for each in found)
        raise Error(
            f"{folder}: holds several builds: {listed}; give one build's own folder, or a config "
            "with `runtime` and `bin_folder`"
        )
    return found[0] if found else None


def _builds_in(folder: Path, has_own_python: bool) -> list[BuildFolder]:
    found = []
    for layout in LAYOUTS:
        runtimes = [layout.program] if _has_program(folder, layout.program) else []
        if layout.runtime and (package := _package(folder, layout.package)):
            if has_own_python or _suits_this_python(package):
                runtimes.insert(0, layout.runtime)
            elif not runtimes:
                raise Error(
                    f"{package}: was built for another Python; name that one with --set python=PATH"
                )
        found += [BuildFolder(folder, runtimes)] if runtimes else []
    return found


def _has_program(folder: Path, name: str) -> bool:
    files = (folder / below / f"{name}{end}" for below in PROGRAM_FOLDERS for end in ("", ".exe"))
    return any(file.is_file() for file in files)


def _package(folder: Path, name: str) -> Path | None:
    if (folder / "setup.py").exists():  # a source tree has the package, without its native half
        return None
    places = (folder / below / name for below in PYTHON_FOLDERS)
    return next((place for place in places if (place / "__init__.py").is_file()), None)


def _suits_this_python(package: Path) -> bool:
    modules = [
        path.name
        for pattern in ("*", "*/*", "../_runtime_libs/*")
        for path in package.glob(pattern)
        if TAGGED_MODULE.search(path.name)
    ]
    ours = importlib.machinery.EXTENSION_SUFFIXES[0]
    return not modules or any(name.endswith(ours) for name in modules)
