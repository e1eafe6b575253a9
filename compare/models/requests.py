"""Finds and checks the user's request files. Only one request is in memory at a time."""

import glob
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from compare.config.files import local_path
from compare.errors import Error
from compare.models.arrays import read_arrays
from compare.models.inputs import read_request
from compare.models.request_lines import MAX_REQUESTS
from compare.records.graphs import InputSpec
from compare.records.jobs import LINES_SUFFIXES, Model

SUFFIXES = (".npz", ".npy")

Shapes = dict[str, tuple[int, ...]]  # the shape of each input of one request


def find_files(sources: Sequence[str], base: Path, any_kind: bool = False) -> tuple[str, list[str]]:
    """Return the single file that `sources` name, or a folder and the file names within it.

    With `any_kind`, as for a function, only a file of lines is returned as a single file.
    """
    named = [local_path(source, base) for source in sources]
    for path in named:
        if path.suffix.lower() in LINES_SUFFIXES and not (path.is_dir() or _is_glob(path)):
            if len(set(named)) > 1:
                raise Error(
                    f"{path}: has a request on each line, and so must be the only file; join the "
                    "files, or give their folder to make each one a request"
                )
            return str(path), []
    found = (path for source in sources for path in _matches(source, base, any_kind))
    paths = list(dict.fromkeys(found))
    if len(paths) > MAX_REQUESTS:
        raise Error(f"{sources[0]}: is over the limit of {MAX_REQUESTS:,} requests; give fewer")
    if len(paths) == 1 and not any_kind:
        return paths[0], []
    folder = os.path.commonpath(list(map(os.path.dirname, paths)))
    return folder, [Path(path).relative_to(folder).as_posix() for path in paths]


def checked_requests(model: Model, specs: list[InputSpec] | None) -> Model:
    """Read every request. Returns the model with their sizes, and `expected` in their order."""
    if not isinstance(model.inputs, str) or model.has_lines:
        return _with_expected(model)
    paths = [os.path.join(model.inputs, name) for name in model.request_files] or [model.inputs]
    read = (read_request(path, specs) if specs else read_arrays(path) for path in paths)
    requests = [{name: array.shape for name, array in arrays.items()} for arrays in read]
    if model.request_files:
        if model.share is None:  # a recorded application has run them all
            _refuse_odd_ones(paths, requests, specs or [])
        sizes, size_name = _sizes(requests, specs or [])
        model = replace(model, request_sizes=sizes, size_name=size_name)
    return _with_expected(model)


def _is_glob(path: Path) -> bool:
    return glob.has_magic(str(path)) and not path.exists()


def _matches(source: str, base: Path, any_kind: bool) -> list[str]:
    path = local_path(source, base)
    if path.is_file() or not (path.is_dir() or glob.has_magic(source)):
        return [str(path)]  # a missing file is reported when it is read
    if path.is_dir():
        root, pattern = path, "**/*"
    else:
        root, pattern = base, os.path.expanduser(source.replace("\\", "/"))
    names = glob.glob(pattern, root_dir=root, recursive=True)
    files = (
        name for name in names if os.path.isfile(root / name) or name.lower().endswith(SUFFIXES)
    )
    found = [os.path.abspath(root / n) for n in files if any_kind or n.lower().endswith(SUFFIXES)]
    if not found:
        raise Error(f"{path}: no {'' if any_kind else '.npz '}file is there; check the path")
    return sorted(found, key=_naturally)


def _naturally(path: str) -> list[str]:
    """Return a sort key that puts 9.npz before 10.npz."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", path)]


def _with_expected(model: Model) -> Model:
    """Pair the `expected` files with the requests by name, or in order if no name matches."""
    if not model.expected:
        return model
    requests, expected = model.request_labels, model.members.get("expected", [])
    by_stem = {os.path.splitext(name)[0].casefold(): name for name in expected}
    paired = [by_stem.get(os.path.splitext(name)[0].casefold(), "") for name in requests]
    if any(paired) and not all(paired):
        raise Error(f"{model.expected}: has no answer to {requests[paired.index('')]}; add it")
    if not any(paired) and len(expected) != len(requests):
        raise Error(
            f"{model.expected}: holds the answers to {len(expected) or 1:,} requests, and `inputs` "
            f"has {len(requests) or 1:,}; give one for each"
        )
    if model.ranges:
        raise Error("`expected` is the answer to one request, and a range makes many; remove one")
    expected = paired if any(paired) else expected
    for path in [os.path.join(model.expected, name) for name in expected] or [model.expected]:
        read_arrays(path)
    return replace(model, members=model.members | {"expected": expected}) if expected else model


def _refuse_odd_ones(paths: list[str], requests: list[Shapes], specs: list[InputSpec]) -> None:
    """Raise Error for a request that lacks an array, or whose dimensions contradict each other."""
    ranks = [tuple(sorted((name, len(shape)) for name, shape in each.items())) for each in requests]
    usual = Counter(ranks).most_common(1)[0][0]
    clashes = [_clash(request, specs) for request in requests]
    # if most clash, the model's names are wrong
    is_rare = 2 * sum(map(bool, clashes)) <= len(clashes)
    for path, own, clash in zip(paths, ranks, clashes, strict=True):
        for name, rank in sorted(set(usual) - set(own)):
            raise Error(f"{path}: has no '{name}' of rank {rank}, as the other requests do; add it")
        if clash and is_rare:
            raise Error(f"{path}: {clash}; make them fit each other")


def _clash(request: Shapes, specs: list[InputSpec]) -> str | None:
    first: dict[str, tuple[str, int]] = {}
    for spec in specs:
        for dim, size in zip(spec.shape or [], request.get(spec.name, ()), strict=False):
            if isinstance(dim, str) and first.setdefault(dim, (spec.name, size))[1] != size:
                return f"{dim} is {first[dim][1]} in '{first[dim][0]}', and {size} in '{spec.name}'"
    return None


def _sizes(requests: list[Shapes], specs: list[InputSpec]) -> tuple[list[int], str]:
    """Return the size of each request, and the name of that size.

    The size is the product of the varying axes of the largest varying input.
    """
    varying = {
        name: axes
        for name, shape in requests[0].items()
        if all(len(each.get(name, ())) == len(shape) for each in requests)
        if (axes := [a for a in range(len(shape)) if len({r[name][a] for r in requests}) > 1])
    }
    if not varying:
        return [0] * len(requests), ""
    name = max(varying, key=lambda name: sum(math.prod(each[name]) for each in requests))
    dims = dict(enumerate(dim for spec in specs if spec.name == name for dim in spec.shape or []))
    labels = [d if isinstance(d := dims.get(a), str) else f"{name}[{a}]" for a in varying[name]]
    sizes = [math.prod(each[name][axis] for axis in varying[name]) for each in requests]
    return sizes, " x ".join(labels)
