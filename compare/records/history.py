"""One metric of one model over many runs."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class PastRun:
    """A run. `ref` and `target` tell builds apart, and `label` is the target's for people."""

    folder: str
    started: str
    label: str
    ref: str
    target: str


@dataclass(frozen=True, slots=True)
class Point:
    run: int  # its position among the runs
    log_ratio: float
    error: float | None
    is_proven: bool  # the run itself called it a change
    floor: float = 0.0  # the metric's, as a fraction of the ref's reading
    is_outdated: bool = False  # its metric has changed its meaning since


@dataclass(frozen=True)
class Finding:
    """A step came in at `first`, and a creep built up from `first` to `last`."""

    kind: Literal["step", "creep"]
    first: int
    last: int
    ratio: float
    low: float
    high: float


@dataclass(frozen=True)
class Trend:
    """`levels` are log-ratios against the first ref, and `errors` their standard errors."""

    runs: list[int]
    levels: list[float]
    errors: list[float]
    is_chained: bool
    findings: list[Finding]


@dataclass
class MetricHistory:
    id: str
    name: str
    metric: str
    threshold: float
    points: list[Point] = field(default_factory=list)


@dataclass(frozen=True)
class History:
    runs: list[PastRun]
    trends: list[tuple[MetricHistory, Trend]]  # those with the worst findings first
    notes: list[str]
