"""The rule: one function of pairs and a Rule gives every metric's verdict."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from compare.records.jobs import ROLES, Role
from compare.records.metrics import METRICS, times_calls
from compare.records.results import Estimate, MetricResult, Verdict
from compare.records.rule import INTERIM_TESTS, Rule
from compare.records.samples import Pair, Reading, Spread
from compare.stats import intervals
from compare.stats.pairs import estimate, min_noise, pairs_for, pairs_with
from compare.stats.spread import borrow_spread


def judge_pairs(
    pairs: Sequence[Pair],
    rule: Rule,
    pooled: Mapping[str, Spread] | None = None,
    names: Iterable[str] = METRICS,
) -> dict[str, MetricResult]:
    """Judge each metric in `names` that the pairs have readings of."""
    judged = {name: _judge_paired(name, pairs, rule, (pooled or {}).get(name)) for name in names}
    return {name: result for name, result in judged.items() if result}


def _judge_paired(
    name: str, pairs: Sequence[Pair], rule: Rule, pooled: Spread | None
) -> MetricResult | None:
    chosen, confirmed = pairs_for(name, pairs)
    if not chosen:
        return None
    refs = [pair.ref.metrics[name] for pair in chosen]
    ref, count = statistics.median(refs), len(chosen)
    through_binding = chosen[0].ref.through_binding or chosen[0].target.through_binding
    found = estimate(name, chosen, confirmed)
    if found is None:
        targets = [pair.target.metrics[name] for pair in chosen]
        return _judge_without_ratio(name, refs, targets, rule, through_binding)
    result = judge(name, found, ref, count, rule, through_binding)
    # a pooled spread may clear a metric, but never fail it
    if pooled and _may_borrow(name, result, rule):
        borrowed = borrow_spread(found, count, pooled)
        cleared = judge(name, borrowed, ref, count, rule, through_binding)
        result = cleared if cleared.verdict == "unchanged" else result
    if result.leans_worse and METRICS[name].noise_only_adds and count > 1:
        best = _judge_minimums(name, chosen, rule, through_binding)
        result = result if best.leans_worse else best
    usable = pairs_with(name, pairs)
    if len(usable) > count and _screening_stands(name, result, usable, rule):
        return replace(result, verdict="inconclusive", leans_worse=True)
    return result


def _judge_minimums(
    name: str, pairs: Sequence[Pair], rule: Rule, through_binding: bool
) -> MetricResult:
    """Compare each side's minimum reading, because noise can only add to this metric."""
    ref, target = (min(getattr(pair, role).metrics[name] for pair in pairs) for role in ROLES)
    found = intervals.trimmed_mean([math.log(target / ref)], intervals.MIN_SPREAD)
    return judge(name, found, ref, len(pairs), rule, through_binding)


def _may_borrow(name: str, result: MetricResult, rule: Rule) -> bool:
    """Whether the metric has too few pairs for its own spread, and may use the pooled spread."""
    if result.count < INTERIM_TESTS[0]:
        return True
    is_open = result.verdict == "inconclusive" and result.count < INTERIM_TESTS[2]
    return is_open and has_room(name, result, rule)


def has_room(name: str, result: MetricResult, rule: Rule) -> bool:
    """Whether its estimate is within half of the threshold, as using a pooled spread requires."""
    found = result.estimate
    return bool(found and abs(METRICS[name].worsening(found.change)) <= rule.threshold(name) / 2)


def _screening_stands(name: str, result: MetricResult, usable: list[Pair], rule: Rule) -> bool:
    """Whether the screenings read worse, and the noisier confirming pairs do not refute them.

    They stand if all pairs together read worse, or if their own interval is past the threshold.
    """
    metric = METRICS[name]
    if result.verdict == "regressed" or not result.estimate:
        return False
    if max(map(metric.worsening, _reach(result.estimate))) <= rule.threshold(name):
        return False

    def judged(pairs: list[Pair]) -> MetricResult:
        found = estimate(name, pairs, confirmed=False)
        if found is None:
            return result
        return judge(name, found, result.ref, len(pairs), rule, result.through_binding)

    screenings = [pair for pair in usable if not pair.work.covers(metric.needs)]
    has_interval = len(screenings) > 1 and not metric.noise_only_adds  # forks share one heap
    return judged(usable).leans_worse or (has_interval and judged(screenings).suspect)


def judge_unpaired(
    readings: Mapping[Role, Sequence[Reading]], rule: Rule, has_drifted: bool
) -> dict[str, MetricResult]:
    """Judge readings that were not taken in pairs: imported logs, or a stored side."""
    results = {}
    for name, metric in METRICS.items():
        sides = [[r for r in readings.get(role, ()) if name in r.metrics] for role in ROLES]
        refs, targets = ([each.metrics[name] for each in side] for side in sides)
        if not (refs and targets):
            continue
        scaled = [
            [s for s in map(metric.scaled, side) if s is not None] for side in (refs, targets)
        ]
        both = sides[0] + sides[1]
        through_binding = any(each.through_binding for each in both)
        if sum(map(len, scaled)) < len(both):
            results[name] = _judge_without_ratio(name, refs, targets, rule, through_binding)
            continue
        found = intervals.welch(scaled[0], scaled[1], *min_noise(name, both))
        if has_drifted and metric.drifts:
            # A machine's speed varies more between two runs than within one.
            allowance = math.log1p(rule.drift) + max(map(statistics.pstdev, scaled))
            found = replace(found, allowance=allowance)
        mean = statistics.geometric_mean if metric.scale == "ratio" else statistics.fmean
        count = min(map(len, sides))
        results[name] = judge(name, found, mean(refs), count, rule, through_binding)
    if has_drifted:
        return results
    # No more logs can be taken, so an estimate past the threshold is already suspect.
    return {name: replace(each, suspect=each.leans_worse) for name, each in results.items()}


def _judge_without_ratio(
    name: str, refs: list[float], targets: list[float], rule: Rule, through_binding: bool
) -> MetricResult:
    """Judge a count that was zero somewhere. Its difference can still be proven."""
    ref, target = statistics.fmean(refs), statistics.fmean(targets)
    threshold, floor = rule.threshold(name), METRICS[name].floor_at(ref, through_binding)
    result = MetricResult(
        ref, target, "unchanged", count=len(refs), threshold=threshold, floor=floor
    )
    if ref == target or abs(target - ref) < floor:
        return result
    is_worse = target > ref * (1 + threshold)
    found = intervals.welch(refs, targets, intervals.MIN_SPREAD, min_error=0.0)
    if is_worse and intervals.p_value(found) < rule.alpha:
        return replace(result, verdict="regressed")
    return replace(result, verdict="inconclusive", leans_worse=is_worse)


def judge(
    name: str, found: Estimate, ref: float, count: int, rule: Rule, through_binding: bool
) -> MetricResult:
    """Give one estimate its verdict. `ref` is the ref's typical reading."""
    metric, threshold = METRICS[name], rule.threshold(name)
    target = ref * math.exp(found.change) if metric.scale == "ratio" else ref + found.change
    bounds, worsening = intervals.interval(found), metric.worsening(found.change)
    ends = [metric.worsening(end) for end in _reach(found)]
    is_proven = intervals.p_value(found) < (rule.alpha if worsening > 0 else rule.alpha_of_gains)
    verdict: Verdict = "inconclusive"
    floor = metric.floor_at(ref, through_binding)
    # A floor below the threshold must not clear a call time, since one noisy reading can hit it.
    if abs(target - ref) < floor and (not times_calls(name) or floor > threshold * ref):
        verdict = "unchanged"
    elif is_proven and worsening > threshold and found.confirmed:
        verdict = "regressed"
    elif is_proven and worsening < -threshold:
        verdict = "improved"
    elif bounds and max(map(abs, ends)) <= threshold:
        verdict = "unchanged"
    is_undecided = verdict == "inconclusive"
    result = MetricResult(
        ref=ref,
        target=target,
        verdict=verdict,
        leans_worse=is_undecided and worsening > threshold,
        suspect=is_undecided and min(ends) > threshold,
        count=count,
        estimate=found,
        through_binding=through_binding,
        threshold=threshold,
        floor=floor,
        is_past_threshold=abs(worsening) > threshold,
    )
    if metric.scale == "difference":
        low, high = bounds or (None, None)
        return replace(result, difference=found.change, difference_low=low, difference_high=high)
    low, high = intervals.ratio_interval(found) or (None, None)
    return replace(result, ratio=math.exp(found.change), low=low, high=high)


def _reach(found: Estimate) -> tuple[float, float]:
    """Return the interval. Without one, return the estimate plus and minus its allowance."""
    alone = found.change - found.allowance, found.change + found.allowance
    return intervals.interval(found) or alone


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
    return judge(name, mean, ref, len(rated), rule, all(each.through_binding for each in rated))
