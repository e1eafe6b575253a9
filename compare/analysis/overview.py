"""Lays several targets' comparisons side by side, and finds the best of them."""

from collections.abc import Mapping, Sequence

from compare.analysis import ranking
from compare.analysis.run_checks import geomeans
from compare.analysis.suite import WORST_FIRST
from compare.errors import Exit
from compare.records.checks import PRECEDENCE
from compare.records.metrics import METRICS
from compare.records.overview import Advice, Column, Overview, OverviewRow
from compare.records.results import Estimate, MetricResult, ModelResult
from compare.records.rule import Rule
from compare.stats.intervals import difference, p_value
from compare.stats.rule import FALSE_ALARM_RATE


def overview_of(columns: list[Column], confirmations: Mapping[str, Column] = {}) -> Overview:
    """Build the overview. At least one column must have been attempted."""
    comparisons = [column.comparison for column in columns]
    rule = next(each.rule for each in comparisons if each)
    by_id = [{model.id: model for model in each.models} if each else {} for each in comparisons]
    names = {model.id: model.name for each in comparisons if each for model in each.counted}
    rows = []
    for key, name in names.items():
        results = [models.get(key) for models in by_id]
        rows.append(OverviewRow(key, name, results, best_of(results, rule)))
    is_a_sweep = rule.stage and rule.purpose == "performance"
    advice = ranking.advice_on(columns, confirmations) if is_a_sweep else None
    return Overview(
        columns,
        sorted(rows, key=_rank),
        _exit_code(columns, advice),
        _common_geomeans(columns),
        _best_overall(columns, advice, rule),
        advice,
    )


def best_of(results: Sequence[ModelResult | None], rule: Rule) -> int | None:
    """Return the column that is proven faster than every other by more than the threshold.

    A target that fails the model, changes its outputs or misses a limit is left out, and one that
    regressed cannot win. If any other target's speed is unknown, there is no winner.
    """
    running = {at: each for at, each in enumerate(results) if not (each and _is_broken(each))}
    main = next((each.main for each in running.values() if each), None)
    estimates = {at: found for at, each in running.items() if (found := _estimate(each, main))}
    if main is None or len(estimates) < max(2, len(running)) or rule.purpose != "performance":
        return None
    best = _clear_winner(estimates, main, rule)
    winner = None if best is None else results[best]
    return best if winner and winner.verdict != "regressed" else None


def _clear_winner(estimates: Mapping[int, Estimate], main: str, rule: Rule) -> int | None:
    metric = METRICS[main]
    best = min(estimates, key=lambda at: metric.sign * estimates[at].change)
    gaps = (difference(each, estimates[best]) for at, each in estimates.items() if at != best)
    is_apart = all(
        metric.worsening(gap.change) > rule.threshold(main)
        and p_value(gap) < FALSE_ALARM_RATE / len(estimates)  # corrected for choosing the best
        for gap in gaps
    )
    return best if is_apart else None


def _best_overall(columns: list[Column], advice: Advice | None, rule: Rule) -> int | None:
    """Return a sweep's winner, or else the target that passes and is proven to beat the rest."""
    places = {column.folder: at for at, column in enumerate(columns)}
    if advice and advice.winner:
        return [each.confirmation_folder for each in columns].index(advice.winner.folder)
    fit = ranking.ranked(columns)
    estimates = {places[c.folder]: found for c in fit if (found := ranking.speed_of(c).estimate)}
    if not (estimates and all(each.comparison for each in columns) and len(columns) > 1):
        return None
    assert fit[0].comparison
    best = _clear_winner(estimates, fit[0].comparison.main, rule)
    is_rejected = advice and fit[0].name in (each.name for each in advice.rejected)
    return None if fit[0].exit_code or is_rejected else best


def _common_geomeans(columns: Sequence[Column]) -> list[dict[str, MetricResult]]:
    """Return each target's geomeans over the models that all of them ran, so that they compare."""
    ran = list(filter(None, (ranking.measured_ids(each.comparison) for each in columns)))
    common = set.intersection(*ran) if ran else set()
    return [
        geomeans([model for model in each.models if model.id in common], each.rule) if each else {}
        for each in (column.comparison for column in columns)
    ]


def _exit_code(columns: Sequence[Column], advice: Advice | None) -> Exit:
    """Return the worst of the targets that the user named. Our own trials fail no run."""
    codes = [each.exit_code for each in columns if each.stage not in ("trial", "as it is")]
    for start in (each for each in columns if each.stage == "as it is"):
        # A winner meets the limits, and so answers for a ref that does not.
        is_answered = advice and advice.winner and start.exit_code != Exit.NOT_MEASURED
        codes.append(Exit.OK if is_answered else start.exit_code)
    return min(codes, key=PRECEDENCE.index, default=Exit.NOT_MEASURED)


def _is_broken(model: ModelResult) -> bool:
    is_past_a_limit = any(each.is_past(each.target) for each in model.bounds)
    is_wrong = model.outputs.verdict == "differ"
    return model.verdict in ("failed", "removed") or is_wrong or is_past_a_limit


def _estimate(model: ModelResult | None, main: str | None) -> Estimate | None:
    found = model.metrics[main].estimate if model and main in model.metrics else None
    return found if found and found.error else None


def _rank(row: OverviewRow) -> tuple[int, str]:
    return min(WORST_FIRST.index(each.verdict) for each in row.results if each), row.name
