"""A requirement, a wheel, an environment, a build folder or a model, in place of a config."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from compare.config.build_folders import find_build
from compare.config.model_lists import MODEL_SUFFIXES
from compare.config.schema import split_function
from compare.errors import Error
from compare.redaction import without_credentials
from compare.worker.registry import KINDS

# Maps a distribution's name prefix to its runtime. Engines come first, since their names begin with
# their runtime's name.
DISTRIBUTIONS = {
    start: name for name, kind in reversed(KINDS.items()) for start in kind.distributions.split()
}
DECODER_CONFIGS = ("config.json", "genai_config.json")


def short_form(text: str, has_own_python: bool) -> dict[str, Any]:
    """Return the config keys for a short form. `runtime` is None if it cannot be inferred.

    A build folder also gives `offered`: each runtime that it can be run as.
    """
    path = Path(text).expanduser()
    if path.is_dir():
        return _environment(path) if environment_python(path) else _built(path, has_own_python)
    if path.suffix.lower() == ".whl":
        return {"name": path.stem, "runtime": _runtime_of(path.name), "packages": [text]}
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if requirement is None or not (requirement.specifier or _runtime_of(requirement.name)):
        raise Error(
            f"{text}: no such file; give a config file, a requirement such as "
            "onnxruntime==1.21.0, a wheel, a virtual environment or a source build's folder"
        )
    runtime, packages = _runtime_of(requirement.name), [text]
    if runtime == "iree":  # its compiler and runtime must have the same version
        packages = [f"iree-base-{half}{requirement.specifier}" for half in ("compiler", "runtime")]
    return {"name": text, "runtime": runtime, "packages": packages}


def readers_of(source: str) -> list[str]:
    """List the runtimes that read this model, the default first. Empty if it is not a model."""
    if split_function(source)[1]:
        return ["python"]
    path = PurePosixPath(source.partition("?")[0])
    suffixes = {path.suffix.lower() or (".onnx" if source.lower().startswith("builtin:") else "")}
    if Path(source).is_dir():  # a folder is a single model only if it is a decoder
        is_decoder = any(Path(source, name).is_file() for name in DECODER_CONFIGS)
        suffixes = {each.suffix.lower() for each in Path(source).iterdir() if is_decoder}
    return [name for name, own in MODEL_SUFFIXES.items() if suffixes.intersection(own)]


def model_configs(sources: Sequence[str]) -> list[dict[str, Any]]:
    """Make a config for each model, on one runtime that reads them all if possible."""
    paths = [PurePosixPath(without_credentials(source).replace("\\", "/")) for source in sources]
    are_namesakes = len({path.name for path in paths}) < len(set(paths))
    stems = list(dict.fromkeys(map(_stem, paths)))
    readers = [readers_of(source) for source in sources]
    shared = [name for name in readers[0] if all(name in own for own in readers)]
    return [
        {
            "name": source if are_namesakes else path.name,
            "runtime": (shared or own)[0],
            "models": [{"path": source, "name": " vs ".join(stems)}],
        }
        for source, path, own in zip(sources, paths, readers, strict=True)
    ]


def _stem(path: PurePosixPath) -> str:
    return path.name if Path(path).is_dir() or split_function(path.name)[1] else path.stem


def environment_python(folder: Path) -> Path | None:
    places = (folder / "bin/python", folder / "Scripts/python.exe", folder / "python.exe")
    return next((place for place in places if place.exists()), None)


def _built(folder: Path, has_own_python: bool) -> dict[str, Any]:
    if (build := find_build(folder, has_own_python)) is None:
        raise Error(
            f"{folder}: holds no bin/python, and no build of OpenVINO, ONNX Runtime, IREE or "
            "llama.cpp with its Python bindings or its benchmark program; build one of those, or "
            "give a config file"
        )
    keys = {"name": str(folder), "bin_folder": str(build.path.absolute())}
    return keys | {"runtime": build.runtimes[0], "offered": build.runtimes}


def _environment(folder: Path) -> dict[str, Any]:
    installed = [*folder.glob("lib/*/site-packages/*.dist-info")]
    installed += folder.glob("Lib/site-packages/*.dist-info")
    runtimes = {_runtime_of(info.name) for info in installed} - {None}
    runtimes -= {KINDS[name].engine_of for name in runtimes if name}
    runtime = runtimes.pop() if len(runtimes) == 1 else None
    return {"name": folder.absolute().name, "runtime": runtime, "python": str(folder.absolute())}


def _runtime_of(distribution: str) -> str | None:
    name = canonicalize_name(distribution)
    return next((runtime for key, runtime in DISTRIBUTIONS.items() if name.startswith(key)), None)
