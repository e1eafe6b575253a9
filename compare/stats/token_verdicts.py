"""Whether two generations' words differ: at a given precision, or in the user's own terms."""

from compare.records.outputs import Outputs, Precision
from compare.records.results import OutputsResult, OutputsVerdict
from compare.records.tokens import Words

# The mean KL divergence that still matches, and the one past which the sides surely differ.
KL_LIMITS: dict[Precision, tuple[float, float]] = {
    "f32": (1e-6, 1e-6),
    "f16": (0.03, 0.03),
    "quantised": (0.03, 2.0),
    "unknown": (1e-6, 2.0),
}
# Likewise for the share of later steps that agree, where a side gives no logits.
TOP1_LIMITS: dict[Precision, tuple[float, float]] = {
    "f32": (0.85, 0.6),
    "f16": (0.85, 0.6),
    "quantised": (0.85, 0.3),
    "unknown": (0.85, 0.3),
}
LEAST_CHANGED = 3  # fewer tokens than this can all be near ties
CACHE_FACTOR = 10  # how much nearer the target must come without its cache, for that to be at fault

Finding = tuple[OutputsVerdict, str]


def judge_words(outputs: Outputs) -> OutputsResult:
    words = outputs.words
    assert words
    verdict, why = _in_own_terms(outputs, words) or _by_precision(outputs.precision, words)
    if words.mismatch:
        verdict, why = "differ", f"the target's logits: {words.mismatch}, against the ref's"
    elif words.is_constant:
        verdict, why = "not checked", "the logits are constant, which proves nothing"
    elif verdict != "match" and _is_the_caches_fault(words):
        uncached = max(words.kl_uncached.values())
        why = f"{why.partition(', which')[0]}; it goes wrong only once its cache is in use"
        verdict, why = "differ", f"{why}: the same tokens as a prompt give {uncached:.2g}"
    own_limit = outputs.tolerance if outputs.most_kl is None else outputs.most_kl
    usual_limit = KL_LIMITS[outputs.precision][0] if words.kl else None
    return OutputsResult(
        verdict,
        max_error=words.error,
        tolerance=usual_limit if own_limit is None else own_limit,
        output="logits" if words.kl or words.mismatch else "token",
        detail=why,
        requests=1,
        matching=int(verdict == "match"),
        cosine=words.cosine,
        top1=words.top1,
        kl=words.mean_kl,
        steps=words.steps,
        parts_at=words.changed[0] + 1 if words.changed else None,
    )


def _in_own_terms(outputs: Outputs, words: Words) -> Finding | None:
    """None if the user gave no term that these words can be held to."""
    terms = [
        ("kl", words.mean_kl, outputs.most_kl, 1),
        ("error", words.error, outputs.tolerance, 1),
        ("cosine", words.cosine, outputs.least_cosine, -1),
        ("top1", words.top1, outputs.least_top1, -1),
    ]
    given = [
        (f"{name} is {value:.3g} (tolerance {limit:g})", sign * round(value - limit, 12) > 0)
        for name, value, limit, sign in terms
        if value is not None and limit is not None
    ]
    broken = [text for text, is_broken in given if is_broken]
    return (("differ", "; ".join(broken)) if broken else ("match", "")) if given else None


def _by_precision(precision: Precision, words: Words) -> Finding:
    if words.mean_kl is None:
        return _by_tokens(precision, words)
    matches_up_to, differs_past = KL_LIMITS[precision]
    if words.mean_kl <= matches_up_to:
        return "match", ""
    why = f"the mean KL divergence is {words.mean_kl:.2g} (tolerance {matches_up_to:g})"
    if words.mean_kl > differs_past:
        return "differ", why
    return (
        "inconclusive",
        f"{why}, which a healthy quantised model can be; --tolerance kl=N decides",
    )


def _by_tokens(precision: Precision, words: Words) -> Finding:
    """A side without logits starts anew after a token that differs, so that step has no cache."""
    changed = set(words.changed)
    cached = [step for step in range(1, words.steps) if step - 1 not in changed]
    matches_from, differs_below = TOP1_LIMITS[precision]
    if words.top1 >= matches_from:
        return "match", ""
    agreement = min(words.top1, 1 - len(changed.intersection(cached)) / max(1, len(cached)))
    why = f"{len(changed):,} of {words.steps:,} tokens differ (tolerance: top1 {matches_from:g})"
    if agreement < differs_below and len(changed) >= LEAST_CHANGED:
        return "differ", why
    return "inconclusive", f"{why}, which near ties can explain; --tolerance top1=N decides"


def _is_the_caches_fault(words: Words) -> bool:
    cached = sum(words.kl[step] for step in words.kl_uncached)
    return CACHE_FACTOR * sum(words.kl_uncached.values()) < cached
