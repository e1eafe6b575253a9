"""A metric's result in words, whether it is judged as a ratio or as a difference."""

from compare.records.metrics import METRICS
from compare.records.results import MetricResult
from compare.report import text


def change(result: MetricResult | None) -> str:
    if result and result.difference is not None:
        return text.signed(result.difference)
    return text.change(result.ratio if result else None)


def interval(result: MetricResult) -> str:
    if result.difference_low is None or result.difference_high is None:
        return text.interval(result.low, result.high)
    return f"{text.signed(result.difference_low)} .. {text.signed(result.difference_high)}"


def change_with_interval(result: MetricResult) -> str:
    has_interval = result.low is not None or result.difference_low is not None
    return f"{change(result)} ({interval(result)})" if has_interval else change(result)


def before_and_after(name: str, result: MetricResult) -> str:
    unit = METRICS[name].unit
    if result.difference is not None:
        return f"{text.figure(result.ref)} -> {text.amount(result.target, unit)}"
    return " -> ".join(
        text.amount(value, unit, result.ref) for value in (result.ref, result.target)
    )
