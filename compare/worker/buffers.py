"""Checks that a call leaves its inputs alone, and that later calls leave its outputs alone."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import returned
from .adapter import Adapter, BadOption
from .messages import BuffersChecked
from .output_files import tensors


def check(runtime: Adapter, feeds: Iterator[dict[str, Any]]) -> BuffersChecked:
    first = next(feeds)
    inputs = {n: v if isinstance(v, np.ndarray) else returned.Result(v) for n, v in first.items()}
    inputs_before = _contents(inputs)
    outputs = runtime.run_as_a_user(first)
    outputs_before, changed_inputs = _contents(outputs), _changed(inputs_before, inputs)
    overwritten: list[str] = []
    for feed in feeds:
        # The user may have given only one request, and a call that repeats it overwrites nothing
        # with anything new. The model need not accept the other values.
        with contextlib.suppress(Exception):
            runtime.run_as_a_user({name: _halved(value) for name, value in feed.items()})
        overwritten = overwritten or _changed(outputs_before, outputs)
    return BuffersChecked(overwritten, changed_inputs)


def _halved(value: Any) -> Any:
    is_real = isinstance(value, np.ndarray) and value.dtype.kind == "f"
    return np.asarray(value / 2, value.dtype) if is_real else value


def _changed(before: dict[str, object], values: dict[str, Any]) -> list[str]:
    now = _contents(values)
    return [name for name in values if before.get(name) != now.get(name)]


def _contents(values: dict[str, Any]) -> dict[str, object]:
    """Copy each value into a form that can be compared, and in which a NaN equals itself."""
    contents: dict[str, object] = {}
    for name, value in values.items():
        with contextlib.suppress(BadOption):  # a function's request may be past the limits
            contents[name] = [
                (array.shape, repr(array.tolist()) if array.dtype == object else array.tobytes())
                for _, array in tensors(name, value)
            ]
    return contents
