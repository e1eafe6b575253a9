"""What the samples mean. Renderers only read these types, and decide nothing."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from compare.errors import Exit
from compare.records.checks import Check, Gap, State, Verdict, exit_code_of
from compare.records.jobs import Role
from compare.records.metrics import METRICS
from compare.records.node_diffs import NodeDiff, NodeGroup, SharedCause
from compare.records.outputs import OutputError, OutputStatus
from compare.records.rule import Acceptance, Rule
from compare.records.samples import (
    Failure,
    Function,
    Record,
    Run,
)
from compare.worker.messages import OUTSIDE

ModelVerdict = Verdict | Literal["failed", "skipped", "fixed", "added", "removed"]
PASSING = ("unchanged", "improved")
OutputsVerdict = Literal["match", "differ", "inconclusive", "not checked"]
FEW_CASES = 12
MIN_BLAMED_SHARE = 0.1  # of the time that the worst part adds


@dataclass(frozen=True, slots=True)
class Estimate:
    """A change with its standard error: log(target / ref), or target - ref for a difference."""

    change: float
    error: float | None = None
    df: float = 0.0
    confirmed: bool = True  # False if the pairs were only screenings, which cannot prove it
    allowance: float = 0.0  # a possible bias, which more readings do not reduce


@dataclass(frozen=True, slots=True)
class MetricResult:
    ref: float
    target: float
    verdict: Verdict
    state: State  # of its check, if it is gated
    ratio: float | None = None
    low: float | None = None
    high: float | None = None
    # These replace the three fields above for a metric that is judged as a difference.
    difference: float | None = None
    difference_low: float | None = None
    difference_high: float | None = None
    leans_worse: bool = False  # undecided, with its estimate past the threshold
    count: int = 0  # the number of pairs, or of models for a geomean
    estimate: Estimate | None = None
    threshold: float = 0.0  # the threshold that it was judged by
    floor: float = 0.0  # the floor that it was judged by, in the metric's unit
    limit: float = 0.0  # the threshold, or the floor in the threshold's terms if that is wider
    is_past_threshold: bool = False  # its estimate is past the threshold, in either direction


@dataclass(frozen=True)
class BoundResult:
    """The target's figure against a `--limit`, in the metric's unit."""

    metric: str
    bound: float
    state: State
    read_as: str  # the metric, or `latency` if the median call is past a limit on the tail already
    count: int = 0
    ref: float | None = None
    target: float | None = None
    low: float | None = None
    high: float | None = None

    def is_past(self, value: float | None) -> bool:
        return value is not None and METRICS[self.metric].sign * (value - self.bound) > 0

    @property
    def looks_met(self) -> bool:
        return self.target is not None and not self.is_past(self.target)


@dataclass(frozen=True)
class OutputsResult:
    verdict: OutputsVerdict
    max_error: float | None = None
    tolerance: float | None = None
    output: str | None = None  # the output with the largest error
    requests: int = 0
    matching: int = 0
    cosine: float | None = None
    top1: float | None = None
    worst_request: str | None = None
    node: str | None = None  # the first node in the user's model whose result differs
    # These explain the verdict on tensors.
    status: OutputStatus | None = None  # the finding that the verdict rests on
    worst: OutputError | None = None  # the error with that status
    random: OutputError | None = None  # an output that the ref itself does not repeat
    wrong_ref: OutputError | None = None  # an output of the ref's that misses `expected`
    misses_top1: bool = False
    is_by_score: bool = False  # the user's scores gave the verdict, and not the findings above
    is_by_buffers: bool = False  # its values are right, and it changes its caller's arrays
    fallen: tuple[str, ...] = ()  # the scores that fell too far


@dataclass(frozen=True)
class SizeBand:
    """The calls whose requests had sizes from `least` to `most`."""

    least: int
    most: int
    ref_ms: float
    ratio: float


@dataclass(frozen=True)
class BySize:
    """How the change in a call's time depends on the size of its request."""

    name: str
    bands: list[SizeBand]  # narrow bands, for the plot
    slower: SizeBand | None = None  # set if only some sizes got slower
    rest_ratio: float | None = None


@dataclass(frozen=True)
class PartResult:
    """The time that a request spends in one of a function's models, or outside them all."""

    name: str
    ref_calls: float
    calls: float  # the target's
    ref_ms: float
    target_ms: float
    verdict: Verdict

    @property
    def is_a_model(self) -> bool:
        return self.name != OUTSIDE

    @property
    def added_ms(self) -> float:
        return self.target_ms - self.ref_ms


@dataclass(frozen=True)
class TotalTime:
    """The change in a recorded application's time in its models."""

    ratio: float
    low: float | None
    high: float | None
    share: float  # of the recorded time, in the models that were compared


@dataclass(frozen=True)
class FunctionChange:
    """One native function's CPU time per inference, on each side."""

    function: Function  # the target's function, or the ref's if the target lacks it
    ref_us: float
    target_us: float
    change: Literal["appeared", "vanished", "grew", "shrank"] | None  # None if it is not proven

    @property
    def added_us(self) -> float:
        return self.target_us - self.ref_us


@dataclass(frozen=True)
class Calls:
    """The timed calls behind a verdict, on the side that made fewer."""

    total: int
    per_process: int  # the median


@dataclass(frozen=True)
class SlowPairs:
    """The pairs that are far worse than a metric's estimate, which leaves them out."""

    count: int
    change: float  # their median


@dataclass(frozen=True)
class ModelResult:
    record: Record
    verdict: ModelVerdict
    checks: list[Check]
    because: list[str] = field(default_factory=list)  # the gates behind the verdict
    error: Failure | None = None
    metrics: dict[str, MetricResult] = field(default_factory=dict)
    outputs: OutputsResult = field(default_factory=lambda: OutputsResult("not checked"))
    bounds: list[BoundResult] = field(default_factory=list)
    nodes: NodeDiff | None = None
    node_error: str | None = None  # the exception that kept its node times from being compared
    slow_pairs: dict[str, SlowPairs] = field(default_factory=dict)  # by the gate they keep open
    main: str | None = None  # the metric that its verdict goes by
    acceptances: tuple[Acceptance, ...] = ()  # the entries that cover some of its faults
    exceeded: tuple[Acceptance, ...] = ()  # the entries whose `up_to` it has passed
    calls: Calls | None = None
    sizes: BySize | None = None
    ungated: list[str] = field(default_factory=list)  # metrics that got worse but are not gated
    functions: list[FunctionChange] = field(default_factory=list)  # by time added, most first
    parts: list[PartResult] = field(default_factory=list)
    is_slower: bool = False  # its calls take longer, or are suspected to
    rule: Rule | None = None  # the model's own rule

    @property
    def exit_code(self) -> Exit:
        return exit_code_of(self.checks, strict=bool(self.rule and self.rule.strict))

    @property
    def accepted(self) -> bool:
        """Whether only `acceptances` keep the model from failing the run."""
        return bool(self.acceptances) and not self.exit_code

    @property
    def not_made(self) -> list[Check]:
        return [check for check in self.checks if check.state == "not made"]

    @property
    def has_no_slow_request(self) -> bool:
        """Whether the outputs pass ran every request, and found none far slower than the rest."""
        outputs = self.record.outputs
        return bool(outputs and not outputs.problem and not self.record.slow_requests)

    def accepts(self, name: str) -> bool:
        return any((each.name, each.reason) == (name, "accepted") for each in self.checks)

    @property
    def gates(self) -> tuple[str, ...]:
        """The model's own gates, which may be more than the run's."""
        return self.rule.gates if self.rule else ()

    @property
    def guilty(self) -> list[NodeGroup]:
        """The nodes to blame.

        Empty unless calls got slower, since node times explain nothing else.
        """
        return self.nodes.guilty if self.nodes and self.is_slower else []

    @property
    def guilty_parts(self) -> list[PartResult]:
        """The parts that make a function slower, if it is. The worst is first."""
        slower = [part for part in self.parts if part.verdict == "regressed" and self.is_slower]
        # A slow part leaves colder caches for the next, which then reads a little slower too.
        least_ms = MIN_BLAMED_SHARE * max((part.added_ms for part in slower), default=0.0)
        blamed = (part for part in slower if part.added_ms >= least_ms)
        return sorted(blamed, key=lambda part: -part.added_ms)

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
    # the settings read back from the runtimes, over all models
    effective: dict[Role, dict[str, str]]
    differences: list[Difference]
    causes: list[SharedCause]
    idle_acceptances: list[tuple[Acceptance, Literal["expired", "unused", "unmatched"]]]
    checks: list[Check]  # the run's own; each model has its checks too
    main: str  # the rule's main metric, unless most models lack it
    total_time: TotalTime | None = None

    @cached_property
    def exit_code(self) -> Exit:
        of_models = (check for model in self.models for check in model.checks)
        return exit_code_of([*self.checks, *of_models], self.rule.strict)

    def gaps(self, reason: Gap) -> list[Check]:
        """Return the run's own checks that were not made for this reason."""
        return [check for check in self.checks if check.reason == reason]

    @property
    def counted(self) -> list[ModelResult]:
        """The models, except those that were skipped as unchanged or as unimplemented."""
        quiet = ("same", "unimplemented")
        return [model for model in self.models if model.record.reason_skipped not in quiet]

    @property
    def shown(self) -> list[ModelResult]:
        """The models that get their own row in a short report. Operator cases are grouped."""
        return [each for each in self.counted if not (self.operators and each.record.operator)]

    @cached_property
    def operators(self) -> dict[str, list[ModelResult]]:
        """The cases of `builtin:ops`, worst first. Empty if they are few enough for a row each."""
        cases: dict[str, list[ModelResult]] = {}
        for model in self.counted:
            if operator := model.record.operator:
                cases.setdefault(operator, []).append(model)
        return cases if sum(map(len, cases.values())) > FEW_CASES else {}
