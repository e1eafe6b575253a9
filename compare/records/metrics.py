"""The metrics, with their units and the size of change that matters."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    unit: str
    threshold_from: str  # the gated metric whose threshold this one shares
    better: Literal["lower", "higher"] = "lower"
    least_change: float = 0.0  # in `unit`; anything smaller is `unchanged`
    least_spread: float = 0.0  # in `unit`; pairs are taken to scatter by at least this


METRICS = {
    "latency": Metric("ms", "latency"),
    "latency_avg": Metric("ms", "latency"),
    "latency_min": Metric("ms", "latency"),
    "latency_p95": Metric("ms", "latency"),
    "throughput": Metric("1/s", "throughput", better="higher"),
    # Two copies of one build differ by a steady 3 to 4% on a 10 ms load.
    "load": Metric("ms", "load", least_change=5.0),
    "first_inference": Metric("ms", "load"),
    "compile": Metric("ms", "load"),
    # A peak can take one of two values some 8 MiB apart, by where the heap happens to lie. Four
    # pairs then agree to the last digit once in 250 times, and would look like proof.
    "rss": Metric("MiB", "rss", least_change=5.0, least_spread=1.5),
    "host_memory": Metric("MiB", "rss"),
    "device_memory": Metric("MiB", "rss"),
    "artifact_size": Metric("MiB", "rss"),
    "cpu": Metric("%", "load"),
    "page_faults": Metric("1/inference", "load"),
    "voluntary_switches": Metric("1/inference", "load"),
    "involuntary_switches": Metric("1/inference", "load"),
}

DEFAULT_THRESHOLDS = {"latency": 0.03, "throughput": 0.03, "load": 0.10, "rss": 0.05}
SPEED = ("latency", "latency_avg", "throughput")
# In the order that they replace a main metric that was not measured.
STAND_INS = (*SPEED, "latency_min", "latency_p95", "rss")
GATES = (*DEFAULT_THRESHOLDS, "outputs", "geomean")
