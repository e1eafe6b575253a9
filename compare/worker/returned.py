"""Turns what a function returned into named arrays, which can be compared, and back again.

The array FORM says, as JSON, how the others fit together. Each node of it is [kind, content].
"""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import json
import numbers
import os
import types
import uuid
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from .adapter import BadOption
from .messages import FORM

MAX_ARRAYS = 10_000
MAX_DEPTH = 32
AS_TEXT = (enum.Enum, os.PathLike, datetime.date, datetime.time, datetime.timedelta, uuid.UUID)
OTHERWISE = "or set `check_outputs: false`"

Node = list[Any]


@dataclasses.dataclass
class Result:
    """A function's result. It is taken apart only if the outputs are checked."""

    value: Any


def as_arrays(result: Any, name: str) -> dict[str, Any]:
    """Return the arrays in a result. Their names begin with `name`."""
    arrays: dict[str, Any] = {}
    form = _add(result, name, arrays, depth=0)
    return {**arrays, FORM: np.array(json.dumps(form))}


def from_arrays(arrays: Mapping[str, Any]) -> Any:
    """Undo `as_arrays`. Tensors stay numpy arrays, and an object becomes a plain namespace."""

    def value(kind: str, content: Any) -> Any:
        if kind in ("array", "value", "bytes"):
            array = arrays[content]
            return {"array": array.view, "value": array.tolist, "bytes": array.tobytes}[kind]()
        if kind in ("list", "tuple"):
            items = [value(*each) for each in content]
            return items if kind == "list" else tuple(items)
        if kind == "none":
            return None
        fields = {key: value(*each) for key, each in content}
        make = (lambda own: types.SimpleNamespace(**own)) if kind.startswith("object") else dict
        if kind.endswith("s"):
            return [make(dict(zip(fields, row))) for row in zip(*fields.values())]
        return make(fields)

    return value(*json.loads(arrays[FORM].item())) if FORM in arrays else dict(arrays)


def _add(value: Any, name: str, arrays: dict[str, Any], depth: int) -> Node:
    if depth > MAX_DEPTH or len(arrays) > MAX_ARRAYS:
        raise BadOption(
            f"its result is past the limit of {MAX_DEPTH} levels or {MAX_ARRAYS:,} parts; return "
            f"less, {OTHERWISE}"
        )

    def leaf(kind: str, array: Any) -> Node:
        own = name if name not in arrays else f"{name} {len(arrays)}"  # such as the keys 1 and "1"
        arrays[own] = array
        return [kind, own]

    def of_fields(kind: str, fields: dict[Any, Any]) -> Node:
        return [kind, [[k, _add(v, f"{name}.{k}", arrays, depth + 1)] for k, v in fields.items()]]

    if value is None:
        return ["none", None]
    if isinstance(value, AS_TEXT):
        return leaf("value", np.array(str(value)))
    if isinstance(value, (bytes, bytearray)):
        return leaf("bytes", np.frombuffer(value, np.uint8))
    if isinstance(value, (str, numbers.Number, np.generic)):
        return leaf(
            "value", np.array(float(value) if isinstance(value, decimal.Decimal) else value)
        )
    if isinstance(value, (set, frozenset)):
        value = sorted(value, key=repr)
    if (fields := _fields(value)) is not None:
        return of_fields(*fields)
    if isinstance(value, list) and (table := _table(value)) is not None:
        return leaf("value", table)
    if isinstance(value, list) and (columns := _columns(value)):
        return of_fields(*columns)
    if isinstance(value, (list, tuple)):
        items = [_add(item, f"{name}[{at}]", arrays, depth + 1) for at, item in enumerate(value)]
        return ["list" if isinstance(value, list) else "tuple", items]
    array = _tensor(value, name)
    if array.dtype == object:
        return _add(array.tolist(), name, arrays, depth + 1)
    return leaf("array", array)


def _fields(value: Any) -> tuple[str, dict[Any, Any]] | None:
    """Return the kind and the fields of a dict or an object, in an order that never varies."""
    if isinstance(value, Mapping):
        fields = {_key(key): item for key, item in value.items()}
        return "dict", dict(sorted(fields.items(), key=lambda field: repr(field[0])))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return "object", {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
    if isinstance(value, types.SimpleNamespace) or hasattr(type(value), "model_fields"):  # pydantic
        return "object", dict(sorted(vars(value).items()))
    return None


def _key(key: Any) -> Any:
    if isinstance(key, np.generic):
        return key.item()
    if hasattr(key, "get_names"):  # a port of an OpenVINO model
        return min(key.get_names(), default=key.get_node().get_friendly_name())
    return (
        key if isinstance(key, (str, int, float)) and not isinstance(key, enum.Enum) else str(key)
    )


def _table(items: list[Any]) -> Any:
    """Return lists of only numbers, or of only strings, as one array if they have its shape."""
    leaves = items
    for _ in range(MAX_DEPTH):
        if not (leaves and all(isinstance(each, list) for each in leaves)):
            break
        if len({len(each) for each in leaves}) > 1:
            return None
        leaves = [item for each in leaves for item in each]
    kinds = set(map(type, leaves))
    is_numbers = all(issubclass(kind, (int, float, np.number, np.bool_)) for kind in kinds)
    return np.array(items) if leaves and (is_numbers or kinds == {str}) else None


def _columns(rows: list[Any]) -> tuple[str, dict[Any, Any]] | None:
    """Turn rows with the same fields into a list for each field, which needs far fewer files."""
    found = [each for row in rows if (each := _fields(row))]
    if len(found) < len(rows) or len({(kind, *fields) for kind, fields in found}) != 1:
        return None
    kind, keys = found[0]
    return (
        (f"{kind}s", {key: [fields[key] for _, fields in found] for key in keys}) if keys else None
    )


def _tensor(value: Any, name: str) -> Any:
    if isinstance(value, Iterator):
        raise BadOption(f"{name} is an iterator, whose work would not be timed; return a list")
    if hasattr(value, "detach"):  # torch
        value = value.detach().cpu()
        value = value.float() if "bfloat" in str(value.dtype) else value
    if hasattr(value, "numpy"):
        value = value.numpy()
    elif hasattr(value, "element_type") and hasattr(value, "data"):  # OpenVINO
        value = value.data
    if not (hasattr(value, "__array__") or hasattr(value, "__array_interface__")):
        raise BadOption(
            f"{name} is a {type(value).__name__}, which cannot be compared; return arrays, "
            f"numbers, strings, or lists, dicts or dataclasses of them, {OTHERWISE}"
        )
    array = np.asarray(value)
    return (
        array.astype(np.float32)
        if "float" in array.dtype.name and array.dtype.kind != "f"
        else array
    )
