"""Finds the metrics whose change accounts for another's, as latency does for CPU time."""

from collections.abc import Iterable, Mapping

from compare.records.metrics import METRICS
from compare.records.results import MetricResult

Results = Mapping[str, MetricResult]


def explained_by(name: str, others: Iterable[str], results: Results) -> list[str]:
    """List those of `others` that got worse by as much as this metric, less its threshold."""
    metric, own = METRICS[name], results.get(name)
    if not (own and own.estimate and own.ratio):
        return []
    unexplained = metric.sign * (own.estimate.change - metric.change_at(own.limit))
    return [
        other
        for other in others
        if (result := results.get(other)) and result.estimate and result.ratio
        if result.verdict == "regressed" or result.leans_worse
        if METRICS[other].sign * result.estimate.change >= unexplained
    ]


def only_repeats(name: str, results: Results, others: Iterable[str] | None = None) -> bool:
    """Whether a regression in one of `others`, or in any related metric, explains this one."""
    explaining = explained_by(name, METRICS[name].related if others is None else others, results)
    return any(results[other].verdict == "regressed" for other in explaining)
