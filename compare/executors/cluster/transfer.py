"""Finds a job's files on another host, or copies them there if the host lacks the same bytes."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from compare.config.cache import cache_folder, writing_to
from compare.errors import Error
from compare.models.digests import file_digest, file_digests
from compare.records.jobs import Build, Model
from compare.records.samples import Record

MAX_SENT_MIB = 2048


@dataclass(frozen=True)
class FileSet:
    """A file and the files that belong beside it, or a folder and some of its files."""

    path: str
    digests: dict[str, str]  # by name within its folder
    is_folder: bool = False

    @classmethod
    def of(cls, path: str, members: Sequence[str] = (), beside: Sequence[str] = ()) -> "FileSet":
        return cls(path, file_digests(path, members, beside), bool(members))

    @property
    def folder(self) -> Path:
        return Path(self.path) if self.is_folder else Path(self.path).parent

    def content(self) -> dict[str, bytes]:
        files = {name: self.folder / name for name in self.digests}
        mib = sum(file.stat().st_size for file in files.values()) / 2**20
        if mib > MAX_SENT_MIB or any(os.path.isabs(n) or ".." in Path(n).parts for n in files):
            raise Error(
                f"the host cannot see {self.path}, and it is over {MAX_SENT_MIB:,} MiB or has "
                "weights outside its folder; put it at that path on every host"
            )
        return {name: file.read_bytes() for name, file in files.items()}

    def found_here(self, sent: dict[str, bytes] | None) -> str | None:
        key = hashlib.sha256(repr(sorted(self.digests.items())).encode()).hexdigest()[:24]
        copy = cache_folder("received") / key
        if sent and not self._is_in(copy):  # never rewrite a copy that another lane may be reading
            for name, data in sent.items():
                with writing_to((copy / name).parent):
                    (copy / name).write_bytes(data)  # a partial file fails its hash, and is resent
        for folder in filter(self._is_in, (self.folder, copy)):
            return str(folder if self.is_folder else folder / Path(self.path).name)
        return None

    def _is_in(self, folder: Path) -> bool:
        files = {folder / name: digest for name, digest in self.digests.items()}
        return all(file.is_file() and file_digest(file) == digest for file, digest in files.items())


def file_sets_of(
    builds: Iterable[Build], models: Iterable[Model], stored: Record | None = None
) -> list[FileSet]:
    items = (item for build in builds for item in (*build.packages, *build.added_packages))
    paths = [item for item in items if item.endswith(".whl")]
    paths += [each.file for each in stored.saved_outputs.values()] if stored else []
    members: dict[str, list[str]] = {path: [] for path in paths}
    beside: dict[str, list[str]] = {}
    for model in models:
        for key, path in model.files.items():
            members.setdefault(path, []).extend(model.members.get(key, []))
            beside.setdefault(path, []).extend(model.beside(key))
    return [
        FileSet.of(path, names, beside.get(path, ()))
        for path, names in members.items()
        if os.path.exists(path)
    ]


def moved_build(build: Build, places: dict[str, str]) -> Build:
    """Point a build at this host's files. A missing working folder becomes the worker's own."""
    folders: dict[str, Any] = {
        key: None
        for key, value in vars(build).items()
        if key.endswith("_dir") and value and not os.path.isdir(value)
    }
    own, added = (
        [places.get(i, i) for i in each] for each in (build.packages, build.added_packages)
    )
    return replace(build, packages=own, added_packages=added, **folders)


def moved_record(stored: Record, places: dict[str, str]) -> Record:
    saved = {
        r: replace(a, file=places.get(a.file, a.file)) for r, a in stored.saved_outputs.items()
    }
    return replace(stored, saved_outputs=saved)
