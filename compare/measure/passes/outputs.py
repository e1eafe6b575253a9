"""Compares what the two sides answered, with each other and with `expected`."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from compare.hosts.process import SideFailed
from compare.measure.schedule.pairs import Bench
from compare.models.graphs import read_graph
from compare.models.inputs import read_arrays
from compare.records.jobs import ROLES, Role
from compare.records.samples import OutputError, Outputs, Precision
from compare.stats.outputs import LIMITS, distance, judge_outputs

Arrays = dict[str, NDArray[Any]]
LEAST_PRECISE_LAST: list[Precision] = ["f32", "unknown", "f16", "quantised"]


def check_outputs(bench: Bench) -> Outputs:
    """Needs both sides to have run once."""
    arrays = {role: _open(bench.sides[role].outputs) for role in ROLES}
    errors = _errors(arrays["ref"], arrays["target"], "target", "ref")
    for role in ROLES:
        model = bench.sides[role].model
        if (
            path := model.expected
            or bench.sides["target" if role == "ref" else "ref"].model.expected
        ):
            errors += _errors(read_arrays(path, list(arrays[role])), arrays[role], role, "expected")
    tolerances = [side.model.tolerance for side in bench.sides.values()]
    tolerance = max((each for each in tolerances if each is not None), default=None)
    # The graph's own precision is slow to read, and matters only past the strictest limit.
    is_close = all((each.error or 0) <= LIMITS["f32"][0] for each in errors)
    outputs = Outputs(errors, _precision(bench, read_graphs=not is_close), tolerance)
    if tolerance is None and judge_outputs(outputs).verdict == "differ":
        own = _own_errors(bench, arrays["ref"])
        outputs = replace(outputs, errors=[replace(e, own_error=own.get(e.name)) for e in errors])
    return outputs


def _open(files: dict[str, str] | None) -> Arrays:
    return {name: np.load(path, mmap_mode="r") for name, path in (files or {}).items()}


def _errors(
    base: Arrays, other: Arrays, side: Role, against: Literal["ref", "expected"]
) -> list[OutputError]:
    # A conversion may have renamed outputs; those that share no name go by position.
    spare = [name for name in other if name not in base]
    errors = []
    for name, values in base.items():
        if name in other or spare:
            own_name = name if name in other else spare.pop(0)
            errors.append(OutputError(own_name, side, against, *distance(values, other[own_name])))
        else:
            errors.append(OutputError(name, side, against, mismatch="is missing"))
    if against == "ref":  # a sequence that grew has changed its shape; a new output is no fault
        errors += [
            OutputError(n, side, against, mismatch="is extra") for n in spare if n[-1] == "]"
        ]
    return errors


def _precision(bench: Bench, read_graphs: bool) -> Precision:
    found: list[Precision] = []
    for side in bench.sides.values():
        found.append("f16" if "16" in side.effective.get("precision", "") else "f32")
        if read_graphs:
            graph = read_graph(side.model.path)
            found.append(graph.precision if graph else "unknown")
    if {"unknown", "f16"} <= set(found):
        return "quantised"  # the wider of both limits
    return max(found, key=LEAST_PRECISE_LAST.index)


def _own_errors(bench: Bench, optimised: Arrays) -> dict[str, float | None]:
    """How far the ref is from itself with its optimisations off: the model's own sensitivity."""
    side = bench.sides["ref"]
    kept, side.outputs = side.outputs, None
    try:
        with bench.running(["ref"], False, "alone", {"ref": {"unoptimised": True}}):
            plain = _open(side.outputs)
    except SideFailed:  # some models only load when optimised
        return {}
    finally:
        side.outputs = kept
    return {name: distance(plain[name], optimised[name])[0] for name in plain if name in optimised}
