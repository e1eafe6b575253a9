"""Writes a side's outputs to an archive in the run's folder."""

import contextlib
import hashlib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compare.errors import Error
from compare.models.arrays import Arrays, add_array
from compare.records.outputs import Members

MAX_SAVED_MIB = 512


class Archive:
    """A .npz file that is being written. Equal arrays are kept only once."""

    def __init__(self, name: str, file: zipfile.ZipFile) -> None:
        self.name, self._file, self._bytes = name, file, 0
        self._kept: set[str] = set()

    def add(self, arrays: Arrays) -> Members:
        members = {name: _digest(array) for name, array in arrays.items()}
        for name, member in members.items():
            if member not in self._kept:
                self._kept.add(member)
                self._bytes += arrays[name].nbytes
                if self._bytes > MAX_SAVED_MIB * 2**20:
                    raise Error(f"they are over the limit of {MAX_SAVED_MIB} MiB")
                add_array(self._file, member, arrays[name])
        return members


@contextlib.contextmanager
def new_archive(folder: Path, name: str) -> Iterator[Archive]:
    """Open an archive, which is deleted unless it is written to the end."""
    path = folder / name
    path.parent.mkdir(exist_ok=True)
    try:
        with zipfile.ZipFile(path, "w") as file:
            yield Archive(name, file)
    except BaseException:
        path.unlink(missing_ok=True)
        raise


def _digest(array: NDArray[Any]) -> str:
    content = hashlib.sha256(np.ascontiguousarray(array).tobytes())
    content.update(f"{array.dtype} {array.shape}".encode())
    return content.hexdigest()[:24]
