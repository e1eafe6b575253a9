"""The ways in which a process's series reduce to one reading.

A workload returns series of its own, `call_ms` among them. The harness adds these, and each
workload's module in measure/workloads/ may add more:

    warm_call_ms             `call_ms`, less each turn's first call where that finds cold caches
    wall_ms, cpu_ms          a value a turn, as have the counts of faults and switches
    items                    the sizes of a turn's batches, added up, if the model has an open one
    busy_ms, offered_ms      at a `rate`: a turn's time in calls, and the time that it had for them
    feeding_ms               the untimed part of a turn, in which its requests were made
    lost_ms                  how much of a turn the kernel saw other work take; also from the worker
    resident_mib, heap_mib   the memory in use, after as many calls as `memory_at` says
"""

import statistics
from collections.abc import Callable, Mapping, Sequence

Series = Mapping[str, Sequence[float]]
Reducer = Callable[[Series], float]

MEMORY_SERIES = ("resident_mib", "heap_mib")
MIN_RISE_MIB = 1 / 32  # any process gains a page or two now and then


def of(name: str, statistic: Callable[[Sequence[float]], float]) -> Reducer:
    return lambda series: statistic(series[name])


def percentile(name: str, percent: int) -> Reducer:
    def reduce(series: Series) -> float:
        values = series[name]
        if len(values) == 1:
            return values[0]
        return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]

    return reduce


def per_call(name: str) -> Reducer:
    return lambda series: sum(series[name]) / len(series["call_ms"])


def calls_per_second(series: Series) -> float:
    """Divide all calls by the turns' total time, so that even a rare stall counts."""
    return 1000 * len(series["call_ms"]) / sum(series["wall_ms"])


def items_per_second(series: Series) -> float:
    return 1000 * sum(series["items"]) / sum(series["wall_ms"])


def utilisation(series: Series) -> float:
    """Return the time in calls, as a percentage of the time that their rate leaves for them."""
    return 100 * sum(series["busy_ms"]) / sum(series["offered_ms"])


def cpu_percent(series: Series) -> float:
    return 100 * sum(series["cpu_ms"]) / sum(series["wall_ms"])


def recent_rise(series: Series) -> float:
    """Return the memory growth in MiB per 1,000 calls, over the last two thirds of the calls."""
    return max(_rise(series, name) for name in MEMORY_SERIES if name in series)


def lasting_growth(series: Series) -> float:
    """Return `recent_rise`, capped by the final slope, so that a full cache gives zero."""
    calls = series["memory_at"]
    return max(
        min(_rise(series, name), max(0.0, _slope(calls, series[name], len(calls) - 2)))
        for name in MEMORY_SERIES
        if name in series
    )


def _rise(series: Series, name: str) -> float:
    calls, mib = series["memory_at"], series[name]
    start = max((index for index, at in enumerate(calls) if at <= calls[-1] / 3), default=0)
    return _slope(calls, mib, start) if mib[-1] - mib[start] > MIN_RISE_MIB else 0.0


def _slope(calls: Sequence[float], mib: Sequence[float], start: int) -> float:
    return 1000 * (mib[-1] - mib[start]) / (calls[-1] - calls[start])
