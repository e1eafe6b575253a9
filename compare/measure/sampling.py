"""Takes pairs until the rule has decided or cannot decide, each with the cheapest useful work."""

import itertools
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from compare.measure.effort import effort_for
from compare.measure.passes.context import OnProgress
from compare.measure.schedule.pairs import Schedule
from compare.records.jobs import ROLES, Job
from compare.records.metrics import METRICS, times_calls
from compare.records.options import Settings
from compare.records.results import MetricResult
from compare.records.rule import INTERIM_TESTS, Rule, interim_tests
from compare.records.samples import Pair, Record, Spread
from compare.records.work import Work
from compare.stats import stopping
from compare.stats.intervals import interval
from compare.stats.pairs import changes, pairs_with
from compare.stats.verdicts import has_room, judge_pairs

Results = dict[str, MetricResult]

LONE_PROCESSES = 6  # for a build that has no other side to take turns with
MIN_PAIRS_FOR_SCREENING = INTERIM_TESTS[2]  # a smaller budget has no room for cheap pairs
SCREENINGS = 6  # after this many, a metric that still looks worse gets the costly pairs
GLARING = 0.5  # a screening that reads this much worse gets the costly pairs at once
LONG_LOAD_MS = 200  # slicing leaves a core idle for as long as a load takes
# Forks share their parent's addresses, which can bias every call by over 1% for a whole run. So
# thresholds below this value need fresh processes.
FINEST_FORKED = 0.03


class NextPair(NamedTuple):
    work: Work
    precision: float  # the standard error that its rounds should reach


def first_work(rule: Rule) -> Work:
    """Return the work that gives a reading of every gate and every default gate."""
    work = Work()
    for name, metric in METRICS.items():
        if metric.gated_in or name in rule.gates:
            work |= metric.min_work
    return work


class Sampler:
    """Decides which sample of one model to take next. `pooled` is the earlier models' spread."""

    def __init__(self, job: Job, pooled: Mapping[str, Spread]) -> None:
        self._job, self._pooled = job, pooled
        self._max_samples = effort_for(job.rule).max_samples or job.settings.max_pairs
        self._significant: set[str] = set()  # the metrics that had changed at the last interim test

    def take_sample(self, schedule: Schedule, record: Record, on_progress: OnProgress) -> bool:
        """Add a pair to the record, or a reading of its only live side. False if none is needed."""
        if len(schedule.runners) == len(ROLES):
            if wanted := self.next_pair(record.pairs):
                on_progress(f"pair {len(record.pairs) + 1}")
                record.pairs.append(schedule.pair(len(record.pairs), *wanted))
            return wanted is not None
        for runner in schedule.runners:  # there is none if both sides are stored
            readings = record.readings.setdefault(runner.role, [])
            if len(readings) < min(LONE_PROCESSES, self._max_samples):
                on_progress(f"process {len(readings) + 1}")
                readings.append(schedule.reading(len(readings), first_work(self._job.rule)))
                return True
        return False

    def next_pair(self, pairs: Sequence[Pair]) -> NextPair | None:
        """Say what to measure after these pairs, if anything. Call it once after every pair."""
        job, settings = self._job, self._job.settings
        if not pairs:
            # The run's first model reads the builds' start-up, which takes fresh processes.
            is_fresh = not self._pooled or settings.max_pairs < MIN_PAIRS_FOR_SCREENING
            return NextPair(first_work(job.rule) | Work(fresh=is_fresh), _precision(job, pairs, []))
        if len(pairs) >= self._max_samples:
            return None
        rule = job.model_rule(measured=pairs[0].ref.metrics.keys() & pairs[0].target.metrics.keys())
        names = dict.fromkeys([rule.main, *rule.gated_metrics])
        results = judge_pairs(pairs, rule, self._pooled, names)
        wanted = [
            name
            for name, result in results.items()
            if stopping.is_open(name, result, rule)
            and not stopping.is_futile(name, result, settings.max_pairs - len(pairs), rule)
            and _can_be_read_again(name, pairs)
            and not stopping.only_repeats_the_main(name, results, rule)
        ]
        # A change is significant only at an interim test, so it is measured on until the next one.
        changed = {n for n, each in results.items() if each.verdict in ("regressed", "improved")}
        tests = interim_tests(settings.max_pairs)
        if len(pairs) in tests:
            self._significant = changed
        wanted += changed - self._significant
        is_early = len(pairs) < tests[0]
        if not wanted and (not is_early or _is_cleared_early(results, len(pairs), settings, rule)):
            return None
        is_fine = any(rule.threshold(name) < FINEST_FORKED for name in filter(times_calls, names))
        work = _next_work(results, wanted, rule) | Work(fresh=is_fine, timed=is_early)
        return NextPair(work, _precision(job, pairs, wanted))


def _can_be_read_again(name: str, pairs: Sequence[Pair]) -> bool:
    """Whether another pair would give a reading. A compile, for example, happens only once."""
    last = next(pair for pair in reversed(pairs) if pair.work.covers(METRICS[name].min_work))
    return name in last.ref.metrics and name in last.target.metrics


def _is_cleared_early(results: Results, pairs: int, settings: Settings, rule: Rule) -> bool:
    """Whether to stop before the first interim test.

    Only `unchanged` may, so no false alarm can.
    """
    if pairs < 2 or rule.main not in results or settings.min_time_s or settings.min_iterations:
        return False
    mains = ((name, results[name]) for name in rule.mains if name in results)
    return all(each.verdict == "unchanged" and has_room(name, each, rule) for name, each in mains)


def _next_work(results: Results, wanted: list[str], rule: Rule) -> Work:
    work = Work()
    for name, result in results.items():
        metric = METRICS[name]
        if name in wanted:
            work |= metric.needs if _is_worth_confirming(name, result) else metric.min_work
        elif _is_worth_a_spare_reading(name, result, rule):
            work |= metric.min_work
    return work


def _is_worth_a_spare_reading(name: str, result: MetricResult, rule: Rule) -> bool:
    """Whether an undecided metric that would pass anyway is cheap to read once more."""
    work = METRICS[name].min_work
    if result.verdict != "inconclusive" or result.count >= INTERIM_TESTS[0] or work.fresh:
        return False
    is_costly = work.loading == "sliced" and result.ref > LONG_LOAD_MS
    return not (is_costly and result.low and has_room(name, result, rule))


def _is_worth_confirming(name: str, result: MetricResult) -> bool:
    """Whether an open metric should move on from screenings to the costly pairs."""
    found, worsening = result.estimate, METRICS[name].worsening
    if found is None or found.confirmed or result.count >= SCREENINGS:
        return True
    if METRICS[name].noise_only_adds:  # another fork would have the same heap layout
        return True
    bounds = interval(found)
    return worsening(found.change) > GLARING or bool(bounds and min(map(worsening, bounds)) > 0)


def _precision(job: Job, pairs: Sequence[Pair], wanted: list[str]) -> float:
    """Return the standard error for the next pair to reach. Two rough pairs clear most models."""
    counts_every_call = any(METRICS[name].reduce and not METRICS[name].by_round for name in wanted)
    if counts_every_call and len(pairs) >= INTERIM_TESTS[0]:
        return 0.0  # run long, so that a rare stall is likely to recur
    mode = job.settings.mode
    threshold = job.model_rule().threshold(mode)
    if len(pairs) < 2:
        return threshold / 2
    # More rounds stop helping once the noise between pairs is larger than the noise within one.
    return max(threshold / 3, _usual_gap(changes(mode, pairs_with(mode, pairs))) / 2)


def _usual_gap(logs: Sequence[float]) -> float:
    """Estimate the pairs' spread as the median gap between consecutive pairs."""
    gaps = [abs(a - b) for a, b in itertools.pairwise(logs)]
    return statistics.median(gaps) if len(logs) >= INTERIM_TESTS[0] else 0.0
