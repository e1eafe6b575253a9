"""Applies the rule to estimates that are tested once: logs, stored sides and geomeans."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace

from compare.records.jobs import ROLES, Role
from compare.records.metrics import METRICS
from compare.records.results import Estimate, MetricResult
from compare.records.rule import Rule
from compare.records.samples import Reading
from compare.stats import intervals
from compare.stats.pairs import min_noise
from compare.stats.rule import (
    Limits,
    Proof,
    after_main,
    decide,
    judge_counts,
    limits_of,
    significance,
)

Readings = Mapping[Role, Sequence[Reading]]


def judge_unpaired(readings: Readings, rule: Rule, has_drifted: bool) -> dict[str, MetricResult]:
    """Judge readings that were not taken in pairs: imported logs, or a stored side."""
    rule = after_main(rule, _judge_metric(rule.main, readings, rule, has_drifted))
    judged = {name: _judge_metric(name, readings, rule, has_drifted) for name in METRICS}
    return {name: result for name, result in judged.items() if result}


def _judge_metric(
    name: str, readings: Readings, rule: Rule, has_drifted: bool
) -> MetricResult | None:
    metric = METRICS[name]
    sides = [[r for r in readings.get(role, ()) if name in r.metrics] for role in ROLES]
    refs, targets = ([each.metrics[name] for each in side] for side in sides)
    if not (refs and targets):
        return None
    scaled = [[s for s in map(metric.scaled, side) if s is not None] for side in (refs, targets)]
    both = sides[0] + sides[1]
    through_binding = any(each.through_binding for each in both)
    if sum(map(len, scaled)) < len(both):
        return judge_counts(name, refs, targets, rule, through_binding)
    found = intervals.welch(scaled[0], scaled[1], *min_noise(name, both))
    if has_drifted and metric.drifts:
        # A machine's speed varies more between two runs than within one.
        allowance = math.log1p(rule.drift) + max(map(statistics.pstdev, scaled))
        found = replace(found, allowance=allowance)
    mean = statistics.geometric_mean if metric.scale == "ratio" else statistics.fmean
    limits = limits_of(name, mean(refs), rule, through_binding)
    result = _judge_once(name, found, limits, min(map(len, sides)), rule)
    # No more logs can be taken, so an estimate past the threshold is already suspect.
    return replace(result, state="suspect") if result.leans_worse and not has_drifted else result


def geomean(name: str, results: Sequence[MetricResult], rule: Rule) -> MetricResult | None:
    """Judge the mean of the models' log-ratios. A metric without ratios has none."""
    rated = [each for each in results if each.ratio]
    estimates = [each.estimate for each in rated if each.estimate]
    if not rated:
        return None
    mean = intervals.mean_of(estimates)
    if not all(found.confirmed for found in estimates):
        sure = math.fsum(found.change for found in estimates if found.confirmed) / len(rated)
        mean = replace(mean, confirmed=METRICS[name].worsening(sure) > rule.threshold(name))
    ref = statistics.geometric_mean(each.ref for each in rated)
    floors = [each.floor for each in rated]
    floor = statistics.geometric_mean(floors) if all(floors) else 0.0
    limits = Limits(METRICS[name], ref, rule.threshold(name), floor)
    return _judge_once(name, mean, limits, len(rated), rule)


def _judge_once(name: str, found: Estimate, limits: Limits, count: int, rule: Rule) -> MetricResult:
    """Judge by one t-test. Such readings cannot rule out a gross change, and are not asked to."""
    worsening = limits.metric.worsening
    is_gain = worsening(found.change) < 0
    is_real = intervals.p_value(found) < significance(name, rule, is_gain)
    alone = found.change - found.allowance, found.change + found.allowance
    is_likely = min(map(worsening, intervals.interval(found) or alone)) > limits.effective
    proof = Proof(is_real and (found.confirmed or is_gain), None, is_likely)
    return decide(found, proof, limits, count)
