"""Runs the user's own score on one side's outputs."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import returned, user_code
from .adapter import BadOption
from .finishing import Finisher
from .messages import Score, Scored


def score(command: Score) -> Scored:
    function = user_code.load_function(command.path, command.function)
    requests = list(map(user_code.read_request, command.requests))
    outputs, ref_outputs = (
        list(map(_read, each)) for each in (command.outputs, command.ref_outputs)
    )
    try:
        found = Finisher(is_parallel=False).finished(function(requests, outputs, ref_outputs))
    except (Exception, SystemExit) as error:
        raise user_code.located(error) from error
    named = found if isinstance(found, Mapping) else {command.function: found}
    if not (named and all(map(_is_a_number, named.values()))):
        raise BadOption(
            f"{command.function} returned {found!r:.60}; return a number, or a dict of numbers"
        )
    return Scored({str(name): float(value) for name, value in named.items()})


def _read(path: str) -> Any:
    with np.load(path) as arrays:
        return returned.from_arrays(arrays)


def _is_a_number(value: Any) -> bool:
    is_one_value = getattr(value, "shape", None) == () and hasattr(value, "__float__")
    return isinstance(value, numbers.Real) or (is_one_value and not isinstance(value, str))
