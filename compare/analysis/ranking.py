"""Ranks targets over all models, and decides what a sweep recommends."""

from collections.abc import Mapping, Sequence

from compare.errors import Exit
from compare.records.checks import LIMIT
from compare.records.metrics import METRICS
from compare.records.overview import Advice, Column
from compare.records.results import Comparison, MetricResult, ModelResult

MAX_CONFIRMATIONS = 3
TIE = 0.01


def speed_of(column: Column) -> MetricResult:
    """Return the change in the main metric of a column that ran some model."""
    assert column.comparison
    comparison = column.comparison
    measured = [model for model in comparison.models if comparison.main in model.metrics]
    # One model's own result holds however its sampling stopped, which a geomean's does not.
    return (measured[0].metrics if len(measured) == 1 else comparison.geomean)[comparison.main]


def ranked(columns: Sequence[Column]) -> list[Column]:
    """List the targets that could be the best, the fastest first."""
    needed = {key for column in columns for key in measured_ids(column.comparison)}
    may_be_worse = ref_misses_limits(columns)
    fit = [c for c in columns if c.comparison and _is_fit(c.comparison, needed, may_be_worse)]
    fastest_first = sorted(fit, key=_slowdown)
    # A trial adds a setting to an earlier target, which is worth it only for a visible gain.
    if fastest_first and fastest_first[0].stage == "trial":
        simplest = next(c for c in fit if _slowdown(c) <= _slowdown(fastest_first[0]) + TIE)
        fastest_first.sort(key=lambda column: column is not simplest)
    return fastest_first


def candidates(columns: Sequence[Column]) -> list[Column]:
    """List the targets that would be worth changing to, if new pairs confirm them."""
    must_change = ref_misses_limits(columns)
    worthy = [
        column
        for column in ranked(columns)
        if column.stage != "as it is"
        if must_change or _slowdown(column) < -speed_of(column).threshold
    ]
    return worthy[:MAX_CONFIRMATIONS]


def is_confirmed(again: Column, columns: Sequence[Column]) -> bool:
    """Whether a target's second run bears out its first."""
    comparison, must_change = again.comparison, ref_misses_limits(columns)
    needed = {key for column in columns for key in measured_ids(column.comparison)}
    if not (comparison and _is_fit(comparison, needed, must_change)):
        return False
    checks = [check for model in comparison.models if model.metrics for check in model.checks]
    if must_change:
        return not any(
            c.exit_code(comparison.rule.strict) for c in checks if c.name.endswith(LIMIT)
        )
    has_gained = any(model.verdict == "improved" for model in comparison.models)
    is_sound = not any(check.exit_code(comparison.rule.strict) for check in checks)
    return is_sound and has_gained and speed_of(again).verdict == "improved"


def advice_on(columns: Sequence[Column], confirmations: Mapping[str, Column]) -> Advice:
    """Recommend the first candidate that is confirmed. `confirmations` are by their folders."""
    winner, rejected, is_unfinished = None, [], not all(each.comparison for each in columns)
    for candidate in candidates(columns):
        again = confirmations.get(candidate.confirmation_folder)
        if not (again and again.comparison) or again.comparison.gaps("not attempted"):
            is_unfinished = True
            break
        if is_confirmed(again, columns):
            winner = again
            break
        rejected.append(again)
    return Advice(winner, rejected, ref_misses_limits(columns), is_unfinished)


def ref_misses_limits(columns: Sequence[Column]) -> bool:
    """Whether most of the ref's readings of some model, one beside each target, miss a limit."""
    votes: dict[tuple[str, str], int] = {}
    for comparison in filter(None, (column.comparison for column in columns)):
        for model in comparison.models:
            for each in model.bounds:
                # A median within a limit says nothing of the tail.
                if each.is_past(each.ref) or (each.ref is not None and each.read_as == each.metric):
                    key = model.id, each.metric
                    votes[key] = votes.get(key, 0) + (1 if each.is_past(each.ref) else -1)
    return any(count > 0 for count in votes.values())


def measured_ids(comparison: Comparison | None) -> set[str]:
    return {model.id for model in comparison.models if model.metrics} if comparison else set()


def _is_fit(comparison: Comparison, needed: set[str], may_be_worse: bool) -> bool:
    """Whether a target ran every model that any did, with right outputs and within the limits."""
    if not needed or measured_ids(comparison) != needed or comparison.rule.purpose != "performance":
        return False
    models = [model for model in comparison.models if model.metrics]
    return all(_is_fit_model(model, may_be_worse) for model in models)


def _is_fit_model(model: ModelResult, may_be_worse: bool) -> bool:
    owed = {check.name for check in model.checks if check.state != "waived"}
    faults = [
        check
        for check in model.checks
        if check.exit_code() == Exit.REGRESSED or (check.name == "outputs" and check.exit_code())
        if not (may_be_worse and check.name in METRICS)
    ]
    is_within = all(each.looks_met for each in model.bounds if each.metric + LIMIT in owed)
    return is_within and not faults and model.outputs.verdict != "differ"


def _slowdown(column: Column) -> float:
    assert column.comparison
    found = speed_of(column).estimate
    return METRICS[column.comparison.main].worsening(found.change if found else 0.0)
