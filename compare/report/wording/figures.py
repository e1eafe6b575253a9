"""A metric's result in words, whether it is judged as a ratio or as a difference."""

import math
from collections.abc import Collection

from compare.records.metrics import METRICS, threshold_text
from compare.records.results import BoundResult, MetricResult
from compare.report.wording import text

MARKS = {
    "!": "regressed",
    "*": "improved",
    "?": "past its threshold, and unproven",
    "~": "past its threshold, but too small an amount to count",
}


def change(result: MetricResult | None) -> str:
    if result and result.difference is not None:
        return text.signed(result.difference)
    return text.change(result.ratio if result else None)


def of_change(name: str, change: float) -> str:
    """Format a change that is on the metric's own scale."""
    return text.change(math.exp(change)) if METRICS[name].scale == "ratio" else text.signed(change)


def interval(result: MetricResult) -> str:
    if result.difference_low is None or result.difference_high is None:
        return text.interval(result.low, result.high)
    return f"{text.signed(result.difference_low)} .. {text.signed(result.difference_high)}"


def change_with_interval(result: MetricResult) -> str:
    has_interval = result.low is not None or result.difference_low is not None
    return f"{change(result)} ({interval(result)})" if has_interval else change(result)


def before_and_after(name: str, result: MetricResult) -> str:
    unit = METRICS[name].unit
    if METRICS[name].is_exact:  # every digit counts
        digits = 3 if unit == "MiB" else 0
        return f"{result.ref:,.{digits}f} -> {result.target:,.{digits}f} {unit}"
    if result.difference is not None:
        return f"{text.figure(result.ref)} -> {text.amount(result.target, unit)}"
    return " -> ".join(
        text.amount(value, unit, result.ref) for value in (result.ref, result.target)
    )


def mark(result: MetricResult) -> str:
    """Return one of MARKS, or nothing for a change that is within its threshold."""
    if result.verdict in ("unchanged", "inconclusive"):
        is_excused = result.verdict == "unchanged" or abs(result.target - result.ref) < result.floor
        return ("~" if is_excused else "?") if result.is_past_threshold else ""
    return "!" if result.verdict == "regressed" else "*"


def marked_change(name: str, result: MetricResult) -> str:
    """Format a change for a table. Below its floor, it is given in the unit and not in percent."""
    if mark(result) != "~" or result.difference is not None or METRICS[name].better == "higher":
        return change(result) + mark(result)
    gap = result.target - result.ref
    return f"{'+' if gap >= 0 else ''}{text.amount(gap, METRICS[name].unit)}~"


def legend(marks: Collection[str]) -> str:
    return "; ".join(f"{each} {meaning}" for each, meaning in MARKS.items() if each in marks)


def against_its_bound(result: BoundResult) -> str:
    """Describe the target's figure beside its `--limit`. There must be a reading of it."""
    unit = METRICS[result.metric].unit
    target, low, high, ref, bound = (
        None if value is None else text.amount(value, unit, result.bound)
        for value in (result.target, result.low, result.high, result.ref, result.bound)
    )
    side = "past" if result.is_past(result.target) else "within"
    verb = "is" if result.state in ("passed", "failed") else "looks"
    figure = f"{target} ({low} .. {high})" if low else target
    if result.read_as != result.metric:
        figure = f"even the median of {figure}"
    words = f"{result.metric}: {figure} {verb} {side} the limit of {bound}"
    return f"{words}; the ref has {ref}" if ref else words


def limits(name: str, threshold: float) -> str:
    """Describe the threshold and floor that a change must pass to count."""
    metric, words = METRICS[name], threshold_text(name, threshold)
    if metric.scale == "difference":
        return f"{name} {words} {metric.unit}"
    return (
        f"{name} {words} and {metric.floor:g} {metric.unit}" if metric.floor else f"{name} {words}"
    )
