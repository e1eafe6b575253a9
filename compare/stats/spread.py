"""The spread between pairs, pooled across a suite.

Two pairs say almost nothing about a model's spread, so the first interim test is at four. The
earlier models' spread lets an unchanged model be cleared sooner.
"""

import math
import statistics
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

from compare.records.metrics import METRICS, headline_metrics
from compare.records.results import Estimate
from compare.records.samples import Pair, Spread
from compare.stats.intervals import critical_t
from compare.stats.pairs import changes, pairs_for

REMEMBERED_MODELS = 8  # a machine's noise changes within minutes
MAX_DF = 6  # models differ, so the pooled spread gets at most this many degrees of freedom
MIN_DEVIATION = 0.005


class RecentSpreads:
    """The spread between pairs in the last few models, for the times that gate by default."""

    def __init__(self) -> None:
        self._seen: dict[str, deque[Spread]] = defaultdict(lambda: deque(maxlen=REMEMBERED_MODELS))

    def add(self, pairs: Sequence[Pair]) -> None:
        for metric in (name for name in headline_metrics() if METRICS[name].drifts):
            logs = changes(metric, pairs_for(metric, pairs)[0])
            if len(logs) > 1:
                self._seen[metric].append(Spread(statistics.stdev(logs), len(logs) - 1))

    def spreads(self) -> dict[str, Spread]:
        return {
            metric: Spread(
                max(MIN_DEVIATION, math.sqrt(statistics.fmean(s.deviation**2 for s in seen))),
                min(MAX_DF, sum(spread.df for spread in seen)),
            )
            for metric, seen in self._seen.items()
        }


def borrow_spread(own: Estimate, count: int, pooled: Spread) -> Estimate:
    """Pool the estimate's own variance with the earlier models', by degrees of freedom."""
    df = own.df + pooled.df
    variance = (own.df * (own.error or 0) ** 2 * count + pooled.df * pooled.deviation**2) / df
    return replace(own, error=math.sqrt(variance / count), df=df)


def min_threshold(spread: float, bias: float, max_pairs: int) -> float:
    """Return the smallest threshold at which identical builds are cleared 19 times in 20."""
    if not math.isfinite(spread):
        return math.inf
    error = 1.1 * spread / math.sqrt(max_pairs)  # trimming adds a tenth to the error
    df = max(1.0, 0.6 * max_pairs - 1)
    return math.ceil(((critical_t(df, 0.025) + 2) * error + abs(bias)) * 200) / 200
