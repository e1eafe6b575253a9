"""One metric of one model over many runs."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class PastRun:
    """One run. `ref` and `target` identify its builds, and `label` is shown for the target."""

    folder: str
    started: str
    label: str
    ref: str
    target: str
    has_page: bool = False  # its folder holds a report.html


@dataclass(frozen=True, slots=True)
class Point:
    run: int  # the run's index in the history
    log_ratio: float
    error: float | None
    is_proven: bool  # the run's own verdict was regressed or improved
    floor: float = 0.0  # the metric's smallest meaningful change, as a fraction of the ref
    is_outdated: bool = False  # the metric's definition has changed since
    df: float = 3.0  # the degrees of freedom of `error`


@dataclass(frozen=True)
class Finding:
    """A change in a metric. A step happens at `first`, and a creep from `first` to `last`.

    A change in only the last run is not yet a step. A standing change was already in the first run.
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
    reach: float = 1.96  # the half-width of a 95% interval, in standard errors
    open_findings: list[Finding] = field(default_factory=list)  # last-run and standing changes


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
    """A finding or a trouble of one model, from run `first` to run `last`."""

    id: str
    name: str
    first: int
    last: int
    direction: Direction
    trouble: Trouble | None = None
    detail: str = ""  # the trouble's description in its last run
    metric: str | None = None  # set together with `finding`
    finding: Finding | None = None

    @property
    def kind(self) -> str:
        return self.finding.kind if self.finding else str(self.trouble)


@dataclass(frozen=True)
class History:
    runs: list[PastRun]
    trends: list[tuple[MetricHistory, Trend]]  # the worst first
    events: list[Event]  # the most urgent first
    models: int
    notes: list[str]
