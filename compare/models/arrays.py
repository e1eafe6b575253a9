"""Reads and writes files of named arrays."""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compare.errors import Error, suggest

Arrays = dict[str, NDArray[Any]]

MAX_ARRAYS_MIB = 2048
# In a run's folder, for the arrays that were given in Python. No user's file has such a name.
ARRAYS_FOLDER = "compare-perf-arrays"


def read_arrays(path: str) -> Arrays:
    """Read the arrays in a .npz or .npy file."""
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            if loaded.nbytes > MAX_ARRAYS_MIB * 2**20:
                raise Error(f"{path}: is over the limit of {MAX_ARRAYS_MIB:,} MiB; use less")
            return {"arr_0": loaded}
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > MAX_ARRAYS_MIB * 2**20:
                raise Error(
                    f"{path}: unpacks to over the limit of {MAX_ARRAYS_MIB:,} MiB; use less"
                )
            arrays = dict(loaded)
        if not all(isinstance(each, np.ndarray) for each in arrays.values()):
            raise ValueError
    except Error:
        raise
    except Exception as error:  # zipfile, zlib and numpy each raise their own error types
        if re.search("Object arrays|Python objects", str(error)):
            raise Error(
                f"{path}: holds Python objects, which are not safe to load; save text as "
                "array.astype(str), and a map as NAME.keys and NAME.values"
            ) from None
        if isinstance(error, OSError) and error.filename:
            raise Error(f"{path}: {error.strerror}; check the path") from None
        raise Error(
            f"{path}: it is not a .npz file of plain arrays; write it with "
            "numpy.savez(FILE, NAME=ARRAY)"
        ) from None
    return arrays


def with_names(arrays: Arrays, names: list[str], path: str) -> Arrays:
    """Give unnamed arrays the `names` in order. Raise Error for any other unknown name."""
    positional = {f"arr_{index}": name for index, name in enumerate(names)}
    arrays = {key if key in names else positional.get(key, key): v for key, v in arrays.items()}
    for key in arrays.keys() - names:
        raise Error(f"{path}: the model has no '{key}'; {suggest(key, names)}")
    return arrays


def write_arrays(path: Path, arrays: Any) -> Path:
    """Write a .npz file from a mapping, a list in input order, or a single array."""
    if not isinstance(arrays, Mapping):
        in_order = arrays if isinstance(arrays, list | tuple) else [arrays]
        arrays = {f"arr_{index}": array for index, array in enumerate(in_order)}
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, value in arrays.items():
            if isinstance(value, Mapping):
                add_array(archive, f"{name}.keys", list(value))
                add_array(archive, f"{name}.values", list(value.values()))
            else:
                add_array(archive, name, value)
    return path.absolute()


def add_array(archive: zipfile.ZipFile, name: str, value: Any) -> None:
    array = np.asarray(value)
    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
        np.save(file, array.astype(str) if array.dtype == object else array)


def write_test_data(folder: Path, arrays: Arrays) -> None:
    """Write inputs in the layout of ONNX's test suites: one TensorProto file per input."""
    from onnx import numpy_helper

    folder.mkdir()
    for index, (name, array) in enumerate(arrays.items()):
        tensor = numpy_helper.from_array(
            array.astype(object) if array.dtype.kind == "U" else array, name
        )
        (folder / f"input_{index}.pb").write_bytes(tensor.SerializeToString())
