"""Judges the errors between outputs: by their limits, and by the ref's own noise."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, get_args

from compare.records.outputs import Measures, OutputError, Outputs, OutputStatus, Precision, Tally
from compare.records.results import OutputsResult, OutputsVerdict
from compare.stats.distances import STRICTEST, measures_of

# The relative L2 error that still matches. Healthy 16-bit runs reach 1.8e-2.
LIMITS: dict[Precision, float] = {
    "f32": STRICTEST,
    "f16": 3e-2,
    "quantised": 3e-2,
    "unknown": STRICTEST,
}
# The worst row or channel, and the top class, may be this many times as far off as the whole.
LIMIT_FACTORS = {"error": 1, "local": 10, "top1": 5}
# Where noise explains an error, the output's scale, distribution and length may move this far.
DISTRIBUTION_LIMITS = {"scale": 0.25, "distribution": 0.25, "length": 0.25}
GROSS_ERROR = 0.35  # a larger error never passes as rounding
ROUNDING = 2e-6  # the error that one float32 node can have from summing in another order
NOISE_FACTOR = 3  # an error is noise up to this many times the ref's own
UNSTEADY_NOISE_FACTOR = 10  # likewise, if the ref's own draws are few or vary widely
SEVERITY: tuple[OutputStatus, ...] = get_args(OutputStatus)
UNINFORMATIVE = ("constant", "overflow")
MATCHING = ("constant", "match", "random")
VERDICTS: dict[OutputStatus, OutputsVerdict] = {
    "match": "match",
    "random": "match",
    "partly constant": "inconclusive",
    "rounding": "inconclusive",
    "differ": "differ",
}


class Judged(NamedTuple):
    status: OutputStatus
    error: OutputError
    excess: float  # its worst measure, in units that suit the error's limit

    @property
    def badness(self) -> tuple[float, ...]:
        """A sort key by status, in which a late call is worst only if the first call is fine."""
        found = self.error
        return SEVERITY.index(self.status), -found.call, self.excess, bool(found.request)


def limit_of(outputs: Outputs) -> float:
    return LIMITS[outputs.precision] if outputs.tolerance is None else outputs.tolerance


def judge_tensors(outputs: Outputs) -> OutputsResult:
    if not outputs.errors:
        return OutputsResult("not checked")
    judged = counted(outputs.errors, outputs)
    status, worst = _overall(judged)
    tally = outputs.tally or Tally(requests=1, matching=int(status in MATCHING))
    top1 = 1 - tally.rows_changed / tally.rows if tally.rows else None
    if misses_top1 := top1 is not None and round(top1, 9) < (outputs.min_top1 or 0):
        by_top1: OutputStatus = "differ" if tally.rows_changed > tally.ref_changed else "ref wrong"
        status = max(status, by_top1, key=SEVERITY.index)
    verdict = VERDICTS.get(status, "not checked")
    sizes = [e.error.error for e in judged if e.status not in (*UNINFORMATIVE, "random")]
    is_exact = verdict == "match" and not (worst.error or worst.rows_changed)
    refs = (each for each in outputs.errors if each.side == "ref")
    return OutputsResult(
        verdict,
        max_error=max((size for size in sizes if size is not None), default=None),
        tolerance=limit_of(outputs),
        output=worst.name,
        requests=tally.requests,
        matching=tally.requests if verdict == "match" and status == "random" else tally.matching,
        cosine=tally.cosine,
        top1=top1,
        worst_request=None if is_exact else worst.request or None,
        node=outputs.culprit.name if verdict == "differ" and outputs.culprit else None,
        status=status,
        worst=worst,
        random=next((each.error for each in judged if each.status == "random"), None),
        wrong_ref=next((each for each in refs if status_of(each, outputs) not in MATCHING), None),
        misses_top1=misses_top1,
    )


def _overall(judged: list[Judged]) -> tuple[OutputStatus, OutputError]:
    """Return the worst finding. An output without any evidence is not covered by the others."""
    status, worst, _ = max(judged, key=lambda each: each.badness)
    if VERDICTS.get(status) not in ("match", "inconclusive"):
        return status, worst
    proven = {output_of(each.error) for each in judged if each.status not in UNINFORMATIVE}
    unproven = [each for each in judged if output_of(each.error) not in proven]
    for each in unproven:
        if each.status == "overflow":
            return each.status, each.error
    if unproven and status != "rounding":
        return "partly constant", unproven[0].error
    return status, worst


def output_of(found: OutputError) -> str:
    """Return the model's output that an error is in. A sequence's items are one output."""
    return re.sub(r"\[\d+\]", "", found.name)


def worst_fault(outputs: Outputs | None) -> OutputError | None:
    """Return the error that most makes the outputs differ, if they do."""
    result = judge_tensors(outputs) if outputs else None
    return result.worst if result and result.verdict == "differ" else None


def min_fault(found: OutputError, outputs: Outputs) -> float:
    """Return the error from which a part of the model shows this fault, and not just rounding."""
    noise = max(found.scatter.get("error", 0), found.rounding.get("error", 0))
    limit = max(limit_of(outputs), NOISE_FACTOR * noise)
    if comes_of_optimising(found) and outputs.precision != "f32":
        limit = (found.error or 0) / 10  # one value that is quantised differently shows already
    return min(limit, found.error / 2 if found.error else LIMITS[outputs.precision])


def counted(errors: Sequence[OutputError], outputs: Outputs) -> list[Judged]:
    """Judge the target's errors that count.

    The ref's `expected` outranks the ref, so a target that meets it is right. A target that misses
    it in the same way as the ref has not regressed, and has not passed either.
    """

    def place(error: OutputError) -> tuple[object, ...]:
        return error.name, error.call, error.variation, error.request

    judged = [Judged(status_of(e, outputs), e, _excess(e)) for e in errors]
    targets, refs = ([e for e in judged if e.error.side == side] for side in ("target", "ref"))
    wrong_refs = {each.error.request for each in refs if each.status not in MATCHING}
    passing = {
        (each.error.against, place(each.error))
        for each in targets
        if each.status in (*MATCHING, "rounding")
    }
    found = []
    for status, error, excess in targets:
        is_off = status not in (*MATCHING, "rounding")
        if error.against == "ref":
            is_outranked = outputs.trusts_expected and ("expected", place(error)) in passing
            found += [] if is_outranked and status != "match" else [Judged(status, error, excess)]
        else:
            is_shared = is_off and ("ref", place(error)) in passing and error.request in wrong_refs
            found.append(Judged("ref wrong" if is_shared else status, error, excess))
    return found


def with_request(tally: Tally, errors: Sequence[OutputError], outputs: Outputs) -> Tally:
    """Add one request to the tally. Its measures are against `expected`, if there is one."""
    judged = counted(errors, outputs)
    expected = {each.error.name for each in judged if each.error.against == "expected"}
    measured = [e for _, e, _ in judged if e.against == "expected" or e.name not in expected]
    changed = sum(each.rows_changed for each in measured)
    is_off = any(each.status not in MATCHING for each in judged)
    cosines = [tally.cosine, *(each.cosine for each in measured)]
    return replace(
        tally,
        requests=tally.requests + 1,
        matching=tally.matching + (not (is_off or (changed and outputs.min_top1 is not None))),
        cosine=min((each for each in cosines if each is not None), default=None),
        rows=tally.rows + sum(each.rows for each in measured),
        rows_changed=tally.rows_changed + changed,
        ref_changed=tally.ref_changed + sum(e.rows_changed for e in errors if e.side == "ref"),
    )


def status_of(found: OutputError, outputs: Outputs) -> OutputStatus:
    """Judge one error. Past its limits, only the model's own noise can excuse it."""
    is_numeric = not found.mismatch or found.mismatch.kind in ("new NaN", "lost infinity")
    if found.overflow is not None and outputs.has_guessed_inputs and is_numeric:
        return "overflow"
    if found.error is None and not found.mismatch:
        return "match" if found.against == "expected" else "constant"
    if _is_within(found, outputs):
        return "match"
    if not found.is_examined:
        return "unexplained"
    if found.scatter.get("error"):
        factor = NOISE_FACTOR if found.is_steady else UNSTEADY_NOISE_FACTOR
        beyond = beyond_noise(found, outputs, found.scatter, factor)
        if not beyond:
            return "unexplained" if found.scatter.get("distribution") == math.inf else "random"
        if not found.scatter.keys() & beyond:  # a stored side lacks these measures
            return "unexplained"
    if not may_be_rounding(found, outputs) or comes_of_optimising(found):
        return "differ"
    is_gross = (found.error or 0) > GROSS_ERROR
    if found.rounding and not beyond_noise(found, outputs, found.rounding, NOISE_FACTOR):
        return "chaotic" if is_gross else "rounding"
    may_magnify = outputs.precision in ("quantised", "unknown")
    return "unexplained" if may_magnify and not (found.is_perturbed or is_gross) else "differ"


def beyond_noise(found: OutputError, outputs: Outputs, noise: Measures, factor: float) -> list[str]:
    """Name the measures that are past both their limits and `factor` times the noise."""
    limits = _limits(outputs) | DISTRIBUTION_LIMITS
    # The noise may have flipped no top class by luck, so `top1` goes by how far it could reach.
    noise = noise | ({"top1": noise["swing"]} if "swing" in noise else {})
    return [
        name
        for name, value in measures_of(found).items()
        if name in limits and value > max(limits[name], factor * noise.get(name, 0))
    ]


def broken_measures(found: OutputError, outputs: Outputs) -> list[str]:
    """Name the measures that are past their limits. A user's tolerance replaces all but `error`."""
    limits = {"error": limit_of(outputs)} if has_own_terms(found, outputs) else _limits(outputs)
    values = measures_of(found)
    return [name for name, limit in limits.items() if values.get(name, 0) > limit]


def may_be_rounding(found: OutputError, outputs: Outputs) -> bool:
    return not (found.mismatch or has_own_terms(found, outputs) or are_labels(found, outputs))


def has_own_terms(found: OutputError, outputs: Outputs) -> bool:
    """Whether the user has said how close this output must be."""
    by_cosine = outputs.min_cosine is not None and found.cosine is not None
    return by_cosine or outputs.tolerance is not None or _goes_by_top1(found, outputs)


def misses_cosine(found: OutputError, outputs: Outputs) -> bool:
    limit = outputs.min_cosine
    return limit is not None and found.cosine is not None and found.cosine < limit


def are_labels(found: OutputError, outputs: Outputs) -> bool:
    """Whether changed integers name things, so that a near value is as wrong as a far value.

    Narrow integers can be quantities instead: pixels, audio samples, or a quantised tensor.
    """
    if found.changed is None:
        return False
    is_rounded = outputs.precision == "quantised" or has_own_terms(found, outputs)
    return found.step is None or not (is_rounded or found.step <= 1)


def comes_of_optimising(found: OutputError) -> bool:
    """Whether the ref and both unoptimised runs agree, so the target's optimiser is at fault."""
    errors = (found.own_error, found.error_unoptimised)
    is_large = (found.error or 0) > STRICTEST
    return is_large and all(error is not None and error <= STRICTEST for error in errors)


def _limits(outputs: Outputs) -> Measures:
    return {name: factor * limit_of(outputs) for name, factor in LIMIT_FACTORS.items()}


def _excess(found: OutputError) -> float:
    values = measures_of(found)
    return max(values.get(name, 0) / factor for name, factor in LIMIT_FACTORS.items())


def _goes_by_top1(found: OutputError, outputs: Outputs) -> bool:
    """Whether the user's top1 term applies, which is judged over all requests together."""
    return outputs.min_top1 is not None and found.rows > 0


def _is_within(found: OutputError, outputs: Outputs) -> bool:
    is_labels = are_labels(found, outputs)
    if found.mismatch or is_labels:
        is_few = is_labels and (found.changed or 0) <= (outputs.tolerance or 0)
        return is_few or _goes_by_top1(found, outputs)
    if misses_cosine(found, outputs):
        return False
    is_free = outputs.tolerance is None and has_own_terms(found, outputs)
    return is_free or not broken_measures(found, outputs)
