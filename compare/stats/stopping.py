"""When to look at the data, and when more pairs would be wasted."""

import math

from compare.records.jobs import Rule
from compare.records.metrics import METRICS
from compare.records.results import MetricResult
from compare.stats.intervals import critical_t

LOOKS = (4, 6, 8, 10, 12, 16, 20, 26, 32, 40)
GIVE_UP_FROM = 12  # pairs; before that, the spread itself is too unsure


def looks(max_pairs: int) -> list[int]:
    """The numbers of pairs at which to decide. The end of the budget is the last."""
    schedule = list(LOOKS)
    while schedule[-1] < max_pairs:
        schedule.append(round(schedule[-1] * 1.25))
    return [*(look for look in schedule if look < max_pairs), max_pairs]


def undecided(results: dict[str, MetricResult], rule: Rule) -> list[str]:
    """The metrics that call for more pairs."""
    return [
        metric
        for metric, result in results.items()
        if (metric == rule.main and result.verdict == "inconclusive")
        or (metric in rule.gates and result.leans_worse)
    ]


def hopeless(metric: str, result: MetricResult, pairs_left: int, rule: Rule) -> bool:
    """Whether the metric would stay undecided even if the remaining pairs were lucky."""
    found = result.estimate
    if not rule.strict and result.count >= LOOKS[2] and _is_small_gain(metric, result, rule):
        return True
    if not found or not found.error or result.count < GIVE_UP_FROM:
        return False
    growth = (result.count + pairs_left) / result.count
    # Lucky: a quarter less spread than so far, and an estimate that moves well the right way.
    error, df = 0.75 * found.error / math.sqrt(growth), (found.df + 1) * growth - 1
    size, slack = abs(found.log_ratio), 2 * found.error * math.sqrt(1 - 1 / growth)
    threshold = math.log1p(rule.threshold(metric))
    can_clear = max(0.0, size - slack) + critical_t(df, 0.025) * error <= threshold
    can_prove = size + slack > max(threshold, critical_t(df, rule.alpha) * error)
    if metric != rule.main:  # it stops mattering once its estimate is back within the threshold
        can_clear = size - slack <= threshold
    return not (can_clear or can_prove)


def _is_small_gain(metric: str, result: MetricResult, rule: Rule) -> bool:
    """Surely no worse, and about a threshold better: only the word for it is still open."""
    if result.low is None or result.high is None or result.ratio is None:
        return False
    is_better = result.high < 1 if METRICS[metric].better == "lower" else result.low > 1
    return is_better and abs(result.ratio - 1) <= rule.threshold(metric)
