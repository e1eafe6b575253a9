"""Says when a sweep needs no more pairs of a target, because it cannot be the one to recommend."""

from collections.abc import Mapping, Sequence

from compare.records.metrics import METRICS
from compare.records.results import BoundResult, MetricResult
from compare.records.rule import Rule
from compare.records.samples import Record
from compare.stats.pairs import changes, pairs_with

MIN_TRIAL_PAIRS = 2
MAX_TRIAL_PAIRS = 4
LEAD = 1 / 3  # of the threshold; a trial goes on only if some pair is this far ahead of the best


def is_dropped(
    record: Record, results: Mapping[str, MetricResult], bounds: Sequence[BoundResult], rule: Rule
) -> bool:
    """A target that the user named is dropped only once it has failed, so its exit code stands."""
    if rule.stage is None or rule.main not in results:
        return False
    if rule.stage == "trial":
        return _has_lost_its_trial(record, bounds, rule)
    has_failed = rule.main in rule.gates and results[rule.main].verdict == "regressed"
    # While no target is known to meet the limits, a slower one may still be the best that does.
    is_beaten = has_failed and (not bounds or record.id in rule.to_beat)
    return not rule.accepted and (is_beaten or any(each.state == "failed" for each in bounds))


def _has_lost_its_trial(record: Record, bounds: Sequence[BoundResult], rule: Rule) -> bool:
    if any(each.count >= MIN_TRIAL_PAIRS and each.is_past(each.target) for each in bounds):
        return True
    own = changes(rule.main, pairs_with(rule.main, record.pairs))
    if len(own) < MIN_TRIAL_PAIRS or record.id not in rule.to_beat:
        return False
    behind = (METRICS[rule.main].worsening(change - rule.to_beat[record.id]) for change in own)
    return min(behind) > -LEAD * rule.threshold(rule.main)
