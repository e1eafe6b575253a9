"""Takes pairs until the rule has decided, or cannot."""

import time
from collections.abc import Callable

from compare.measure.bench import Bench
from compare.records.jobs import Job
from compare.records.samples import Loading, Pair
from compare.stats import stopping
from compare.stats.verdicts import judge_pairs

Progress = Callable[[str], None]


def sample(bench: Bench, pairs: list[Pair], started: float, progress: Progress) -> None:
    """Add to `pairs`, which keeps what was measured if a side fails."""
    job = bench.job
    settings, rule = job.settings, job.rule
    wanted: list[str] = []
    for look in stopping.looks(settings.max_pairs):
        while len(pairs) < look:
            if pairs and settings.max_time_s and time.monotonic() - started > settings.max_time_s:
                return
            progress(f"pair {len(pairs) + 1}")
            pairs.append(next_pair(bench, len(pairs), wanted))
        results = judge_pairs(pairs, rule, {rule.main, *rule.gates})
        wanted = [
            metric
            for metric in stopping.undecided(results, rule)
            if not stopping.hopeless(metric, results[metric], settings.max_pairs - look, rule)
        ]
        if not wanted:
            return


def next_pair(bench: Bench, index: int, wanted: list[str]) -> Pair:
    """The cheapest kind of pair that can speak for the `wanted` metrics."""
    fresh = index == 0 or "load" in wanted or "rss" in wanted
    how: Loading = "alone" if "load" in wanted else "sliced"
    return bench.pair(index, fresh, how, 1.0, _least_per_pair(bench.job))


def _least_per_pair(job: Job) -> tuple[int, float]:
    """`--iterations` and `-t`, spread over the pairs that every model gets."""
    pairs = stopping.looks(job.settings.max_pairs)[0]
    return -(-job.settings.min_iterations // pairs), job.settings.min_time_s / pairs
