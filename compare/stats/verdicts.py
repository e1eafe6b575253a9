"""The rule: one function of pairs and a Rule gives every metric's verdict."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from compare.records.jobs import ROLES, Role, Rule
from compare.records.metrics import METRICS
from compare.records.results import Estimate, MetricResult, Verdict
from compare.records.samples import Pair, Reading, Spread
from compare.stats import intervals
from compare.stats.pairs import estimate, floors, pairs_for
from compare.stats.spread import borrow_spread
from compare.stats.stopping import LOOKS


def judge_pairs(
    pairs: Sequence[Pair],
    rule: Rule,
    learnt: Mapping[str, Spread] | None = None,
    metrics: Iterable[str] = METRICS,
) -> dict[str, MetricResult]:
    results = {}
    for metric in filter(METRICS.__contains__, metrics):
        chosen, _ = pairs_for(metric, pairs)
        if not chosen:
            continue
        refs = [pair.ref.metrics[metric] for pair in chosen]
        if found := estimate(metric, pairs):
            typical = statistics.median(refs)
            results[metric] = judge(metric, found, typical, len(chosen), rule)
            if learnt and metric in learnt and len(chosen) < LOOKS[0]:
                # Other models' spread may clear this one, and never convict it.
                found = borrow_spread(found, len(chosen), learnt[metric])
                cleared = judge(metric, found, typical, len(chosen), rule)
                results[metric] = cleared if cleared.verdict == "unchanged" else results[metric]
            continue
        results[metric] = _without_ratio(refs, [pair.target.metrics[metric] for pair in chosen])
    return results


def judge_unpaired(
    readings: Mapping[Role, Sequence[Reading]], rule: Rule, has_drifted: bool
) -> dict[str, MetricResult]:
    results = {}
    for metric in METRICS:
        sides = [[r for r in readings.get(role, ()) if metric in r.metrics] for role in ROLES]
        refs, targets = ([each.metrics[metric] for each in side] for side in sides)
        if not (refs and targets):
            continue
        if min(refs + targets) <= 0:
            results[metric] = _without_ratio(refs, targets)
            continue
        logs = [[math.log(value) for value in values] for values in (refs, targets)]
        found = intervals.welch(logs[0], logs[1], *floors(metric, sides[0] + sides[1]))
        if has_drifted and METRICS[metric].unit != "MiB":
            # A machine that wanders within one measurement has wandered further between two.
            allowance = math.log1p(rule.drift) + max(map(statistics.pstdev, logs))
            found = replace(found, allowance=allowance)
        count = min(len(refs), len(targets))
        results[metric] = judge(metric, found, statistics.geometric_mean(refs), count, rule)
    return results


def _without_ratio(refs: list[float], targets: list[float]) -> MetricResult:
    ref, target = statistics.fmean(refs), statistics.fmean(targets)
    return MetricResult(
        ref, target, "unchanged" if ref == target else "inconclusive", count=len(refs)
    )


def judge(metric: str, found: Estimate, ref: float, count: int, rule: Rule) -> MetricResult:
    ratio, threshold = math.exp(found.log_ratio), rule.threshold(metric)
    bounds = intervals.interval(found)
    sign = 1 if METRICS[metric].better == "lower" else -1
    worsening = sign * (ratio - 1)
    ends = [sign * (end - 1) for end in bounds or _reach(found)]
    proven = intervals.p_value(found) < rule.alpha
    verdict: Verdict = "inconclusive"
    if abs(ratio - 1) * ref < METRICS[metric].least_change:
        verdict = "unchanged"
    elif proven and worsening > threshold and found.confirmed:
        verdict = "regressed"
    elif proven and worsening < -threshold:
        verdict = "improved"
    elif bounds and max(map(abs, ends)) <= threshold:
        verdict = "unchanged"
    low, high = bounds or (None, None)
    undecided = verdict == "inconclusive"
    return MetricResult(
        ref=ref,
        target=ref * ratio,
        verdict=verdict,
        ratio=ratio,
        low=low,
        high=high,
        leans_worse=undecided and worsening > threshold,
        suspect=undecided and min(ends) > threshold,
        count=count,
        estimate=found,
    )


def _reach(found: Estimate) -> tuple[float, float]:
    return math.exp(found.log_ratio - found.allowance), math.exp(found.log_ratio + found.allowance)


def geomean(metric: str, results: Sequence[MetricResult], rule: Rule) -> MetricResult | None:
    rated = [(each.ref, each.estimate) for each in results if each.estimate]
    if not rated:
        return None
    estimates = [found for _, found in rated]
    mean = intervals.mean_of(estimates)
    if not all(found.confirmed for found in estimates):
        sure = math.fsum(found.log_ratio for found in estimates if found.confirmed) / len(rated)
        mean = replace(mean, confirmed=math.exp(sure) > 1 + rule.threshold(metric))
    return judge(metric, mean, statistics.geometric_mean(ref for ref, _ in rated), len(rated), rule)
