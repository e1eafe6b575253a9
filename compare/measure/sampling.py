"""Takes pairs until the rule has decided or cannot decide, each with the cheapest useful work.

The rule's error rates hold wherever sampling stops, so nothing here can raise them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from compare.measure import racing
from compare.measure.effort import effort_for
from compare.measure.passes.context import OnProgress
from compare.measure.schedule.pairs import Schedule
from compare.records.jobs import ROLES, Job
from compare.records.metrics import METRICS, blames_nodes, times_calls
from compare.records.results import BoundResult, MetricResult
from compare.records.rule import MIN_PAIRS, Rule
from compare.records.samples import Pair, Reading, Record
from compare.records.work import Work
from compare.stats.bounds import judge_bounds
from compare.stats.intervals import interval
from compare.stats.related import only_repeats
from compare.stats.rule import judge_pairs

Results = Mapping[str, MetricResult]

LONE_PROCESSES = 6  # for a build that has no other side to take turns with
GIVE_UP_FROM = 12  # with fewer pairs, the spread is too uncertain to give up on


class Sampler:
    """Decides which sample of one model to take next.

    With `reads_builds`, the model also reads the metrics that belong to the builds.
    """

    def __init__(self, job: Job, reads_builds: bool) -> None:
        self._job, rule = job, job.rule
        self._max_samples = effort_for(rule).max_samples or job.settings.max_pairs
        self._unread = {
            name
            for name, metric in METRICS.items()
            if metric.is_of_the_build
            and not (reads_builds or name in (rule.main, *rule.named_gates, *rule.bounds))
        }
        self._first_work = Work(unsliced=any(map(times_calls, rule.bounds)))
        self._lone_work = Work()
        for name in rule.bounds:
            self._lone_work |= METRICS[name].absolute_work
        for name, metric in METRICS.items():
            if (metric.gated_in or name in rule.gates) and name not in self._unread:
                self._first_work |= metric.min_work
        self._owes_nodes = False  # the calls look slower, so the budget must leave room to profile

    def take_sample(self, schedule: Schedule, record: Record, on_progress: OnProgress) -> bool:
        """Add a pair to the record, or a reading of its only live side. False if none is needed."""
        if len(schedule.runners) == len(ROLES):
            work = self.next_work(record)
            if not work or (record.pairs and not schedule.has_time_for_pairs(1 + self._owes_nodes)):
                return False
            on_progress(f"pair {len(record.pairs) + 1}")
            self.add(record, schedule.pair(len(record.pairs), work))
            return True
        for runner in schedule.runners:  # there is none if both sides are stored
            readings = record.readings.setdefault(runner.role, [])
            has_time = not readings or schedule.has_time_for_pairs(1)
            if len(readings) < min(LONE_PROCESSES, self._max_samples) and has_time:
                on_progress(f"process {len(readings) + 1}")
                readings.append(schedule.reading(len(readings), self._first_work | self._lone_work))
                return True
        return False

    def add(self, record: Record, pair: Pair) -> None:
        """Add a pair, less any reading of the builds that another model answers for."""

        def kept(reading: Reading) -> Reading:
            metrics = {n: value for n, value in reading.metrics.items() if n not in self._unread}
            return replace(reading, metrics=metrics)

        record.pairs.append(replace(pair, ref=kept(pair.ref), target=kept(pair.target)))

    def next_work(self, record: Record) -> Work | None:
        """Say what the record's next pair must do, if one is needed."""
        pairs = record.pairs
        if not pairs:
            return self._first_work
        if len(pairs) >= self._max_samples:
            return None
        rule = self._job.model_rule(record.measured)
        results = judge_pairs(pairs, rule, dict.fromkeys([rule.main, *rule.gated_metrics]))
        left = self._max_samples - len(pairs)
        wanted = [
            name
            for name in results
            if _calls_for_more(name, results, left, rule) and _can_be_read_again(name, pairs)
        ]
        self._owes_nodes = self._job.settings.nodes != "none" and any(
            blames_nodes(name) and result.leans_worse and result.count > 1
            for name, result in results.items()
        )
        owed = record.owed_metrics.intersection(rule.gates) - results.keys()
        bounds = judge_bounds(record, rule)
        if racing.is_dropped(record, results, bounds, rule):
            return None
        if rule.stage == "trial":  # it only ranks the target, and proves nothing
            wanted, owed = [rule.main] * (len(pairs) < racing.MAX_TRIAL_PAIRS), set()
        open_bounds = [each.read_as for each in bounds if _is_open(each, pairs, rule)]
        if not (wanted or owed or open_bounds):
            return None
        work = Work(timed=bool(owed))
        for name in results.keys() & wanted:
            work |= _work_for(name, results[name])
        for name in open_bounds:
            work |= METRICS[name].absolute_work
        # The rule needs independent pairs. Forks share their parent's addresses and heap, which
        # can bias every call by 4% for a whole run, so timed pairs after the first start fresh.
        return work | Work(fresh=work.timed)


def _is_open(bound: BoundResult, pairs: Sequence[Pair], rule: Rule) -> bool:
    """Whether another pair could settle a limit. Such pairs can be long, so they are few."""
    metric = METRICS[bound.read_as]
    if bound.state in ("passed", "failed") or metric.is_exact:
        return False
    tried = [pair for pair in pairs if pair.work.covers(metric.absolute_work)]
    most = GIVE_UP_FROM // 2 if bound.state == "undecided" and not rule.strict else GIVE_UP_FROM
    most = racing.MIN_TRIAL_PAIRS if rule.stage == "trial" else most
    return len(tried) < most and (not tried or bound.read_as in tried[-1].target.metrics)


def _calls_for_more(name: str, results: Results, pairs_left: int, rule: Rule) -> bool:
    result = results[name]
    if result.verdict != "inconclusive":
        return False
    is_main = name in rule.mains
    if not (is_main or name in rule.named_gates) and only_repeats(name, results):
        return False  # deciding it too would cost pairs, and add nothing
    if result.state in ("suspect", "not made"):
        return True
    is_open = is_main or result.leans_worse or (rule.strict and result.state == "undecided")
    return is_open and not _is_futile(name, result, pairs_left)


def _is_futile(name: str, result: MetricResult, pairs_left: int) -> bool:
    """Whether the rest of the budget could neither clear the metric nor prove a change in it."""
    found = result.estimate
    if not (found and found.error) or result.count < GIVE_UP_FROM:
        return False
    # Suppose that the later pairs are lucky, and move the estimate by two errors the right way.
    final_error = found.error * math.sqrt(result.count / (result.count + pairs_left))
    slack = 2 * math.sqrt(found.error**2 - final_error**2)
    size, limit = abs(found.change), abs(METRICS[name].change_at(result.limit))
    can_clear = max(0.0, size - slack) + 2 * final_error <= limit
    can_prove = size + slack > max(limit, 4 * final_error)
    return not (can_clear or can_prove)


def _can_be_read_again(name: str, pairs: Sequence[Pair]) -> bool:
    """Whether another pair would give a reading. A compile, for example, happens only once."""
    last = next(pair for pair in reversed(pairs) if pair.work.covers(METRICS[name].min_work))
    return name in last.ref.metrics and name in last.target.metrics


def _work_for(name: str, result: MetricResult) -> Work:
    """Return the cheap work that can clear a metric, or the full work once it reads worse."""
    metric, found = METRICS[name], result.estimate
    bounds = found and interval(found)
    reads_worse = result.leans_worse and (not bounds or min(map(metric.worsening, bounds)) > 0)
    work = metric.needs if reads_worse and result.count > 1 else metric.min_work
    counts_every_call = bool(metric.times_calls and metric.reduce and not metric.by_round)
    return work | Work(
        is_long=counts_every_call and result.leans_worse and result.count >= MIN_PAIRS
    )
