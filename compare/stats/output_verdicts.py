"""What the errors between outputs mean: at a given precision, or in the user's own terms."""

import math
from collections.abc import Sequence
from dataclasses import replace

from compare.records.outputs import OutputError, Outputs, Precision, Tally
from compare.records.results import OutputsResult, OutputsVerdict
from compare.stats.distances import STRICTEST

# The relative L2 error that still matches, and the one past which outputs surely differ.
LIMITS: dict[Precision, tuple[float, float]] = {
    "f32": (STRICTEST, STRICTEST),
    "f16": (3e-2, 3e-2),  # healthy runs reach 1.8e-2
    "quantised": (3e-2, 0.35),  # healthy runs drift by 0.14 to 0.17
    "unknown": (STRICTEST, 0.35),
}
ROUNDING = 2e-6  # that one float32 node can have by summing in another order
OWN_ERROR_FACTOR = 3
SCATTER_FACTOR = 10  # a few draws of a small output can lie close by luck
SEVERITY: list[OutputsVerdict] = ["not checked", "match", "inconclusive", "differ"]

Judged = tuple[OutputsVerdict, OutputError]


def limits_of(outputs: Outputs) -> tuple[float, float]:
    tolerance = outputs.tolerance
    return LIMITS[outputs.precision] if tolerance is None else (tolerance, tolerance)


def judge_tensors(outputs: Outputs) -> OutputsResult:
    if not outputs.errors:
        return OutputsResult("not checked")
    judged = counted(outputs.errors, outputs)
    verdict, worst = worst_judged = max(judged, key=badness)
    random = (each for found, each in judged if found == "not checked" and _is_scatter(each))
    refs = (each for each in outputs.errors if each.side == "ref")
    tally = outputs.tally or Tally(requests=1, matching=int(verdict == "match"))
    top1 = 1 - tally.rows_changed / tally.rows if tally.rows else None
    if misses_top1 := top1 is not None and round(top1, 9) < (outputs.min_top1 or 0):
        verdict = "differ"
    sizes = [each.error for found, each in judged if found != "not checked"]
    is_exact = verdict == "match" and not (worst.error or worst.rows_changed)
    return OutputsResult(
        verdict,
        max_error=max((size for size in sizes if size is not None), default=None),
        tolerance=limits_of(outputs)[0],
        output=worst.name,
        requests=tally.requests,
        matching=tally.matching,
        cosine=tally.cosine,
        top1=top1,
        worst_request=None if is_exact else worst.request or None,
        node=outputs.culprit.name if verdict == "differ" and outputs.culprit else None,
        worst=worst_judged,
        random=next(random, None),
        wrong_ref=next((each for each in refs if verdict_of(each, outputs) == "differ"), None),
        misses_top1=misses_top1,
    )


def worst_fault(outputs: Outputs | None) -> OutputError | None:
    """The error that most makes the outputs differ, if they do."""
    if outputs is None or judge_tensors(outputs).verdict != "differ":
        return None
    return max(counted(outputs.errors, outputs), key=badness)[1]


def min_fault(found: OutputError, outputs: Outputs) -> float:
    """The error from which a part of the model, or a part of this fault, is no longer rounding."""
    limit = max(limits_of(outputs)[1], OWN_ERROR_FACTOR * (found.own_error or 0))
    if comes_of_optimising(found) and outputs.precision != "f32":
        limit = (found.error or 0) / 10  # one value that is quantised otherwise shows already
    return min(limit, found.error / 2 if found.error else LIMITS[outputs.precision][1])


def counted(errors: Sequence[OutputError], outputs: Outputs) -> list[Judged]:
    """The target's errors that count, each with its verdict.

    `expected` outranks the ref: a target that meets it is right, and the ref has the fault.
    """

    def place(error: OutputError) -> tuple[object, ...]:
        return error.name, error.call, error.variation, error.request

    judged = [(verdict_of(each, outputs), each) for each in errors if each.side == "target"]
    right = {place(e) for verdict, e in judged if (e.against, verdict) == ("expected", "match")}
    return [
        (verdict, each)
        for verdict, each in judged
        if each.against == "expected" or verdict == "match" or place(each) not in right
    ]


def badness(judged: Judged) -> tuple[float, ...]:
    """Orders errors by verdict, and then so that a late call is named only if the first is fine."""
    verdict, found = judged
    size = math.inf if found.mismatch else found.error or 0
    is_named = bool(found.request)
    return SEVERITY.index(verdict), -found.call, bool(found.rows_changed), size, is_named


def with_request(tally: Tally, errors: Sequence[OutputError], outputs: Outputs) -> Tally:
    """The tally, with one more request. Its measures are against `expected`, if there is one."""
    judged = counted(errors, outputs)
    expected = {each.name for _, each in judged if each.against == "expected"}
    measured = [e for _, e in judged if e.against == "expected" or e.name not in expected]
    changed = sum(each.rows_changed for each in measured)
    is_off = any(verdict in ("differ", "inconclusive") for verdict, _ in judged)
    cosines = [tally.cosine, *(each.cosine for each in measured)]
    return replace(
        tally,
        requests=tally.requests + 1,
        matching=tally.matching + (not (is_off or (changed and outputs.min_top1 is not None))),
        cosine=min((each for each in cosines if each is not None), default=None),
        rows=tally.rows + sum(each.rows for each in measured),
        rows_changed=tally.rows_changed + changed,
    )


def has_own_terms(found: OutputError, outputs: Outputs) -> bool:
    """Whether the user has said how close this output must be."""
    by_cosine = outputs.min_cosine is not None and found.cosine is not None
    return by_cosine or outputs.tolerance is not None or _goes_by_top1(found, outputs)


def _goes_by_top1(found: OutputError, outputs: Outputs) -> bool:
    """Whether its top classes are judged, over all of the requests together."""
    return outputs.min_top1 is not None and found.rows > 0


def _is_within(found: OutputError, outputs: Outputs) -> bool:
    is_labels = are_labels(found, outputs)
    if found.mismatch or is_labels:
        is_few = is_labels and (found.changed or 0) <= (outputs.tolerance or 0)
        return is_few or _goes_by_top1(found, outputs)
    if misses_cosine(found, outputs):
        return False
    is_free = outputs.tolerance is None and has_own_terms(found, outputs)
    return is_free or (found.error or 0) <= limits_of(outputs)[0]


def misses_cosine(found: OutputError, outputs: Outputs) -> bool:
    limit = outputs.min_cosine
    return limit is not None and found.cosine is not None and found.cosine < limit


def verdict_of(found: OutputError, outputs: Outputs) -> OutputsVerdict:
    if found.error is None and not found.mismatch:
        return "not checked"
    if _is_within(found, outputs):
        return "match"
    error = found.error or 0.0
    differs_past = -math.inf if are_labels(found, outputs) else limits_of(outputs)[1]
    if _is_scatter(found):
        return "not checked"
    if found.mismatch or has_own_terms(found, outputs) or comes_of_optimising(found):
        return "differ"
    return "inconclusive" if error <= differs_past or is_within_own_error(found) else "differ"


def are_labels(found: OutputError, outputs: Outputs) -> bool:
    """Whether changed integers name things, so that a near one is as wrong as a far one.

    Narrow ones can be quantities instead: pixels, audio samples, or a quantised tensor.
    """
    if found.changed is None:
        return False
    is_rounded = outputs.precision == "quantised" or has_own_terms(found, outputs)
    return found.step is None or not (is_rounded or found.step <= 1)


def _is_scatter(found: OutputError) -> bool:
    """Whether the ref's own runs are about as far apart."""
    if not found.scatter:
        return False
    error = math.inf if found.mismatch else found.error
    return error is not None and error <= SCATTER_FACTOR * found.scatter


def comes_of_optimising(found: OutputError) -> bool:
    """Whether the ref and both unoptimised runs agree, so that the model magnifies no rounding."""
    errors = (found.own_error, found.error_unoptimised)
    return all(error is not None and error <= STRICTEST for error in errors)


def is_within_own_error(found: OutputError) -> bool:
    """Whether the ref is about as far from its own unoptimised run."""
    return bool(found.own_error) and (found.error or 0) <= OWN_ERROR_FACTOR * (found.own_error or 0)
