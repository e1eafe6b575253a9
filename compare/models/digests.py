"""Hashes a model's files, so that a stored result can be matched to their content."""

import functools
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from compare.config.cache import file_version
from compare.models.graphs import weight_files
from compare.records.jobs import Model


def model_digests(model: Model) -> dict[str, str]:
    return {key: _digest_of(model, key) for key in model.files}


def changed_files(models: Iterable[Model]) -> list[str]:
    """List the files whose content has changed since they were hashed."""
    return [
        model.files[key]
        for model in models
        for key, digest in model.digests.items()
        if not os.path.exists(model.files[key]) or _digest_of(model, key) != digest
    ]


def changed_since(digests: Mapping[str, str]) -> list[str]:
    """List the paths that are gone, or whose `content_digest` is no longer the given one."""
    return [p for p, old in digests.items() if not os.path.isfile(p) or content_digest(p) != old]


def _digest_of(model: Model, key: str) -> str:
    return content_digest(model.files[key], model.members.get(key, []), model.beside(key))


def content_digest(path: str, members: Sequence[str] = (), beside: Sequence[str] = ()) -> str:
    """Hash a file with its weights and the files `beside` it, or a folder's `members`."""
    digests = file_digests(path, members, beside)
    return hashlib.sha256("".join(digests.values()).encode()).hexdigest()[:32]


def file_digests(
    path: str, members: Sequence[str] = (), beside: Sequence[str] = ()
) -> dict[str, str]:
    """Hash each file that `content_digest` covers, keyed by its name within the folder."""
    names = members or [Path(path).name, *weight_files(path), *beside]
    files = {name: (Path(path) if members else Path(path).parent) / name for name in names}
    return {name: file_digest(file) for name, file in files.items() if file.is_file()}


def file_digest(path: Path) -> str:
    return _hashed(path, file_version(path))


@functools.cache
def _hashed(path: Path, _version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
