"""What the samples mean. Renderers and the exit code read these, and decide nothing."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from compare.records.jobs import Role, Rule
from compare.records.samples import Failure, Record, Run

Verdict = Literal["regressed", "improved", "unchanged", "inconclusive"]
ModelVerdict = Verdict | Literal["failed", "skipped", "fixed", "added", "removed"]
OutputsVerdict = Literal["match", "differ", "inconclusive", "not checked"]


class Exit(IntEnum):
    OK = 0
    REGRESSED = 1
    USAGE = 2
    NOT_MEASURED = 3
    SUSPECT = 4
    BUG = 5
    INTERRUPTED = 130


@dataclass(frozen=True, slots=True)
class Estimate:
    """log(target / ref), with its standard error where there is one."""

    log_ratio: float
    error: float | None = None
    df: float = 0.0
    confirmed: bool = True  # False if measured in a way that can suspect but not convict


@dataclass(frozen=True, slots=True)
class MetricResult:
    ref: float
    target: float
    verdict: Verdict
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    leans_worse: bool = False  # undecided, with its estimate past the threshold
    suspect: bool = False  # undecided, with its whole interval past the threshold
    count: int = 0  # of pairs; for a geomean, of models
    estimate: Estimate | None = None


@dataclass(frozen=True)
class OutputsResult:
    verdict: OutputsVerdict
    max_error: float | None = None
    tolerance: float | None = None
    output: str | None = None  # the one that is furthest off
    detail: str = ""


@dataclass(frozen=True, slots=True)
class NodeGroup:
    """The nodes of each side that do the same part of the user's model."""

    op: str
    ref: list[str]
    target: list[str]
    sources: list[str]
    ref_us: float
    target_us: float
    ref_kernel: str
    target_kernel: str
    verdict: Verdict
    share: float | None  # of the model's change
    low: float | None = None
    high: float | None = None
    cause: str | None = None
    evidence: str = ""
    stream_us: dict[Role, list[float]] = field(default_factory=dict)

    @property
    def added_us(self) -> float:
        return self.target_us - self.ref_us


@dataclass(frozen=True)
class NodeDiff:
    groups: list[NodeGroup]  # by time added, most first
    change_us: float  # the model's own change, from the unprofiled pairs

    @property
    def guilty(self) -> list[NodeGroup]:
        return [group for group in self.groups if group.verdict == "regressed"]


@dataclass(frozen=True)
class ModelResult:
    record: Record
    verdict: ModelVerdict
    because: list[str] = field(default_factory=list)  # the gates behind the verdict
    error: Failure | None = None
    metrics: dict[str, MetricResult] = field(default_factory=dict)
    outputs: OutputsResult = field(default_factory=lambda: OutputsResult("not checked"))
    nodes: NodeDiff | None = None
    notes: list[str] = field(default_factory=list)
    exit_code: Exit = Exit.OK

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def name(self) -> str:
        return self.record.name


@dataclass(frozen=True)
class Difference:
    setting: str
    ref: str
    target: str


@dataclass(frozen=True)
class Comparison:
    run: Run
    rule: Rule
    models: list[ModelResult]  # worst first
    geomean: dict[str, MetricResult]
    effective: dict[Role, dict[str, str]]  # as read back, over all models
    differences: list[Difference]
    notes: list[str]
    unattempted: int
    exit_code: Exit


@dataclass(frozen=True)
class Planted:
    """The selftest's trials of one known slowdown; a size of 0 is identical builds."""

    size: float
    threshold: float
    trials: int
    flagged: int
    undecided: int
    error: float  # root mean square, as a fraction
    seconds: float  # per trial


@dataclass(frozen=True)
class Selftest:
    build: str
    mode: str
    planted: list[Planted]
    spread: float  # between pairs
    least_threshold: float
    noise: list[str]
