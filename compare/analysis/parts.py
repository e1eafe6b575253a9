"""Judges the parts of a function's time: each of its models, and the time outside them."""

import statistics
from dataclasses import replace

from compare.records.checks import Verdict
from compare.records.jobs import ROLES
from compare.records.results import PartResult
from compare.records.rule import MIN_PAIRS, Rule
from compare.records.samples import Part, Record
from compare.stats.intervals import p_value, trimmed_mean

FALSE_BLAME_RATE = 0.05  # shared among a function's parts
MIN_SHARE = 0.01  # of the function's time; a smaller change is `unchanged`, whatever its ratio
MIN_SPREAD = 0.005  # of the function's time, between pairs


def judge_parts(record: Record, rule: Rule) -> list[PartResult]:
    """Return a result for each part that ran, with the time outside the models last."""
    if not all(record.parts.get(role) for role in ROLES):
        return []
    ref, target = ({part.name: part for part in record.parts[role]} for role in ROLES)
    pairs = min(len(part.ms) for side in (ref, target) for part in side.values())
    whole_ms = [sum(part.ms[at] for part in ref.values()) for at in range(pairs)]
    absent, drift = Part("", [0.0] * pairs, [0.0] * pairs), rule.drift * (record.method == "stored")
    results = []
    for name in ref | target:
        old, new = ref.get(name, absent), target.get(name, absent)
        # As a fraction of the whole, a change has a size even where one side lacks the part.
        added = [(new.ms[at] - old.ms[at]) / whole for at, whole in enumerate(whole_ms)]
        ref_ms, whole = statistics.median(old.ms), statistics.median(whole_ms)
        found = replace(trimmed_mean(added, MIN_SPREAD), allowance=drift * ref_ms / whole)
        verdict: Verdict = "inconclusive"
        if abs(found.change) <= max(MIN_SHARE, rule.threshold("latency") * ref_ms / whole):
            verdict = "unchanged"
        elif p_value(found) < FALSE_BLAME_RATE / len(ref | target) or _is_twofold(old, new, drift):
            verdict = "regressed" if found.change > 0 else "improved"
        target_ms = max(0.0, ref_ms + found.change * whole) if any(new.ms) else 0.0
        calls = statistics.fmean(old.calls), statistics.fmean(new.calls)
        results += [PartResult(name, *calls, ref_ms, target_ms, verdict)] * any(old.ms + new.ms)
    return sorted(results, key=lambda part: not part.is_a_model)


def _is_twofold(old: Part, new: Part, drift: float) -> bool:
    """Whether one side takes twice as long in every pair.

    Noise grows with a part's time, so a very large change can scatter too much for the t-test.
    """
    pairs, factor = list(zip(old.ms, new.ms, strict=False)), 2 * (1 + drift)
    is_slower = all(after > factor * before for before, after in pairs)
    is_faster = all(before > factor * after for before, after in pairs)
    return len(pairs) >= MIN_PAIRS and (is_slower or is_faster)
