"""The table of metrics. Sampling, judging, gating and reports all read it: a metric is one row."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from compare.records import series
from compare.records.work import Work

Mode = Literal["latency", "throughput"]  # each is named after its main metric
MODES: tuple[Mode, ...] = get_args(Mode)

# Raise this when a metric changes its meaning, and list the metric in store/migration.py.
METRICS_VERSION = 2
WIDEST = 100.0  # the limit on a log-ratio, so that two wild pairs cannot overflow a float


@dataclass(frozen=True)
class Metric:
    unit: str
    # The smallest change that matters: a fraction for a ratio, or in `unit` for a difference. A
    # string names another metric, whose threshold is used.
    threshold: float | str
    better: Literal["lower", "higher"] = "lower"
    scale: Literal["ratio", "difference"] = "ratio"
    gated_in: tuple[Mode, ...] = ()  # the modes in which it gates by default
    gated_with: str | None = None  # it gates whenever that other metric does
    # A gate that few users look for is wide by default. This is its threshold if `--gate` names it.
    named_threshold: float | None = None
    accepted_by: tuple[str, ...] = ()  # other metrics whose `--accept` entries cover it
    # Other metrics whose change shows in this one. Their entries cover as much as they explain.
    follows: tuple[str, ...] = ()
    buys_speed: bool = False  # it may rise by as much as the main metric gains
    has_column: bool = False  # in the reports' tables, and a trend in history

    # Reduces a process's series to its reading. None if a runner reports the value itself.
    reduce: series.Reducer | None = None
    by_round: bool = False  # a pair's ratio is the average of its rounds' ratios
    needs: Work = field(default_factory=Work)  # the work that a pair must do to prove a change
    screened_by: Work | None = None  # cheaper work, which can clear it but not prove a change

    tail_calls: int = 0  # for a high percentile: the calls of which three lie beyond it

    floor: float = 0.0  # in `unit`; a smaller change is `unchanged`
    binding_floor: float = 0.0  # a floor for calls made from Python; for a rate, in ms per call
    floor_share: float = 0.0  # a floor as a fraction of the ref's reading
    min_spread: float = 0.0  # in `unit`; the smallest spread assumed between pairs
    # noise can only raise it, so each side's minimum is the best estimate
    noise_only_adds: bool = False
    one_reading_passes: bool = False  # it is read once, or luck cannot hide a change in it
    is_exact: bool = False  # it is counted and not sampled, so it needs no statistics
    drifts: bool = True  # it follows the machine's speed
    blames_nodes: bool = True  # if it is a time of the calls, a change in it gets a node diff
    is_optional: bool = False  # only some workloads, runtimes or systems give it
    is_of_the_build: bool = False  # no model changes it, so one model of a run reads it
    is_phase: bool = False  # it times one phase of a workload that has no `latency`
    is_typical_call: bool = False  # it is the median of the calls that `throughput` counts
    stand_in: int | None = None  # its rank among the replacements for a missing main metric
    label: str | None = None  # a shorter name, for the terminal's table

    @property
    def times_calls(self) -> bool:
        """Whether it is a time or a rate of the timed calls."""
        return self.needs.timed and self.unit in ("ms", "1/s")

    @property
    def related(self) -> tuple[str, ...]:
        """The other metrics whose regression can show in this one."""
        return *self.accepted_by, *self.follows

    @property
    def sign(self) -> int:
        """1 if a higher value is worse, and -1 if it is better."""
        return 1 if self.better == "lower" else -1

    @property
    def min_work(self) -> Work:
        """The work that a pair must do to give any reading of this metric."""
        return self.screened_by or self.needs

    @property
    def absolute_work(self) -> Work:
        """The work that gives a reading which is true by itself, and not only beside the ref's."""
        return self.needs | Work(unsliced=self.times_calls, calls=self.tail_calls)

    def scaled(self, value: float) -> float | None:
        """Put a reading on the scale where a change is a subtraction. Zero has no logarithm."""
        if self.scale == "difference":
            return value
        return math.log(value) if value > 0 else None

    def worsening(self, change: float) -> float:
        """Convert a change on that scale to the threshold's units. Positive means worse."""
        return self.sign * (math.expm1(min(change, WIDEST)) if self.scale == "ratio" else change)

    def change_at(self, worsening: float) -> float:
        """The inverse of `worsening`."""
        signed = self.sign * worsening
        return math.log1p(max(signed, -0.99)) if self.scale == "ratio" else signed

    def changed(self, ref: float, change: float) -> float:
        """Return the reading that lies `change` away from `ref`."""
        return ref * math.exp(change) if self.scale == "ratio" else ref + change

    def floor_at(self, ref: float, through_binding: bool) -> float:
        """Return the smallest change from `ref`, in `unit`, that is not `unchanged`."""
        floor = max(self.floor, self.floor_share * ref)
        if not through_binding:
            return floor
        if self.better == "higher":  # a rate: convert the floor from ms per call
            return max(floor, ref - 1000 / (1000 / ref + self.binding_floor))
        return max(floor, self.binding_floor)


TIMED = Work(timed=True)
SLOW_REQUESTS = "slow_requests"
ITEM_THROUGHPUT = "item_throughput"
UTILISATION = "utilisation"  # only a model with a `rate` has it
LIBRARY_SIZE, EXECUTED_NODES = "library_size", "executed_nodes"
CALL_TIMES = ("latency", "throughput", "next_token", "first_token", SLOW_REQUESTS)
CALL_FLOOR_MS = 0.002  # two releases' Python bindings differ by up to this much


def _call_time(reduce: series.Reducer, **facts: Any) -> Metric:
    """Define another statistic of the call times that `latency` is the median of."""
    return Metric(
        "ms",
        "latency",
        accepted_by=("latency", "throughput", "next_token"),
        reduce=reduce,
        needs=TIMED,
        binding_floor=CALL_FLOOR_MS,
        **facts,
    )


def _part_of_latency(name: str, **facts: Any) -> Metric:
    """Define `latency` over a subset of the calls, whose change the median of all could hide."""
    median = series.of(name, statistics.median)
    return replace(
        _call_time(median), by_round=True, gated_with="latency", is_optional=True, **facts
    )


def _count(name: str) -> Metric:
    return Metric(
        "1/inference",
        "load",
        reduce=series.per_call(name),
        needs=TIMED,
        binding_floor=1.0,
        is_optional=True,
    )


METRICS = {
    "latency": Metric(
        "ms",
        0.03,
        gated_in=("latency",),  # in throughput mode, it mostly measures queueing
        accepted_by=("throughput",),
        reduce=series.of("warm_call_ms", statistics.median),
        by_round=True,
        needs=TIMED,
        binding_floor=CALL_FLOOR_MS,
        is_typical_call=True,
        stand_in=1,
        has_column=True,
    ),
    "latency_small": _part_of_latency("small_ms"),
    "latency_large": _part_of_latency("large_ms"),
    "next_token": _part_of_latency(
        "next_token_ms", is_phase=True, is_typical_call=True, stand_in=2, label="next"
    ),
    "first_token": _part_of_latency(
        "first_token_ms", accepted_by=("latency",), is_phase=True, stand_in=3, label="first"
    ),
    # The requests of a stream that the outputs pass found to be far slower than the rest.
    SLOW_REQUESTS: Metric(
        "ms",
        0.25,
        gated_with="throughput",
        follows=("latency", "latency_small", "latency_large"),
        needs=TIMED,
        binding_floor=CALL_FLOOR_MS,
        is_optional=True,
    ),
    "latency_avg": _call_time(series.of("call_ms", statistics.fmean), stand_in=4),
    "latency_min": _call_time(series.of("call_ms", min), blames_nodes=False, stand_in=6),
    "latency_p95": _call_time(
        series.percentile("call_ms", 95), blames_nodes=False, stand_in=7, tail_calls=60
    ),
    "latency_p99": Metric(
        "ms",
        0.50,
        gated_with="latency",
        named_threshold=0.10,
        follows=CALL_TIMES,
        reduce=series.percentile("call_ms", 99),
        needs=Work(timed=True, calls=300),  # so that three calls lie beyond it
        binding_floor=CALL_FLOOR_MS,
        blames_nodes=False,
        stand_in=8,
        tail_calls=300,
    ),
    "throughput": Metric(
        "1/s",
        0.03,
        better="higher",
        gated_in=MODES,
        accepted_by=("latency", "next_token"),
        follows=(SLOW_REQUESTS,),
        reduce=series.calls_per_second,
        needs=TIMED,
        binding_floor=CALL_FLOOR_MS,
        stand_in=5,
        has_column=True,
        label="tput",
    ),
    ITEM_THROUGHPUT: Metric(
        "1/s",
        "throughput",
        better="higher",
        accepted_by=("throughput", "latency"),
        reduce=series.items_per_second,
        needs=TIMED,
        is_optional=True,
    ),
    UTILISATION: Metric(
        "%", 0.25, follows=CALL_TIMES, reduce=series.utilisation, needs=TIMED, is_optional=True
    ),
    "cpu_time": Metric(
        "ms",
        0.25,
        gated_in=MODES,
        named_threshold=0.10,
        follows=CALL_TIMES,
        buys_speed=True,
        reduce=series.per_call("cpu_ms"),
        needs=TIMED,
        binding_floor=CALL_FLOOR_MS,
        blames_nodes=False,
    ),
    "startup": Metric(
        "ms",
        0.50,
        gated_in=MODES,
        named_threshold=0.10,
        needs=Work(fresh=True, loading="alone"),
        screened_by=Work(fresh=True),
        floor=50.0,  # other installed packages slow an interpreter's start by this much
        is_of_the_build=True,
    ),
    "load": Metric(
        "ms",
        0.10,
        gated_in=MODES,
        needs=Work(fresh=True, loading="alone"),  # forking and slicing can each bias its ratio
        screened_by=Work(loading="sliced"),
        floor=5.0,  # two copies of one build differ by a steady 3 to 4% on a 10 ms load
        has_column=True,
    ),
    # A build that moves its compiling into the first call reads as a better `load`, and not here.
    "first_result": Metric(
        "ms",
        0.25,
        gated_in=MODES,
        follows=("load", *CALL_TIMES),
        needs=Work(fresh=True, loading="alone"),
        screened_by=Work(loading="sliced"),
        floor=50.0,
        is_optional=True,
    ),
    # The first call maps the libraries' pages, at a cost that depends on the page cache.
    "first_inference": Metric("ms", "load", binding_floor=5.0, is_optional=True),
    "compile": Metric("ms", "load", is_optional=True, one_reading_passes=True),
    "rss": Metric(
        "MiB",
        0.05,
        gated_in=MODES,
        # A fork inherits its parent's heap layout, and memory may grow during the turns.
        needs=Work(fresh=True, timed=True),
        screened_by=TIMED,
        floor=5.0,
        noise_only_adds=True,
        drifts=False,
        stand_in=9,
        has_column=True,
    ),
    "rss_growth": Metric(
        "MiB per 1,000 inferences",
        5.0,
        scale="difference",
        gated_in=MODES,
        accepted_by=("rss",),
        reduce=series.lasting_growth,
        needs=TIMED,
        floor=1.0,
        floor_share=0.25,  # caches fill in jumps, at different times on each side
        min_spread=0.5,
        one_reading_passes=True,
        drifts=False,
    ),
    "host_memory": Metric("MiB", "rss", drifts=False, is_optional=True),
    "device_memory": Metric("MiB", "rss", drifts=False, is_optional=True),
    "artifact_size": Metric("MiB", "rss", drifts=False, is_optional=True, one_reading_passes=True),
    LIBRARY_SIZE: Metric("MiB", 0.01, is_exact=True, is_of_the_build=True, drifts=False),
    EXECUTED_NODES: Metric("nodes", 0.0, is_exact=True, drifts=False),
    "cpu": Metric("%", "load", reduce=series.cpu_percent, needs=TIMED),
    "page_faults": _count("page_faults"),
    "voluntary_switches": _count("voluntary_switches"),
    "involuntary_switches": _count("involuntary_switches"),
}


def phases() -> list[str]:
    return [name for name, metric in METRICS.items() if metric.is_phase]


def stand_ins() -> list[str]:
    """List the metrics in the order in which they replace a main metric that was not measured."""
    ranks = {name: metric.stand_in for name, metric in METRICS.items() if metric.stand_in}
    return sorted(ranks, key=ranks.__getitem__)


def is_exact(name: str | None) -> bool:
    return name in METRICS and METRICS[name].is_exact


def times_calls(name: str | None) -> bool:
    """Whether a name, which may be a gate's or a symptom's, is a time or a rate of the calls."""
    return name in METRICS and METRICS[name].times_calls


def blames_nodes(name: str | None) -> bool:
    """Whether a change in that metric has nodes to blame."""
    return name in METRICS and METRICS[name].times_calls and METRICS[name].blames_nodes


def default_thresholds() -> dict[str, float]:
    """Return the default threshold of each metric that has its own."""
    return {
        name: metric.threshold
        for name, metric in METRICS.items()
        if not isinstance(metric.threshold, str)
    }


def default_gates(mode: Mode = "latency") -> tuple[str, ...]:
    return (*(name for name, metric in METRICS.items() if mode in metric.gated_in), "outputs")


def headline_metrics() -> list[str]:
    """List the metrics that have a column in reports and a trend in history."""
    return [name for name, each in METRICS.items() if each.has_column or each.is_phase]


def with_sums(readings: Mapping[str, float]) -> dict[str, float]:
    """Add the metric that is a sum of others, where a process has them all."""
    if not {"load", "first_inference"} <= readings.keys():
        return dict(readings)
    return {**readings, "first_result": readings["load"] + readings["first_inference"]}


def threshold_text(name: str, threshold: float) -> str:
    """Format a threshold as `--threshold` takes it."""
    return f"{threshold * 100:g}%" if METRICS[name].scale == "ratio" else f"{threshold:g}"
