"""Judges whether two generations differ: by their precision, or by the user's own terms."""

from typing import NamedTuple

from compare.records.outputs import Outputs, Precision
from compare.records.results import OutputsResult, OutputsVerdict
from compare.records.tokens import Tokens
from compare.stats.output_verdicts import NOISE_FACTOR

# The mean KL divergence that still matches.
KL_LIMITS: dict[Precision, float] = {"f32": 1e-6, "f16": 0.03, "quantised": 0.03, "unknown": 1e-6}
GROSS_KL = 2.0  # a larger divergence never passes as noise
# If a side gives no logits, this share of the steps must agree for a match. Near ties can explain
# a share down to the second figure, and the model's own noise down to the third.
MATCHING_TOP1 = 0.85
NEAR_TIES_TOP1 = 0.6
GROSS_TOP1 = 0.3
MIN_CHANGED_TOKENS = 3  # fewer changed tokens than this can all be near ties
# The cache is at fault if the target comes this many times closer to the ref without it.
CACHE_FACTOR = 10


class Term(NamedTuple):
    name: str
    value: float
    limit: float


class Finding(NamedTuple):
    verdict: OutputsVerdict
    broken: tuple[Term, ...] = ()
    is_by_own_terms: bool = False
    is_the_caches_fault: bool = False
    needs_noise: bool = False  # the verdict depends on the model's own noise


def judge_tokens(outputs: Outputs) -> OutputsResult:
    tokens, verdict = outputs.tokens, finding_of(outputs).verdict
    assert tokens
    own_limit = outputs.tolerance if outputs.max_kl is None else outputs.max_kl
    usual_limit = KL_LIMITS[outputs.precision] if tokens.kl else None
    return OutputsResult(
        verdict,
        max_error=tokens.error,
        tolerance=usual_limit if own_limit is None else own_limit,
        output="logits" if tokens.kl or tokens.mismatch else "token",
        requests=1,
        matching=int(verdict == "match"),
        cosine=tokens.cosine,
        top1=tokens.top1,
    )


def finding_of(outputs: Outputs) -> Finding:
    tokens = outputs.tokens
    assert tokens
    if tokens.mismatch or tokens.is_constant:
        return Finding("differ" if tokens.mismatch else "not checked")
    found = _by_own_terms(outputs, tokens) or _by_precision(outputs.precision, tokens)
    with_cache = sum(tokens.kl[step] for step in tokens.kl_uncached)
    if found.verdict != "match" and CACHE_FACTOR * sum(tokens.kl_uncached.values()) < with_cache:
        return found._replace(verdict="differ", is_the_caches_fault=True)
    return found


def _by_own_terms(outputs: Outputs, tokens: Tokens) -> Finding | None:
    """Judge by `tolerance`. Return None if it has no term that applies to these tokens."""
    terms = [
        ("kl", tokens.mean_kl, outputs.max_kl, 1),
        ("error", tokens.error, outputs.tolerance, 1),
        ("cosine", tokens.cosine, outputs.min_cosine, -1),
        ("top1", tokens.top1, outputs.min_top1, -1),
    ]
    given = {
        Term(name, value, limit): sign * round(value - limit, 12) > 0
        for name, value, limit, sign in terms
        if value is not None and limit is not None
    }
    broken = tuple(term for term, is_broken in given.items() if is_broken)
    return Finding("differ" if broken else "match", broken, True) if given else None


def _by_precision(precision: Precision, tokens: Tokens) -> Finding:
    if tokens.mean_kl is None:
        return _by_top_tokens(precision, tokens)
    if tokens.mean_kl <= KL_LIMITS[precision]:
        return Finding("match")
    broken = (Term("kl", tokens.mean_kl, KL_LIMITS[precision]),)
    own = tokens.own.mean_kl if tokens.own else None
    # A divergence grows with the square of the logits' error.
    is_noise = None if own is None else tokens.mean_kl <= NOISE_FACTOR**2 * own
    verdict = _by_noise(precision, tokens, is_noise, is_gross=tokens.mean_kl > GROSS_KL)
    return Finding(verdict, broken, needs_noise=True)


def _by_top_tokens(precision: Precision, tokens: Tokens) -> Finding:
    if tokens.top1 >= MATCHING_TOP1:
        return Finding("match")
    # A side without logits starts anew after a token that differs, so the next step has no cache.
    changed = set(tokens.changed)
    cached = [step for step in range(1, tokens.steps) if step - 1 not in changed]
    agreement = min(tokens.top1, 1 - len(changed.intersection(cached)) / max(1, len(cached)))
    broken = (Term("top1", tokens.top1, MATCHING_TOP1),)
    if agreement >= NEAR_TIES_TOP1 or len(changed) < MIN_CHANGED_TOKENS:
        return Finding("inconclusive", broken)
    is_noise = 1 - agreement <= NOISE_FACTOR * (1 - tokens.own.top1) if tokens.own else None
    verdict = _by_noise(precision, tokens, is_noise, is_gross=agreement < GROSS_TOP1)
    return Finding(verdict, broken, needs_noise=True)


def _by_noise(
    precision: Precision, tokens: Tokens, is_noise: bool | None, is_gross: bool
) -> OutputsVerdict:
    """Judge a change that is past its limit. `is_noise` is None if the noise was not measured."""
    if is_noise is None:
        may_magnify = precision in ("quantised", "unknown") and not is_gross
        return "not checked" if tokens.is_unexamined or may_magnify else "differ"
    if not is_noise:
        return "differ"
    return "not checked" if is_gross else "inconclusive"
