"""Compares what the two sides answered, first and late, with each other and with `expected`."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from compare.hosts.process import SideFailed
from compare.measure.passes.context import Context, Pass
from compare.measure.runners.runner import Runner, StartOptions
from compare.measure.runners.worker import workers_among
from compare.measure.schedule.loading import started
from compare.models.graphs import read_graph
from compare.models.inputs import read_arrays
from compare.records.jobs import ROLES, Role
from compare.records.samples import OutputError, Outputs, Precision
from compare.stats.outputs import LIMITS, OWN_ERROR_FACTOR, distance, judge_outputs, limits_of
from compare.worker.messages import Files

Arrays = dict[str, NDArray[Any]]
LEAST_PRECISE_LAST: list[Precision] = ["f32", "unknown", "f16", "quantised"]


def _check_outputs(context: Context) -> None:
    ref, target = (
        {call: _open(files) for call, files in context.schedule.outputs[role].items()}
        for role in ROLES
    )
    errors = _first_errors(context, ref[1], target[1])
    late = _late_errors(context, ref, target)
    tolerances = [each.tolerance for each in context.job.models.values()]
    tolerance = max((each for each in tolerances if each is not None), default=None)
    # The graph's own precision is slow to read, and matters only past the strictest limit.
    is_close = all((each.error or 0) <= LIMITS["f32"][0] for each in errors + late)
    outputs = Outputs(errors, _precision(context, read_graphs=not is_close), tolerance)
    unsteady = _unsteady(ref, limits_of(outputs)[0] / OWN_ERROR_FACTOR)
    if unsteady:
        # Their names may be the ref's or the target's.
        unsteady |= {
            theirs for ours, theirs in _matched(ref[1], target[1]) if ours in unsteady and theirs
        }
        context.record.notes.append(
            f"the ref's output '{min(unsteady)}' changes from call to call, so only its first "
            "was checked"
        )
    errors += [each for each in late if each.name not in unsteady]
    outputs = replace(outputs, errors=errors)
    if tolerance is None and judge_outputs(outputs).verdict == "differ":
        own = _own_errors(context.runners[0], ref[1])
        outputs = replace(outputs, errors=[replace(e, own_error=own.get(e.name)) for e in errors])
    context.record.outputs = outputs


def _open(files: Files) -> Arrays:
    return {name: np.load(path, mmap_mode="r") for name, path in files.items()}


def _first_errors(context: Context, ref: Arrays, target: Arrays) -> list[OutputError]:
    return [
        *_errors(ref, target, "target", "ref"),
        *_against_expected(context, ref, "ref"),
        *_against_expected(context, target, "target"),
    ]


def _late_errors(
    context: Context, ref: dict[int, Arrays], target: dict[int, Arrays]
) -> list[OutputError]:
    """The errors of the target's late calls, which repeated the first call's inputs."""
    return [
        replace(error, call=call)
        for call, arrays in target.items()
        if call > 1
        for error in [
            *_errors(ref[1], arrays, "target", "ref"),
            *_against_expected(context, arrays, "target"),
        ]
    ]


def _unsteady(calls: dict[int, Arrays], limit: float) -> set[str]:
    """The outputs that a side does not repeat, as a random or a stateful model's."""
    first, *later = calls.values()
    return {
        each.name
        for arrays in later
        for each in _errors(first, arrays, "ref", "ref")
        if each.mismatch or (each.error or 0) > limit
    }


def _against_expected(context: Context, arrays: Arrays, role: Role) -> list[OutputError]:
    models = context.job.models
    path = models[role].expected or models["ref"].expected or models["target"].expected
    return _errors(read_arrays(path, list(arrays)), arrays, role, "expected") if path else []


def _matched(base: Arrays, other: Arrays) -> list[tuple[str, str | None]]:
    """Each name in `base` with its own in `other`. Those that were renamed go by position."""
    spare = iter(name for name in other if name not in base)
    return [(name, name if name in other else next(spare, None)) for name in base]


def _errors(
    base: Arrays, other: Arrays, side: Role, against: Literal["ref", "expected"]
) -> list[OutputError]:
    matched = _matched(base, other)
    errors = [
        OutputError(name, side, against, mismatch="is missing")
        if own_name is None
        else OutputError(own_name, side, against, *distance(base[name], other[own_name]))
        for name, own_name in matched
    ]
    if against == "ref":  # a sequence that grew has changed its shape; a new output is no fault
        taken = {own_name for _, own_name in matched}
        extra = [name for name in other if name not in taken and name.endswith("]")]
        errors += [OutputError(name, side, against, mismatch="is extra") for name in extra]
    return errors


def _precision(context: Context, read_graphs: bool) -> Precision:
    found: list[Precision] = []
    for runner in context.runners:
        found.append("f16" if runner.traits.bits < 32 else "f32")
        if read_graphs:
            graph = read_graph(runner.side.model.path)
            found.append(graph.precision if graph else "unknown")
    if {"unknown", "f16"} <= set(found):
        return "quantised"  # the wider of both limits
    return max(found, key=LEAST_PRECISE_LAST.index)


def _own_errors(ref: Runner, optimised: Arrays) -> dict[str, float | None]:
    """How far the ref is from itself with its optimisations off: the model's own sensitivity."""
    try:
        with started({ref: StartOptions(saves_outputs=True, unoptimised=True)}, "alone") as alone:
            plain = _open(workers_among(alone)[0].outputs[1])
    except SideFailed:  # some models only load when optimised
        return {}
    return {name: distance(plain[name], optimised[name])[0] for name in plain if name in optimised}


PASS = Pass(
    lambda context: bool(context.schedule.outputs), _check_outputs, "outputs were not checked"
)
