"""The error between two outputs, and what it means at a given precision."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compare.records.results import OutputsResult, OutputsVerdict
from compare.records.samples import OutputError, Outputs, Precision

# The relative L2 error that still matches, and the one past which outputs surely differ.
LIMITS: dict[Precision, tuple[float, float]] = {
    "f32": (1e-4, 1e-4),
    "f16": (3e-2, 3e-2),  # healthy runs reach 1.8e-2
    "quantised": (3e-2, 0.35),  # healthy runs drift by 0.14 to 0.17
    "unknown": (1e-4, 0.35),
}
STRICTEST = LIMITS["f32"][0]
OWN_ERROR_FACTOR = 3
SCATTER_FACTOR = 10  # a few draws of a small output can lie close by luck
SEVERITY: list[OutputsVerdict] = ["not checked", "match", "inconclusive", "differ"]
CHUNK = 2**20  # elements; an output can be as large as its model


class Distance(NamedTuple):
    """The fields of an OutputError that two arrays give."""

    error: float | None = None
    mismatch: str | None = None
    changed: float | None = None
    step: float | None = None


def distance(base: NDArray[Any], other: NDArray[Any]) -> Distance:
    """The relative L2 error, or why there is none. Neither, if both are one constant."""
    if base.shape != other.shape:
        return Distance(mismatch=f"has the shape {list(other.shape)}, not {list(base.shape)}")
    base, other = base.reshape(-1), other.reshape(-1)
    if base.dtype.kind in "US" or other.dtype.kind in "US":
        wrong = int(np.sum(base.astype(str) != other.astype(str)))
        return (
            Distance(None, f"has {wrong} of {base.size} strings changed") if wrong else Distance(0)
        )
    wide = np.result_type(base, other, np.float64)
    error = norm = step = 0.0
    for start in range(0, base.size, CHUNK):
        a, b = (each[start : start + CHUNK].astype(wide) for each in (base, other))
        finite = np.isfinite(a)
        if not np.isfinite(b[finite]).all():
            return Distance(mismatch="has a new NaN or infinity")
        if not np.array_equal(a[np.isinf(a)], b[np.isinf(a)]):
            return Distance(mismatch="has lost an infinity")
        sizes, gaps = np.abs(a[finite]), np.abs(a[finite] - b[finite])
        error = math.hypot(error, np.hypot.reduce(gaps, initial=0.0))
        norm = math.hypot(norm, np.hypot.reduce(sizes, initial=0.0))
        step = float(gaps.max(initial=step))
    relative = min(error / (norm or 1.0), 1e300)  # an all-zero base has no scale: use the error
    if other.dtype.kind in "biu" and (wrong := int(np.count_nonzero(base != other))):
        is_narrow = other.dtype.kind != "b" and other.dtype.itemsize <= 2
        return Distance(relative, None, wrong / base.size, step if is_narrow else None)
    return Distance() if relative <= STRICTEST and is_constant(base) else Distance(relative)


def is_constant(array: NDArray[Any]) -> bool:
    """Whether its several values are all the same, or it has no finite one."""
    values = array.reshape(-1)
    if values.dtype.kind in "fc":
        values = values[np.isfinite(values)]
    return not values.size or (array.size > 1 and bool((values == values[0]).all()))


def limits_of(outputs: Outputs) -> tuple[float, float]:
    tolerance = outputs.tolerance
    return LIMITS[outputs.precision] if tolerance is None else (tolerance, tolerance)


def judge_outputs(outputs: Outputs | None) -> OutputsResult:
    if outputs is None or not outputs.errors:
        return OutputsResult("not checked")
    judged = [(verdict_of(each, outputs), each) for each in outputs.errors]
    # `expected` outranks the ref: a target that meets it is right, and the ref has the fault.
    right = {
        (each.name, each.call, each.variation)
        for verdict, each in judged
        if (each.side, each.against, verdict) == ("target", "expected", "match")
    }
    counted = [
        (verdict, each)
        for verdict, each in judged
        if each.side == "target"
        and (
            each.against == "expected"
            or verdict == "match"
            or (each.name, each.call, each.variation) not in right
        )
    ]
    verdict, worst = max(counted, key=_badness)
    random = [each for found, each in counted if found == "not checked" and _is_scatter(each)]
    wrong_refs = [each for found, each in judged if each.side == "ref" and found == "differ"]
    details = [
        "" if verdict == "not checked" and random else _describe(worst, verdict, outputs),
        *map(_describe_random, random[:1]),
        *(_describe(each, "differ", outputs) for each in wrong_refs[:1]),
    ]
    sizes = [each.error for found, each in counted if found != "not checked"]
    largest = max((size for size in sizes if size is not None), default=None)
    detail = "; ".join(filter(None, details))
    return OutputsResult(verdict, largest, limits_of(outputs)[0], worst.name, detail)


def _badness(judged: tuple[OutputsVerdict, OutputError]) -> tuple[int, int, float]:
    """Orders errors by verdict, and then so that a late call is named only if the first is fine."""
    verdict, found = judged
    return SEVERITY.index(verdict), -found.call, found.error or 0


def verdict_of(found: OutputError, outputs: Outputs) -> OutputsVerdict:
    if found.error is None and not found.mismatch:
        return "not checked"
    error, (matches_up_to, differs_past) = found.error or 0.0, limits_of(outputs)
    if _are_labels(found, outputs):
        is_within, differs_past = (found.changed or 0) <= (outputs.tolerance or 0), -math.inf
    else:
        is_within = not found.mismatch and error <= matches_up_to
    if is_within:
        return "match"
    if _is_scatter(found):
        return "not checked"
    if found.mismatch or outputs.tolerance is not None or _comes_of_optimising(found):
        return "differ"
    is_own_noise = bool(found.own_error) and error <= OWN_ERROR_FACTOR * (found.own_error or 0)
    return "inconclusive" if error <= differs_past or is_own_noise else "differ"


def _are_labels(found: OutputError, outputs: Outputs) -> bool:
    """Whether changed integers name things, so that a near one is as wrong as a far one.

    Narrow ones can be quantities instead: pixels, audio samples, or a quantised tensor.
    """
    if found.changed is None:
        return False
    is_rounded = outputs.precision == "quantised" or outputs.tolerance is not None
    return found.step is None or not (is_rounded or found.step <= 1)


def _is_scatter(found: OutputError) -> bool:
    """Whether the ref's own runs are about as far apart."""
    if not found.scatter:
        return False
    error = math.inf if found.mismatch else found.error
    return error is not None and error <= SCATTER_FACTOR * found.scatter


def _comes_of_optimising(found: OutputError) -> bool:
    """Whether the ref and both unoptimised runs agree, so that the model magnifies no rounding."""
    errors = (found.own_error, found.error_unoptimised)
    return all(error is not None and error <= STRICTEST for error in errors)


def _describe_random(found: OutputError) -> str:
    how = "differ" if found.scatter == math.inf else f"are {found.scatter:.2g} apart"
    return f"the output '{found.name}' is random, and was not checked: the ref's own runs {how}"


def _describe(found: OutputError, verdict: OutputsVerdict, outputs: Outputs) -> str:
    if verdict == "match":
        return ""
    if verdict == "not checked":
        return "every output is constant, which proves nothing"
    subject = f"the {found.side}'s output '{found.name}'"
    if found.call > 1:
        subject = f"at call {found.call:,}, though not at the first, {subject}"
    if found.variation:
        subject = f"on other inputs ({found.variation}), {subject}"
    base = "the ref's" if found.against == "ref" else "`expected`"
    if found.mismatch:
        return f"{subject} {found.mismatch}, against {base}"
    tolerance = limits_of(outputs)[0]
    text = f"{subject} is {found.error:.2g} from {base} (relative L2; tolerance {tolerance:g})"
    if _are_labels(found, outputs):
        share = float(f"{(found.changed or 0) * 100:.2g}")
        text = f"{subject} has {share:g}% of its integers changed, against {base}"
    if _comes_of_optimising(found):
        return f"{text}; with its optimisations off, it matches"
    if verdict == "differ":
        return text
    if found.own_error and (found.error or 0) <= OWN_ERROR_FACTOR * found.own_error:
        return f"{text}, but the ref is {found.own_error:.2g} from its own unoptimised run"
    return f"{text}, which a healthy quantised model can be"
