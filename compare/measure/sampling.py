"""Takes pairs until the rule has decided, or cannot, each with the least work that will do."""

import itertools
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from compare.records.jobs import Job, Settings
from compare.records.metrics import CALL_TIMES, METRICS
from compare.records.results import MetricResult
from compare.records.rule import LOOKS, Rule, looks
from compare.records.samples import Pair, Spread
from compare.records.work import Work
from compare.stats import stopping
from compare.stats.intervals import interval
from compare.stats.pairs import changes, pairs_with
from compare.stats.verdicts import has_room, judge_pairs

Results = dict[str, MetricResult]

SCREENINGS = 6  # after this many, a metric that still looks worse gets the costly pairs
GLARING = 0.5  # a screening that reads this much worse gets them at once
LONG_LOAD_MS = 200  # slicing leaves a core idle for as long as a load takes
# A parent's forks all share its addresses, whose luck can move every call by over 1% for a whole
# run. Under this threshold that would read as proof.
FINEST_FORKED = 0.03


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
    # One model's fresh pair reads the builds' start-up. A few pairs leave no room for a screening.
    is_fresh = not learnt or settings.max_pairs < LOOKS[2]
    yield NextPair(first_work(job.rule) | Work(fresh=is_fresh), _precision(job, pairs, []))
    if job.rule.is_about_answers:
        return
    rule = job.model_rule(measured=pairs[0].ref.metrics.keys() & pairs[0].target.metrics.keys())
    schedule, names = looks(settings.max_pairs), dict.fromkeys([rule.main, *rule.gated_metrics])
    is_fine = any(rule.threshold(name) < FINEST_FORKED for name in names if name in CALL_TIMES)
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
        work = _next_work(results, wanted, rule) | Work(fresh=is_fine, timed=is_early)
        yield NextPair(work, _precision(job, pairs, wanted))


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


def _next_work(results: Results, wanted: list[str], rule: Rule) -> Work:
    work = Work()
    for name, result in results.items():
        metric = METRICS[name]
        if name in wanted:
            work |= metric.needs if _is_worth_confirming(name, result) else metric.least_work
        elif _is_worth_a_spare_reading(name, result, rule):
            work |= metric.least_work
    return work


def _is_worth_a_spare_reading(name: str, result: MetricResult, rule: Rule) -> bool:
    """Whether a metric that would pass as it is can be decided at little cost."""
    work = METRICS[name].least_work
    if result.verdict != "inconclusive" or result.count >= LOOKS[0] or work.fresh:
        return False
    is_costly = work.loading == "sliced" and result.ref > LONG_LOAD_MS
    return not (is_costly and result.low and has_room(name, result, rule))


def _is_worth_confirming(name: str, result: MetricResult) -> bool:
    """Whether screening has done what it can for a metric that is still open."""
    found, worsening = result.estimate, METRICS[name].worsening
    if found is None or found.confirmed or result.count >= SCREENINGS:
        return True
    if METRICS[name].luck_only_adds:  # another fork would have the same luck
        return True
    bounds = interval(found)
    return worsening(found.change) > GLARING or bool(bounds and min(map(worsening, bounds)) > 0)


def _precision(job: Job, pairs: Sequence[Pair], wanted: list[str]) -> float:
    """How closely the next pair is worth measuring. Two rough ones clear most models."""
    counts_every_call = any(METRICS[name].reduce and not METRICS[name].by_round for name in wanted)
    if counts_every_call and len(pairs) >= LOOKS[0]:
        return 0.0  # the longer a process runs, the surer a rare stall is to recur in it
    mode = job.settings.mode
    threshold = job.model_rule().threshold(mode)
    if len(pairs) < 2:
        return threshold / 2
    # Where processes differ among themselves, reading one of them closely is wasted.
    return max(threshold / 3, _usual_gap(changes(mode, pairs_with(mode, pairs))) / 2)


def _usual_gap(logs: Sequence[float]) -> float:
    """The median gap between one pair's reading and the next's, which is about their spread."""
    gaps = [abs(a - b) for a, b in itertools.pairwise(logs)]
    return statistics.median(gaps) if len(logs) >= LOOKS[0] else 0.0
