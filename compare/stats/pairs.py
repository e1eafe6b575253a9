"""Which pairs speak for a metric, and what each of them reads."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from compare.records.metrics import METRICS
from compare.records.results import Estimate
from compare.records.samples import Pair, Reading, Turn
from compare.stats.intervals import LEAST_SPREAD, trimmed_mean

# Throughput is read over runs of at least this many inferences, so that rare slow calls count.
BLOCK = 20
CONFIRMING_PAIRS = 4


def pairs_for(metric: str, pairs: Sequence[Pair]) -> tuple[list[Pair], bool]:
    """The pairs to judge by, and whether they are good enough to call a regression."""
    pairs = [p for p in pairs if metric in p.ref.metrics and metric in p.target.metrics]
    if metric == "rss":  # a fork's is some 8 MiB low, and shares its parent's luck with the heap
        return [pair for pair in pairs if pair.fresh], True
    if metric == "load":  # forking and slicing are quick, but each can bend a load's ratio
        plain = [pair for pair in pairs if pair.fresh and pair.loading == "alone"]
        if len(plain) >= min(CONFIRMING_PAIRS, len(pairs)):
            return plain, True
        return pairs, False
    return pairs, True


def log_ratio(metric: str, pair: Pair) -> float | None:
    """None where a side counted nothing."""
    rounds = list(zip(pair.ref.turns, pair.target.turns, strict=False))
    if rounds and metric == "latency":
        return statistics.median(math.log(b.median_ms / a.median_ms) for a, b in rounds)
    if rounds and metric == "throughput":
        return statistics.median(map(_log_rate_ratio, _blocks(rounds)))
    ref, target = pair.ref.metrics[metric], pair.target.metrics[metric]
    return math.log(target / ref) if ref > 0 and target > 0 else None


def log_ratios(metric: str, pairs: Sequence[Pair]) -> list[float] | None:
    logs = [log for pair in pairs if (log := log_ratio(metric, pair)) is not None]
    return logs if len(logs) == len(pairs) else None


def estimate(metric: str, pairs: Sequence[Pair]) -> Estimate | None:
    chosen, confirmed = pairs_for(metric, pairs)
    logs = log_ratios(metric, chosen)
    if not logs:
        return None
    spread, error = floors(metric, [chosen[0].ref, chosen[0].target])
    found = trimmed_mean(logs, spread)
    return replace(found, error=found.error and max(found.error, error), confirmed=confirmed)


def floors(metric: str, readings: Sequence[Reading]) -> tuple[float, float]:
    """The least spread of a reading, and the least error of a mean of any number of them.

    Readings that a tool rounds alike err alike, so repeating them does not help.
    """
    step = max(each.steps.get(metric, 0.0) / each.metrics[metric] for each in readings)
    least = METRICS[metric].least_spread / readings[0].metrics[metric]
    return max(LEAST_SPREAD, least, step), step / 2


def _blocks(rounds: list[tuple[Turn, Turn]]) -> list[list[tuple[Turn, Turn]]]:
    size = math.ceil(BLOCK / min(rounds[0][0].count, rounds[0][1].count))
    count = max(1, len(rounds) // size)
    edges = [index * len(rounds) // count for index in range(count + 1)]
    return [rounds[edges[index] : edges[index + 1]] for index in range(count)]


def _log_rate_ratio(block: list[tuple[Turn, Turn]]) -> float:
    ref, target = (
        sum(turn.count for turn in turns) / sum(turn.wall_ms for turn in turns)
        for turns in zip(*block, strict=True)
    )
    return math.log(target / ref)
