"""The error between two outputs, and what it means at a given precision."""

import math
from typing import Any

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
OWN_ERROR_FACTOR = 3
SEVERITY: list[OutputsVerdict] = ["not checked", "match", "inconclusive", "differ"]
CHUNK = 2**20  # elements; an output can be as large as its model


def distance(base: NDArray[Any], other: NDArray[Any]) -> tuple[float | None, str | None]:
    """The relative L2 error, or why there is none. Neither, if both are one constant."""
    if base.shape != other.shape:
        return None, f"has the shape {list(other.shape)}, not {list(base.shape)}"
    base, other = base.reshape(-1), other.reshape(-1)
    if base.dtype.kind in "US" or other.dtype.kind in "US":
        wrong = int(np.sum(base.astype(str) != other.astype(str)))
        return (None, f"has {wrong} of {base.size} strings changed") if wrong else (0.0, None)
    error = norm = 0.0
    least, most = math.inf, -math.inf
    for start in range(0, base.size, CHUNK):
        a, b = (each[start : start + CHUNK].astype(np.float64) for each in (base, other))
        finite = np.isfinite(a)
        if not np.isfinite(b[finite]).all():
            return None, "has a new NaN or infinity"
        if not np.array_equal(a[np.isinf(a)], b[np.isinf(a)]):
            return None, "has lost an infinity"
        a, b = a[finite], b[finite]
        error = math.hypot(error, np.hypot.reduce(a - b, initial=0.0))
        norm = math.hypot(norm, np.hypot.reduce(a, initial=0.0))
        least, most = a.min(initial=least), a.max(initial=most)
    relative = min(error / (norm or 1.0), 1e300)  # an all-zero base has no scale: use the error
    is_constant = least > most or (least == most and base.size > 1)
    return (None if is_constant and relative <= LIMITS["f32"][0] else relative), None


def limits_of(outputs: Outputs) -> tuple[float, float]:
    tolerance = outputs.tolerance
    return LIMITS[outputs.precision] if tolerance is None else (tolerance, tolerance)


def judge_outputs(outputs: Outputs | None) -> OutputsResult:
    if outputs is None or not outputs.errors:
        return OutputsResult("not checked")
    limits = limits_of(outputs)
    judged = [(_verdict(each, limits, outputs.tolerance is None), each) for each in outputs.errors]
    # `expected` outranks the ref: a target that meets it is right, and the ref has the fault.
    right = {
        (each.name, each.call)
        for verdict, each in judged
        if (each.side, each.against, verdict) == ("target", "expected", "match")
    }
    counted = [
        (verdict, each)
        for verdict, each in judged
        if each.side == "target"
        and not (each.against == "ref" and (each.name, each.call) in right and verdict != "match")
    ]
    verdict, worst = max(counted, key=_badness)
    details = [_describe(worst, verdict, limits[0])]
    details += [
        _describe(each, "differ", limits[0])
        for found, each in judged
        if each.side == "ref" and found == "differ"
    ][:1]
    largest = max((each.error for _, each in counted if each.error is not None), default=None)
    return OutputsResult(verdict, largest, limits[0], worst.name, "; ".join(filter(None, details)))


def _badness(judged: tuple[OutputsVerdict, OutputError]) -> tuple[int, int, float]:
    """Orders errors by verdict, and then so that a late call is named only if the first is fine."""
    verdict, found = judged
    return SEVERITY.index(verdict), -found.call, found.error or 0


def _verdict(found: OutputError, limits: tuple[float, float], lenient: bool) -> OutputsVerdict:
    if found.mismatch:
        return "differ"
    if found.error is None:
        return "not checked"
    if found.error <= limits[0]:
        return "match"
    own_noise = OWN_ERROR_FACTOR * (found.own_error or 0) if lenient else 0
    return "inconclusive" if found.error <= max(limits[1], own_noise) else "differ"


def _describe(found: OutputError, verdict: OutputsVerdict, tolerance: float) -> str:
    if verdict == "match":
        return ""
    if verdict == "not checked":
        return "every output is constant, which proves nothing"
    subject = f"the {found.side}'s output '{found.name}'"
    if found.call > 1:
        subject = f"at call {found.call:,}, though not at the first, {subject}"
    base = "the ref's" if found.against == "ref" else "`expected`"
    if found.mismatch:
        return f"{subject} {found.mismatch}, against {base}"
    text = f"{subject} is {found.error:.2g} from {base} (relative L2; tolerance {tolerance:g})"
    if verdict == "differ":
        return text
    if found.own_error and (found.error or 0) <= OWN_ERROR_FACTOR * found.own_error:
        return f"{text}, but the ref is {found.own_error:.2g} from its own unoptimised run"
    return f"{text}, which a healthy quantised model can be"
