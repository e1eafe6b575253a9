"""Which metrics call for more pairs, and when more would be wasted."""

import math
from collections.abc import Mapping

from compare.records.metrics import METRICS
from compare.records.results import MetricResult
from compare.records.rule import INTERIM_TESTS, Rule
from compare.stats.intervals import critical_t, interval

GIVE_UP_FROM = 12  # with fewer pairs, the spread is too uncertain to give up on


def is_open(name: str, result: MetricResult, rule: Rule) -> bool:
    """Whether a main or gated metric calls for more pairs."""
    if result.verdict != "inconclusive":
        return False
    # A default gate may pass on its first reading. Other gates need four readings.
    is_default = METRICS[name].gated_in or METRICS[name].gated_with
    is_barely_read = not is_default and result.count < INTERIM_TESTS[0]
    return name in rule.mains or result.leans_worse or is_barely_read


def only_repeats_the_main(name: str, results: Mapping[str, MetricResult], rule: Rule) -> bool:
    """Whether a default gate only repeats the main metric's change, on the same calls.

    The main metric is more precise, so deciding this gate too would cost pairs and add nothing.
    """
    metric, main = METRICS[name], results.get(rule.main)
    if metric.by_round or rule.main not in metric.accepted_by or name in rule.named_gates:
        return False
    own = results[name].estimate
    if not (own and main and main.estimate):
        return False
    explained = METRICS[rule.main].sign * main.estimate.change
    is_within = metric.sign * own.change <= explained + metric.as_change(rule.threshold(name))
    may_yet_be_proven = main.leans_worse and main.count < GIVE_UP_FROM
    return is_within and (main.verdict == "regressed" or may_yet_be_proven)


def is_futile(name: str, result: MetricResult, pairs_left: int, rule: Rule) -> bool:
    """Whether the metric would stay undecided even if the remaining pairs were lucky."""
    found = result.estimate
    if not rule.strict and result.count >= INTERIM_TESTS[2] and _is_small_gain(name, result, rule):
        return True
    if not found or not found.error or result.count < GIVE_UP_FROM:
        return False
    growth = (result.count + pairs_left) / result.count
    # Lucky means a quarter less spread, and an estimate that moves two errors the right way.
    error, df = 0.75 * found.error / math.sqrt(growth), (found.df + 1) * growth - 1
    size, slack = abs(found.change), 2 * found.error * math.sqrt(1 - 1 / growth)
    threshold = METRICS[name].as_change(rule.threshold(name))
    can_clear = max(0.0, size - slack) + critical_t(df, 0.025) * error <= threshold
    can_prove = size + slack > max(threshold, critical_t(df, rule.alpha) * error)
    if name not in rule.mains:  # a secondary gate passes once its estimate is within the threshold
        can_clear = size - slack <= threshold
    return not (can_clear or can_prove)


def _is_small_gain(name: str, result: MetricResult, rule: Rule) -> bool:
    """Whether it is surely not worse, and only `improved` versus `unchanged` is undecided."""
    metric, found = METRICS[name], result.estimate
    if not (found and (bounds := interval(found))):
        return False
    is_better = max(map(metric.worsening, bounds)) < 0
    return is_better and -metric.worsening(found.change) <= rule.threshold(name)
