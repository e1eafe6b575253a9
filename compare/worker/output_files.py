"""Saves a model's outputs as plain arrays, whatever their kind."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import returned


def save(outputs: dict[str, Any], folder: str) -> dict[str, str]:
    """Write a .npy file per tensor, and return the paths by name."""
    os.makedirs(folder, exist_ok=True)
    paths: dict[str, str] = {}
    for output, value in outputs.items():
        for name, array in tensors(output, value):
            paths[name] = os.path.join(folder, f"{len(paths)}.npy")
            np.save(paths[name], array.astype(str) if array.dtype == object else array)
    return paths


def tensors(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, returned.Result):
        yield from returned.as_arrays(value.value, name).items()
    elif isinstance(value, dict):
        keys = sorted(value)
        yield name + ".keys", np.array(keys)
        yield name + ".values", np.array([value[key] for key in keys])
    elif isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            yield from tensors(f"{name}[{index}]", item)
    elif isinstance(value, (np.ndarray, np.generic)):
        yield name, np.asarray(value)
    # An absent optional output, or a sparse one, has nothing to compare.
