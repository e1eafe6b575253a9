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
    has_page: bool = False  # its folder holds a report.html


@dataclass(frozen=True, slots=True)
class Point:
    run: int  # its position among the runs
    log_ratio: float
    error: float | None
    is_proven: bool  # the run itself called it a change
    floor: float = 0.0  # the metric's, as a fraction of the ref's reading
    is_outdated: bool = False  # its metric has changed its meaning since
    df: float = 3.0  # of `error`


@dataclass(frozen=True)
class Finding:
    """A step came in at `first`, and a creep built up from `first` to `last`.

    A change in the last run alone is not yet a step. A standing one was there from the first.
    """

    kind: Literal["step", "creep", "last run", "standing"]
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
    findings: list[Finding]  # steps and creeps
    reach: float = 1.96  # of a 95% interval, in standard errors
    open_findings: list[Finding] = field(default_factory=list)  # the other kinds


@dataclass
class MetricHistory:
    id: str
    name: str
    metric: str
    threshold: float
    points: list[Point] = field(default_factory=list)


Direction = Literal["worse", "better", "unknown"]
Trouble = Literal["failed", "outputs", "gap"]


@dataclass(frozen=True)
class Event:
    """Something to tell of a model, from the run at `first` to that at `last`."""

    id: str
    name: str
    first: int
    last: int
    direction: Direction
    trouble: Trouble | None = None
    detail: str = ""  # of the trouble, in its last run
    metric: str | None = None  # with `finding`
    finding: Finding | None = None

    @property
    def kind(self) -> str:
        return self.finding.kind if self.finding else str(self.trouble)


@dataclass(frozen=True)
class History:
    runs: list[PastRun]
    trends: list[tuple[MetricHistory, Trend]]  # those with the worst findings first
    events: list[Event]  # the most pressing first
    models: int
    notes: list[str]
