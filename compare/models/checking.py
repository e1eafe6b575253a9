"""Checks a model's files before any runtime is started."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from compare.errors import Error, nearest
from compare.models.arrays import read_arrays
from compare.models.graphs import holds, read_graph
from compare.models.inputs import check_inputs
from compare.models.local_imports import local_imports, require_function
from compare.models.requests import checked_requests
from compare.records.jobs import Model

LFS_POINTER = b"version https://git-lfs"


class Missing(Error):
    pass


def require_model(path: Path) -> None:
    """Raise Error unless the model's file is there, with its weights if it is an OpenVINO IR."""
    require_file(path)
    if path.suffix.lower() == ".xml":
        weights = path.with_suffix(".bin")
        if weights.exists():
            require_file(weights)
        elif holds(str(path), b'type="Const"'):
            raise Error(
                f"{path} is an OpenVINO IR without its weights; put {weights.name} beside it"
            )


def with_inputs_checked(model: Model, cases: Sequence[Model]) -> Model:
    """Read the model's requests, and raise Error unless each case's inputs fit the graph."""
    graph = read_graph(model.path) if model.shapes or model.inputs else None
    if graph:
        for case in cases:
            check_inputs(case, graph.inputs)
    return checked_requests(model, graph.inputs if graph else None)


def with_code_checked(model: Model) -> Model:
    """Raise Error unless each function that a model names is there. Add the files that they use."""
    functions = {
        "path": model.function if model.is_function else None,
        "score": model.score_function,
    }
    imports = {}
    for key, name in functions.items():
        if name:
            require_file(Path(model.files[key]))
            require_function(model.files[key], name)
            imports[key] = local_imports(model.files[key])
    return replace(model, imports=imports)


def check_same_inputs(sides: Sequence[Model]) -> None:
    """Raise Error if the sides give different input values. The arrays' names may differ."""
    if len(sides) < 2:
        return
    ref, target = (model.inputs for model in sides)
    if any(model.is_function or model.has_lines for model in sides):
        is_same = len({model.digests.get("inputs") for model in sides}) == 1
    elif isinstance(ref, str) and isinstance(target, str):
        files = [
            [os.path.join(str(m.inputs), n) for n in m.request_files] or [str(m.inputs)]
            for m in sides
        ]
        is_same = len(files[0]) == len(files[1]) and all(
            a == b or _values(a) == _values(b) for a, b in zip(*files, strict=True)
        )
    elif isinstance(ref, dict) and isinstance(target, dict):
        is_same = sorted(map(repr, ref.values())) == sorted(map(repr, target.values()))
    else:
        is_same = ref == target
    if not is_same:
        raise Error("the two configs give it different `inputs`, and both are fed alike; keep one")


def _values(path: str) -> list[bytes]:
    arrays = read_arrays(path).values()
    widened = (each.astype(float) if each.dtype.kind in "biuf" else each for each in arrays)
    return sorted(hashlib.sha256(each.tobytes()).digest() for each in widened)


def require_file(path: Path) -> None:
    try:
        with path.open("rb") as file:
            is_pointer = file.read(len(LFS_POINTER)) == LFS_POINTER
    except (FileNotFoundError, NotADirectoryError):
        refuse_dangling_link(path)  # the file was meant to be there, so the model is not new
        raise Missing(f"{path} does not exist; {_next_step(path)}") from None
    except OSError as error:
        raise Error(f"{path}: {error.strerror}; check the path") from None
    if is_pointer:
        raise Error(f"{path} is a Git LFS pointer, and not the file itself; run `git lfs pull`")


def refuse_dangling_link(path: Path) -> None:
    if path.is_symlink() and not os.path.exists(path):
        raise Error(
            f"{path} is a link to {os.readlink(path)}, which does not exist; restore that, or "
            "remove the link"
        )


def _next_step(path: Path) -> str:
    folder = next(parent for parent in path.parents if parent.is_dir())
    found = nearest(path.relative_to(folder).parts[0], sorted(os.listdir(folder)))
    return f"did you mean '{found}'?" if found else "check the path, and `models_dir` if it has one"
