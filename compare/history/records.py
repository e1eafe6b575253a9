"""What a history is made of. Every change is on its metric's scale: a log-ratio or a difference."""

from dataclasses import dataclass, field
from typing import Literal

FindingKind = Literal["step", "creep", "last run", "standing"]
Direction = Literal["worse", "better", "unknown"]
# A `gate` is one that the run failed, and that no finding explains.
Trouble = Literal["failed", "outputs", "gate", "gap"]


@dataclass(frozen=True)
class PastRun:
    """One run. `ref` and `target` identify its builds, and `label` is shown for the target."""

    folder: str
    started: str
    label: str
    ref: str
    target: str
    has_page: bool = False  # its folder holds a report.html
    former_ids: dict[str, str] = field(default_factory=dict)  # by the id that a model has now


@dataclass(frozen=True, slots=True)
class Point:
    run: int  # the run's index in the history
    change: float
    error: float | None
    is_proven: bool  # the run's own verdict was regressed or improved
    is_outdated: bool = False  # the metric's definition has changed since
    df: float = 3.0  # the degrees of freedom of `error`
    ref: float = 0.0  # the two readings, in the metric's unit
    target: float = 0.0


@dataclass
class MetricHistory:
    """One metric of one model."""

    id: str
    name: str
    metric: str
    min_change: float  # the smallest change to report
    points: list[Point] = field(default_factory=list)


@dataclass(frozen=True)
class Finding:
    """A change in a metric. A step happens at `first`, and a creep from `first` to `last`.

    A change in only the last run is not yet a step. A standing change was already in the first run.
    """

    kind: FindingKind
    first: int
    last: int
    change: float
    margin: float  # half the width of its 95% interval
    after: int | None = None  # the last run whose target was measured without it
    undone: int | None = None  # the run by which later findings had taken it back


@dataclass(frozen=True)
class Trend:
    """`levels` are changes against the first ref, and `errors` their standard errors."""

    runs: list[int]
    levels: list[float]
    errors: list[float]
    is_chained: bool
    findings: list[Finding]  # steps and creeps
    reach: float = 1.96  # the half-width of a 95% interval, in standard errors
    open_findings: list[Finding] = field(default_factory=list)  # last-run and standing changes


@dataclass(frozen=True)
class Event:
    """A finding or a trouble of one model, from run `first` to run `last`."""

    id: str
    name: str
    first: int
    last: int
    direction: Direction
    is_current: bool  # it still holds in the last run
    trouble: Trouble | None = None
    detail: str = ""  # the trouble's description in its last run
    metric: str | None = None  # set together with `finding`
    finding: Finding | None = None
    level_now: float | None = None  # set if the metric has changed again since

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
    has_geomean_failed: bool = False  # in the last run
