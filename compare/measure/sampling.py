"""Takes pairs until the rule has decided, or cannot, each with the least work that will do."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from compare.records.jobs import Job, Settings
from compare.records.metrics import METRICS
from compare.records.results import MetricResult
from compare.records.rule import LOOKS, Rule, looks
from compare.records.samples import Pair, Spread
from compare.records.work import Work
from compare.stats import stopping
from compare.stats.intervals import interval
from compare.stats.verdicts import has_room, judge_pairs

Results = dict[str, MetricResult]

SCREENINGS = 6  # after this many, a metric that still looks worse gets the costly pairs
GLARING = 0.5  # a screening that reads this much worse gets them at once


class NextPair(NamedTuple):
    work: Work
    precision: float  # the standard error that its rounds should reach


def first_work(rule: Rule) -> Work:
    """The work that gives a reading of every gate, and of every metric that gates by default."""
    work = Work()
    for name, metric in METRICS.items():
        if metric.gated_in or name in rule.gates:
            work |= metric.least_work
    return work


def pairs_to_take(
    pairs: Sequence[Pair], job: Job, learnt: Mapping[str, Spread]
) -> Iterator[NextPair]:
    """Say what to measure next, until nothing is. The caller adds each new pair to `pairs`."""
    settings = job.settings
    yield NextPair(first_work(job.rule), _precision(job, 0, []))
    if job.rule.is_about_answers:
        return
    rule = job.model_rule(measured=pairs[0].ref.metrics.keys() & pairs[0].target.metrics.keys())
    schedule, names = looks(settings.max_pairs), dict.fromkeys([rule.main, *rule.gated_metrics])
    proven: set[str] = set()
    while len(pairs) < settings.max_pairs:
        results = judge_pairs(pairs, rule, learnt, names)
        pairs_left = settings.max_pairs - len(pairs)
        wanted = [
            name
            for name, result in results.items()
            if stopping.is_open(name, result, rule)
            and not stopping.is_hopeless(name, result, pairs_left, rule)
            and _can_be_read_again(name, pairs)
            and not stopping.only_repeats_the_main(name, results, rule)
        ]
        # A change counts as proven only at a look. Until the next one it is measured on.
        changed = {
            name for name, each in results.items() if each.verdict in ("regressed", "improved")
        }
        if len(pairs) in schedule:
            proven = changed
        wanted += changed - proven
        is_early = len(pairs) < schedule[0]
        if not wanted and (not is_early or _is_cleared_early(results, len(pairs), settings, rule)):
            return
        work = _next_work(results, wanted) | Work(timed=is_early)
        yield NextPair(work, _precision(job, len(pairs), wanted))


def _can_be_read_again(name: str, pairs: Sequence[Pair]) -> bool:
    """Whether the last pair that did the work had it. A compile, for one, happens only once."""
    last = next(pair for pair in reversed(pairs) if pair.work.covers(METRICS[name].least_work))
    return name in last.ref.metrics and name in last.target.metrics


def _is_cleared_early(results: Results, pairs: int, settings: Settings, rule: Rule) -> bool:
    """Whether to stop before the first look. Only `unchanged` can, so false alarms gain nothing."""
    if pairs < 2 or rule.main not in results or settings.min_time_s or settings.min_iterations:
        return False
    mains = ((name, results[name]) for name in rule.mains if name in results)
    return all(each.verdict == "unchanged" and has_room(name, each, rule) for name, each in mains)


def _next_work(results: Results, wanted: list[str]) -> Work:
    work = Work()
    for name, result in results.items():
        metric = METRICS[name]
        if name in wanted:
            work |= metric.needs if _is_worth_confirming(name, result) else metric.least_work
        elif result.verdict == "inconclusive" and result.count < LOOKS[0]:
            # It would pass as it is, but a pair of forks can add to it at little cost.
            work |= Work() if metric.least_work.fresh else metric.least_work
    return work


def _is_worth_confirming(name: str, result: MetricResult) -> bool:
    """Whether screening has done what it can for a metric that is still open."""
    found, worsening = result.estimate, METRICS[name].worsening
    if found is None or found.confirmed or result.count >= SCREENINGS:
        return True
    bounds = interval(found)
    return worsening(found.change) > GLARING or bool(bounds and min(map(worsening, bounds)) > 0)


def _precision(job: Job, pairs: int, wanted: list[str]) -> float:
    """How closely the next pair is worth measuring. Two rough ones clear most models."""
    counts_every_call = any(METRICS[name].reduce and not METRICS[name].by_round for name in wanted)
    if counts_every_call and pairs >= LOOKS[0]:
        return 0.0  # the longer a process runs, the surer a rare stall is to recur in it
    return job.model_rule().threshold(job.settings.mode) / (2 if pairs < 2 else 4)
