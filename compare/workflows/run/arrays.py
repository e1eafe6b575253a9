"""Writes arrays that were given in Python to files in the run's folder."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from compare.config.builds import BuildSource
from compare.config.options import listed
from compare.errors import Error
from compare.models.arrays import ARRAYS_FOLDER, write_arrays
from compare.records.jobs import Role
from compare.store.folder import RunFolder, writing
from compare.store.ownership import MEASUREMENT


class ArrayWriter:
    """Writes arrays to the run's `folder`, which is created only if there is an array to write."""

    def __init__(self, folder: str | os.PathLike[str] | None, resumes: bool = False) -> None:
        self.folder, self._resumes = Path(folder) if folder else None, resumes
        self._is_claimed = False

    def config(self, source: BuildSource, role: Role) -> BuildSource:
        if not (isinstance(source, Mapping) and source.get("models")):
            return source
        return {**source, "models": self.entries(listed(source["models"]), f".{role}")}

    def entries(self, models: Sequence[Any], side: str = "") -> list[Any]:
        """The models' entries, with files in place of arrays."""
        return [
            {
                key: self.files(value, f"{key}-{number}{side}")
                if key in ("inputs", "expected")
                else value
                for key, value in model.items()
            }
            if isinstance(model, Mapping)
            else model
            for number, model in enumerate(models, 1)
        ]

    def files(self, given: Any, name: str) -> Any:
        """Write one request, or each of many. Paths and rules are returned as they are."""
        if given is None or isinstance(given, str | os.PathLike) or _are_rules(given):
            return given
        if isinstance(given, Mapping) or hasattr(given, "__array__"):
            return self._write(f"{name}.npz", given)
        paths, in_order = [], []
        for number, item in enumerate(given):  # it may be a generator that is too large for memory
            if isinstance(item, Mapping):
                paths.append(self._write(f"{name}/{number}.npz", item))
            elif isinstance(item, str | os.PathLike):
                paths.append(os.fspath(item))
            else:
                in_order.append(item)
        if not (paths or in_order) or (paths and in_order):
            raise Error(f"`{name.partition('-')[0]}`: give one or more dicts of arrays, or paths")
        return paths or self._write(f"{name}.npz", in_order)

    def _write(self, name: str, arrays: Any) -> str:
        if not self._is_claimed:
            with RunFolder.claimed(self.folder, MEASUREMENT, self._resumes) as claimed:
                self.folder, self._is_claimed = claimed.path, True
        assert self.folder
        with writing(path := self.folder / ARRAYS_FOLDER / name):
            return str(write_arrays(path, arrays))


def _are_rules(given: Any) -> bool:
    return isinstance(given, Mapping) and all(
        isinstance(rule, Mapping) and rule.keys() <= {"range", "value"} for rule in given.values()
    )
