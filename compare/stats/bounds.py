"""Judges the target's own figures against `--limit`, with the tests of the decision rule."""

import math
import statistics

from compare.records.checks import State
from compare.records.jobs import ROLES, Role
from compare.records.metrics import METRICS
from compare.records.results import BoundResult, Estimate
from compare.records.rule import Rule
from compare.records.samples import Record
from compare.stats import intervals
from compare.stats.rule import FALSE_ALARM_RATE, MISS_RATE, is_proven

GROSS_EXCESS = 0.25  # a figure that is this far past its limit must be ruled out, or it is suspect
MEDIAN_PAIRS = 8  # if so many do not prove the median past a limit, the tail itself is read
NEAR_ZERO = 1e-6  # stands for a reading of zero, as a part of the limit


def judge_bounds(record: Record, rule: Rule) -> list[BoundResult]:
    results = []
    for name, bound in rule.bounds.items():
        result = _judge(name, name, bound, record, rule)
        if METRICS[name].tail_calls and not result.looks_met and result.state != "failed":
            # A tail is never below the median, which takes far fewer calls to read.
            median = _judge(name, "latency", bound, record, rule)
            is_promising = median.is_past(median.target) and median.count < MEDIAN_PAIRS
            if median.state == "failed" or (is_promising and not result.count):
                result = median
        results.append(result)
    return results


def _readings(name: str, role: Role, record: Record) -> list[float]:
    """Return the readings that are true as absolute figures."""
    metric = METRICS[name]
    if metric.is_exact:
        return list(filter(None, [record.counts.get(name, {}).get(role)]))
    usable = [getattr(p, role) for p in record.pairs if p.work.covers(metric.absolute_work)]
    alone = [r for r in record.readings.get(role, ()) if not 0 < r.calls < metric.tail_calls]
    return [each.metrics[name] for each in (*usable, *alone) if name in each.metrics]


def _judge(name: str, read_as: str, bound: float, record: Record, rule: Rule) -> BoundResult:
    refs, targets = (_readings(read_as, role, record) for role in ROLES)
    if not targets:
        return BoundResult(name, bound, "not made", read_as)
    excesses = [math.log(max(value / bound, NEAR_ZERO)) for value in targets]
    found = intervals.robust_mean(excesses, intervals.MIN_SPREAD)
    ends = intervals.as_ratios(intervals.interval(found))
    return BoundResult(
        name,
        bound,
        _state(read_as, excesses, found, rule),
        read_as,
        len(targets),
        statistics.median(refs) if refs else None,
        bound * math.exp(found.change) if len(set(targets)) > 1 else targets[0],
        *((bound * end for end in ends) if ends else ()),
    )


def _state(name: str, excesses: list[float], found: Estimate, rule: Rule) -> State:
    metric = METRICS[name]
    is_past = metric.sign * found.change > 0
    is_read_once = metric.is_exact or (metric.one_reading_passes and not metric.reduce)
    if is_read_once and not (is_past and metric.drifts):
        return "failed" if is_past else "passed"
    if is_past:
        level = FALSE_ALARM_RATE / (rule.rows * len(rule.bounds))
        return "failed" if is_proven(excesses, found, 0.0, level) else "suspect"
    if is_proven(excesses, found, 0.0, MISS_RATE):
        return "passed"
    if is_proven(excesses, found, metric.sign * math.log1p(GROSS_EXCESS), MISS_RATE):
        return "undecided"
    return "suspect" if len(excesses) > 1 else "not made"
