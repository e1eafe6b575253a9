"""Takes pairs until the rule has decided, or cannot, each of the cheapest kind that will do."""

import time
from collections.abc import Callable

from compare.measure.schedule.pairs import Bench
from compare.records.jobs import Rule, Settings
from compare.records.results import MetricResult
from compare.records.samples import Loading, Record
from compare.stats import stopping
from compare.stats.verdicts import judge_pairs

Progress = Callable[[str], None]
Results = dict[str, MetricResult]

SCREENED_LOADS = 6  # after this many, a load that still looks worse gets the costly pairs


def sample(bench: Bench, record: Record, started: float, progress: Progress) -> None:
    """Add to the record's pairs, so that they are kept if a side fails."""
    settings, pairs = bench.job.settings, record.pairs
    rule = bench.job.rule.given(pairs[0].ref.metrics.keys() & pairs[0].target.metrics.keys())
    looks = stopping.looks(settings.max_pairs)
    proven: set[str] = set()
    while len(pairs) < settings.max_pairs:
        results = judge_pairs(pairs, rule, record.learnt, {rule.main, *rule.gates})
        wanted = [
            metric
            for metric in stopping.undecided(results, rule)
            if not stopping.hopeless(metric, results[metric], looks[-1] - len(pairs), rule)
        ]
        # A change counts as proven only at a look. Until the next one it is measured on.
        changed = {
            name for name, each in results.items() if each.verdict in ("regressed", "improved")
        }
        proven = changed if len(pairs) in looks else proven
        wanted += changed - proven
        may_stop = len(pairs) in looks or _is_cleared_early(results, len(pairs), settings, rule)
        if may_stop and not wanted:
            return
        if settings.max_time_s and time.monotonic() - started > settings.max_time_s:
            return
        progress(f"pair {len(pairs) + 1}")
        timed = len(pairs) < looks[0] or "latency" in wanted or "throughput" in wanted
        pairs.append(bench.pair(len(pairs), *_next_kind(results, wanted), timed))


def _is_cleared_early(results: Results, pairs: int, settings: Settings, rule: Rule) -> bool:
    """Only `unchanged` can end sampling before the first look, so false alarms gain no chance."""
    main = results.get(rule.main)
    if not main or not main.ratio or settings.min_time_s or settings.min_iterations:
        return False
    # Its first pairs may be rougher than the learnt spread, so a borrowed interval needs room.
    has_room = abs(main.ratio - 1) <= rule.threshold(rule.main) / 2
    return 2 <= pairs < stopping.LOOKS[0] and main.verdict == "unchanged" and has_room


def _next_kind(results: Results, wanted: list[str]) -> tuple[bool, Loading]:
    """Whether the next pair's processes are fresh, and how they load."""
    load = results.get("load")
    if load and "load" in wanted and _is_worth_confirming(load):
        return True, "alone"
    is_open = load and load.verdict == "inconclusive"
    is_timed = is_open and load and ("load" in wanted or load.count < stopping.LOOKS[0])
    return "rss" in wanted, "sliced" if is_timed else "together"


def _is_worth_confirming(load: MetricResult) -> bool:
    is_confirming = bool(load.estimate and load.estimate.confirmed)
    is_plain = (load.low or 0) > 1 or (load.ratio or 0) > 1.5
    return is_confirming or is_plain or load.count >= SCREENED_LOADS
