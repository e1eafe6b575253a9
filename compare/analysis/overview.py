"""Lays several targets' comparisons side by side, and finds each model's best."""

from collections.abc import Sequence

from compare.analysis.suite import WORST_FIRST
from compare.records.checks import PRECEDENCE
from compare.records.metrics import METRICS
from compare.records.overview import Column, Overview, OverviewRow
from compare.records.results import Estimate, ModelResult
from compare.records.rule import Rule
from compare.stats.intervals import difference, p_value
from compare.stats.rule import FALSE_ALARM_RATE


def overview_of(columns: list[Column]) -> Overview:
    """Build the overview. At least one column must have been attempted."""
    comparisons = [column.comparison for column in columns]
    rule = next(each.rule for each in comparisons if each)
    by_id = [{model.id: model for model in each.models} if each else {} for each in comparisons]
    names = {model.id: model.name for each in comparisons if each for model in each.counted}
    rows = []
    for key, name in names.items():
        results = [models.get(key) for models in by_id]
        rows.append(OverviewRow(key, name, results, best_of(results, rule)))
    exit_code = min((column.exit_code for column in columns), key=PRECEDENCE.index)
    return Overview(columns, sorted(rows, key=_rank), exit_code)


def best_of(results: Sequence[ModelResult | None], rule: Rule) -> int | None:
    """Return the column that is proven faster than every other by more than the threshold.

    A target that fails the model or changes its outputs cannot win. If any other target's speed is
    unknown, there is no winner.
    """
    running = {at: each for at, each in enumerate(results) if not (each and _is_broken(each))}
    main = next((each.main for each in running.values() if each), None)
    estimates = {at: found for at, each in running.items() if (found := _estimate(each, main))}
    if main is None or len(estimates) < max(2, len(running)) or rule.purpose != "performance":
        return None
    metric = METRICS[main]
    best = min(estimates, key=lambda at: metric.sign * estimates[at].change)
    gaps = (difference(each, estimates[best]) for at, each in estimates.items() if at != best)
    is_apart = all(
        metric.worsening(gap.change) > rule.threshold(main)
        and p_value(gap) < FALSE_ALARM_RATE / len(estimates)  # corrected for choosing the best
        for gap in gaps
    )
    return best if is_apart else None


def _is_broken(model: ModelResult) -> bool:
    return model.verdict in ("failed", "removed") or model.outputs.verdict == "differ"


def _estimate(model: ModelResult | None, main: str | None) -> Estimate | None:
    found = model.metrics[main].estimate if model and main in model.metrics else None
    return found if found and found.error else None


def _rank(row: OverviewRow) -> tuple[int, str]:
    return min(WORST_FIRST.index(each.verdict) for each in row.results if each), row.name
