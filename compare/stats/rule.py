"""The decision rule. "Deciding" in docs/method.md states it, with its assumptions.

One test serves three purposes: to prove a regression, to prove a gain, and to rule out a gross
change. It is valid after any number of pairs, so a budget may end the sampling anywhere.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from compare.records.checks import State, Verdict
from compare.records.metrics import METRICS, Metric, is_exact, times_calls
from compare.records.results import Estimate, MetricResult
from compare.records.rule import MIN_PAIRS, Rule
from compare.records.samples import Pair
from compare.stats import intervals
from compare.stats.pairs import changes, confirming, estimate, pairs_with

FALSE_ALARM_RATE = 0.01  # the chance that identical builds fail a run, whatever its size
MISS_RATE = 0.01  # the chance that a gross change passes a gate
GROSS = 3  # a change of this many thresholds is gross
# Luck is taken not to make a side's typical call ten times as slow, in three pairs running.
BEYOND_LUCK = math.log(10)
BEYOND_LUCK_PAIRS = 3
# How many of the target's peaks must be as low as the ref's lowest. Each halves the chance that
# luck has hidden a change.
MATCHED_MINIMUMS = math.ceil(-math.log2(MISS_RATE))


class Limits(NamedTuple):
    """What one metric of one model is judged against. All are worsenings: positive is worse."""

    metric: Metric
    ref: float  # the ref's typical reading
    threshold: float
    floor: float  # in the metric's unit

    @property
    def effective(self) -> float:
        """The threshold, or the floor where that is wider."""
        is_relative = self.metric.scale == "ratio" and self.ref
        return max(self.threshold, self.floor / self.ref if is_relative else self.floor)

    @property
    def gross(self) -> float:
        if self.metric.better == "higher":  # a rate cannot fall by more than all of itself
            return min(GROSS * self.effective, (1 + self.effective) / 2)
        return GROSS * self.effective


class Proof(NamedTuple):
    """What the tests have shown of one estimate."""

    is_real: bool  # the change is not zero
    is_not_gross: bool | None  # None where that is not tested
    is_likely: bool = False  # it is not proven, but too clear to let it pass
    plain_mean: float | None = None  # of all pairs, where the estimate leaves some out


def significance(name: str, rule: Rule, is_gain: bool = False) -> float:
    """Return one metric's share of the false alarm rate.

    The rate is divided among the models and targets. The main metrics get half of a model's share,
    and the other gates get the rest. A gain fails no run, so it ignores the suite's size.
    """
    if rule.has_main_failed and rule.main in METRICS[name].related:
        return FALSE_ALARM_RATE  # the same change has already failed the run
    others = [gate for gate in rule.gated_metrics if gate not in rule.mains and not is_exact(gate)]
    sharing = len(rule.mains) if name in rule.mains else max(1, len(others))
    return FALSE_ALARM_RATE / (1 if is_gain else rule.rows) / (2 * sharing)


def is_proven(values: Sequence[float], found: Estimate, null: float, level: float) -> bool:
    """Test the pairs' changes against the true change `null`, in the direction of the estimate."""
    return _passes_t_test(len(values), found, null, level) and _pairs_agree(
        values, found, null, level
    )


def _passes_t_test(count: int, found: Estimate, null: float, level: float) -> bool:
    """Spend a part of `level` on each number of pairs. The parts add up to 1."""
    if count < MIN_PAIRS:
        return False
    part = (MIN_PAIRS - 1) / (count * (count - 1))
    return intervals.p_value(replace(found, change=found.change - null)) < level * part


def _pairs_agree(values: Sequence[float], found: Estimate, null: float, level: float) -> bool:
    """Guard the t-test against processes that are fast or slow by luck, and so agree too well.

    A pair agrees if it is over a quarter of the way from `null` to the estimate. Luck of that kind
    makes at most one pair in four agree. Half of a stake is bet on three in four agreeing, and half
    on all. By Ville's inequality, the chance that it ever grows to 1 / `level` is at most `level`.
    """
    agreeing = sum((value - null) / (found.change - null) > 0.25 for value in values)
    others = len(values) - agreeing
    doubled_stake = 3 ** (agreeing - others) + (0 if others else 4**agreeing)
    return doubled_stake >= 2 / level


def judge_pairs(
    pairs: Sequence[Pair], rule: Rule, names: Iterable[str] = METRICS
) -> dict[str, MetricResult]:
    """Judge each metric in `names` that the pairs have readings of."""
    main = _judge_metric(rule.main, pairs, rule)
    rule = after_main(rule, main)
    judged = {n: main if n == rule.main else _judge_metric(n, pairs, rule) for n in names}
    return {name: result for name, result in judged.items() if result}


def after_main(rule: Rule, main: MetricResult | None) -> Rule:
    """Return the rule for the other metrics, once the main one is judged.

    The threshold of a cost, such as CPU time, widens by as much speed as it has bought.
    """
    if main and main.verdict == "regressed" and rule.main in rule.gates:
        return replace(rule, has_main_failed=True)
    if not (main and main.ratio and times_calls(rule.main) and main.is_past_threshold):
        return rule
    speed_up = main.ratio ** -METRICS[rule.main].sign
    widened = {
        name: round((1 + rule.threshold(name)) * speed_up - 1, 2)
        for name, metric in METRICS.items()
        if metric.buys_speed and speed_up > 1
    }
    return replace(rule, thresholds=rule.thresholds | widened)


def _judge_metric(name: str, pairs: Sequence[Pair], rule: Rule) -> MetricResult | None:
    """Go by the confirming pairs if they decide the metric, and otherwise by all pairs."""
    usable = pairs_with(name, pairs)
    full = confirming(name, usable)
    confirmed = _judge_sample(name, full, rule, can_convict=True) if full else None
    if len(full) == len(usable) or (confirmed and confirmed.verdict != "inconclusive"):
        return confirmed
    return _judge_sample(name, usable, rule, can_convict=False)


def _judge_sample(name: str, pairs: Sequence[Pair], rule: Rule, can_convict: bool) -> MetricResult:
    refs, targets = ([getattr(p, role).metrics[name] for p in pairs] for role in ("ref", "target"))
    through_binding = pairs[0].ref.through_binding or pairs[0].target.through_binding
    values = changes(name, pairs)
    if not values:
        return judge_counts(name, refs, targets, rule, through_binding)
    limits = limits_of(name, statistics.median(refs), rule, through_binding)
    found = replace(estimate(name, pairs), confirmed=can_convict)
    result = decide(found, _proof(name, values, found, limits, rule), limits, len(pairs))
    if result.verdict == "inconclusive" and limits.metric.noise_only_adds:
        return _judge_minimums(refs, targets, limits) or result
    return result


def _proof(
    name: str, values: Sequence[float], found: Estimate, limits: Limits, rule: Rule
) -> Proof:
    metric, worsening = limits.metric, limits.metric.worsening(found.change)
    level, count = significance(name, rule, is_gain=worsening < 0), len(values)
    is_real = is_proven(values, found, 0.0, level)
    if name in rule.mains and count >= BEYOND_LUCK_PAIRS and (bounds := intervals.interval(found)):
        is_real |= min(metric.sign * end for end in bounds) > BEYOND_LUCK
    gross = metric.change_at(limits.gross)
    is_not_gross = worsening < limits.gross and is_proven(values, found, gross, MISS_RATE)
    return Proof(
        is_real=is_real and (found.confirmed or worsening < 0),
        is_not_gross=is_not_gross or (metric.one_reading_passes and worsening <= limits.effective),
        is_likely=_passes_t_test(count, found, 0.0, level)
        or (metric.one_reading_passes and count == 1),
        # A leak shows in every process, so one wild reading of growth is noise, and is trimmed.
        plain_mean=None if metric.one_reading_passes else statistics.fmean(values),
    )


def _judge_minimums(
    refs: Sequence[float], targets: Sequence[float], limits: Limits
) -> MetricResult | None:
    """Clear a peak that luck can only add to, if the target often matches the ref's lowest."""
    room = 1 + limits.effective
    matched = sum(target <= min(refs) * room for target in targets)
    is_in_range = min(refs) / room <= min(targets) and max(targets) <= max(refs) * room
    if matched < MATCHED_MINIMUMS or not is_in_range:
        return None
    found = Estimate(math.log(min(targets) / min(refs)))
    result = decide(found, Proof(False, True), limits._replace(ref=min(refs)), len(refs))
    return replace(result, verdict="unchanged", state="passed")


def limits_of(name: str, ref: float, rule: Rule, through_binding: bool) -> Limits:
    metric = METRICS[name]
    return Limits(metric, ref, rule.threshold(name), metric.floor_at(ref, through_binding))


def decide(found: Estimate, proof: Proof, limits: Limits, count: int) -> MetricResult:
    """Read the verdict and the check's state off the interval that the reports print."""
    metric, limit = limits.metric, limits.effective
    worsening, bounds = metric.worsening(found.change), _interval(found, proof, limits)
    best, worst = sorted(map(metric.worsening, bounds or (found.change, found.change)))
    target = metric.changed(limits.ref, found.change)
    # A floor below the threshold must not clear a call time, since a noisy estimate can hit it.
    has_floor = limit > limits.threshold or not metric.times_calls
    is_under_floor = has_floor and abs(target - limits.ref) < limits.floor
    is_gross = proof.is_not_gross is False or _is_gross(proof.plain_mean, limits)
    verdict: Verdict = "inconclusive"
    if worsening > limit and best > 0 and proof.is_real:
        verdict = "regressed"
    elif worsening < -limit and worst < 0 and proof.is_real:
        verdict = "improved"
    elif not is_gross and (is_under_floor or (bounds and max(-best, worst) <= limit)):
        verdict = "unchanged"
    leans_worse = verdict == "inconclusive" and worsening > limit
    state: State = "undecided"
    if verdict != "inconclusive":
        state = "failed" if verdict == "regressed" else "passed"
    elif is_gross and not (bounds or proof.is_likely or _is_gross(found.change, limits)):
        state = "not made"
    elif is_gross or (leans_worse and proof.is_likely):
        state = "suspect"
    elif worst <= limit and (bounds or proof.is_not_gross):
        state = "passed"
    result = MetricResult(
        ref=limits.ref,
        target=target,
        verdict=verdict,
        state=state,
        leans_worse=leans_worse,
        count=count,
        estimate=found,
        threshold=limits.threshold,
        floor=limits.floor,
        limit=limit,
        is_past_threshold=abs(worsening) > limits.threshold,
    )
    low, high = bounds or (None, None)
    if metric.scale == "difference":
        return replace(result, difference=found.change, difference_low=low, difference_high=high)
    low, high = intervals.as_ratios(bounds) or (None, None)
    return replace(result, ratio=math.exp(found.change), low=low, high=high)


def _is_gross(change: float | None, limits: Limits) -> bool:
    return change is not None and limits.metric.worsening(change) >= limits.gross


def _interval(found: Estimate, proof: Proof, limits: Limits) -> tuple[float, float] | None:
    """Return the 95% interval, widened to hold whatever the tests have not ruled out."""
    bounds, metric = intervals.interval(found), limits.metric
    if bounds is None:
        return None
    held = list(bounds)
    if abs(metric.worsening(found.change)) > limits.effective and not proof.is_real:
        held.append(0.0)
    if proof.is_not_gross is False and not _is_gross(found.change, limits):
        held.append(metric.change_at(limits.gross))
    # Trimming must not hide processes that are far slower than the rest.
    if proof.plain_mean is not None and metric.sign * (proof.plain_mean - found.change) > 0:
        held.append(proof.plain_mean)
    return min(held), max(held)


def judge_counts(
    name: str, refs: list[float], targets: list[float], rule: Rule, through_binding: bool
) -> MetricResult:
    """Judge a count that was zero somewhere, and so has no ratio, by its difference."""
    ref, target = statistics.fmean(refs), statistics.fmean(targets)
    threshold, floor = rule.threshold(name), METRICS[name].floor_at(ref, through_binding)
    result = MetricResult(
        ref, target, "unchanged", "passed", count=len(refs), threshold=threshold, floor=floor
    )
    if ref == target or abs(target - ref) < floor:
        return result
    if target <= ref * (1 + threshold):
        return replace(result, verdict="inconclusive", state="undecided")
    found = intervals.welch(refs, targets, intervals.MIN_SPREAD, min_error=0.0)
    gaps = [each - ref for each in targets]
    if is_proven(gaps, found, 0.0, significance(name, rule)):
        return replace(result, verdict="regressed", state="failed")
    return replace(result, verdict="inconclusive", state="suspect", leans_worse=True)


def judge_exact(name: str, ref: float, target: float, rule: Rule) -> MetricResult:
    """Judge a figure that has no noise by its threshold alone."""
    threshold, ratio = rule.threshold(name), target / ref
    is_past = round(abs(ratio - 1), 9) > threshold  # rounded, so that exactly 10% is not past 10%
    verdict: Verdict = "unchanged" if not is_past else "regressed" if ratio > 1 else "improved"
    return MetricResult(
        ref,
        target,
        verdict,
        "failed" if verdict == "regressed" else "passed",
        ratio,
        count=1,
        estimate=Estimate(math.log(ratio)),
        threshold=threshold,
        limit=threshold,
        is_past_threshold=is_past,
    )
