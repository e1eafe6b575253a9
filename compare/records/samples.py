"""What was measured. These types are the stored format: give every new field a default."""

from dataclasses import dataclass, field
from typing import Literal

from compare.records.jobs import Build, Model, Role, Settings
from compare.records.metrics import METRICS_VERSION
from compare.records.rule import Rule
from compare.records.words import Words
from compare.records.work import Work

FORMAT = 2

Method = Literal["paired", "sequential", "stored"]
Precision = Literal["f32", "f16", "quantised", "unknown"]


@dataclass(frozen=True, slots=True)
class Turn:
    """One stretch of inferences by one process."""

    count: int
    wall_ms: float
    median_ms: float


@dataclass(frozen=True, slots=True)
class Reading:
    """One process's metrics, in the units of `METRICS`, and the turns behind them."""

    metrics: dict[str, float]
    turns: list[Turn] = field(default_factory=list)
    calls: int = 0  # that were timed; 0 where a tool does not say
    resolution: dict[str, float] = field(default_factory=dict)  # the last digit that a tool printed
    through_binding: bool = False  # its calls were made from Python
    grown_mib: float | None = None  # from its first turn to its last, where requests vary


@dataclass(frozen=True, slots=True)
class Pair:
    """The unit of evidence: one process of each build, and the work that both did."""

    ref: Reading
    target: Reading
    work: Work
    first: Role = "ref"
    # Target over ref, where that was taken round by round, and is not the readings' own ratio.
    ratios: dict[str, float] = field(default_factory=dict)
    # Where requests vary in size: some of the sizes, each with the ref's and the target's ms.
    by_size: list[tuple[int, float, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Spread:
    """The standard deviation of a log-ratio between pairs, and its degrees of freedom."""

    deviation: float
    df: int


# The stages of a failure that is no fault of the model's, so that `--resume` tries it again.
DEVICE_DIED, FILES_CHANGED = "device", "files"
# Why `--only-changed` skips a model.
SAME_ON_BOTH_SIDES = "its files, settings and builds are the same on both sides"
UNIMPLEMENTED = "no build implements it"  # why a case of `builtin:ops` is skipped


@dataclass(frozen=True)
class Failure:
    side: Literal["ref", "target", "both"]
    stage: str
    message: str
    hit_limit: bool = False  # of time, memory or output, so that it may run if given more
    request: str = ""  # the label of the stream's request that it came on
    is_crash: bool = False  # its process ended, where the runtime should have said why


@dataclass(frozen=True)
class Input:
    """An input as it was first fed. `defaulted` tells that we chose some of its dimensions."""

    name: str
    dtype: str
    shape: list[int]
    defaulted: bool = False
    guess: str | None = None  # its values in words, if we chose them


PLAIN_GUESS = "standard normal"


@dataclass(frozen=True)
class OutputError:
    """How far one side's output is from another tensor.

    `error` is the relative L2 error. It is None where `mismatch` says why there is no such
    number, or where the output is constant and so proves nothing.
    """

    name: str
    side: Role
    against: Literal["ref", "expected"]
    error: float | None = None
    mismatch: str | None = None
    call: int = 1  # which of its process's calls gave it
    variation: str = ""  # which other inputs gave it, if the usual ones proved nothing
    request: str = ""  # which of a stream's requests gave it
    cosine: float | None = None
    rows: int = 0  # of scores or labels, each of which names a top class
    rows_changed: int = 0
    changed: float | None = None  # the share of its values that differ, if they are integers
    step: float | None = None  # the largest such difference, if they have 16 bits or fewer
    # These explain an error, and so are measured only where there is one.
    scatter: float | None = None  # between the ref's own runs; infinite if their shapes differ
    own_error: float | None = None  # between the ref and its own unoptimised run
    error_unoptimised: float | None = None  # between the ref and the target's unoptimised run


@dataclass(frozen=True)
class Tally:
    """The answers to all of the requests that were checked."""

    requests: int = 0
    matching: int = 0
    cosine: float | None = None  # the least
    rows: int = 0
    rows_changed: int = 0


@dataclass(frozen=True)
class Culprit:
    """The first node whose result on the target is enough to make an output wrong."""

    name: str
    op: str
    error: float | None = None  # of its own result; None for a mismatch
    fused_with: list[str] = field(default_factory=list)  # the nodes without which it is right


@dataclass(frozen=True)
class Outputs:
    errors: list[OutputError]  # of a stream, only its first request's and its worst ones'
    precision: Precision = "f32"
    tolerance: float | None = None
    least_cosine: float | None = None
    least_top1: float | None = None
    tally: Tally | None = None
    saved: dict[Role, str] = field(default_factory=dict)  # the worst outputs, in the run's folder
    problem: str | None = None  # why a check that was asked for could not be made
    culprit: Culprit | None = None
    words: Words | None = None  # a generation has these in place of `errors`
    most_kl: float | None = None


@dataclass(frozen=True)
class Scatter:
    """The largest error among one build's own answers to the same inputs."""

    between_processes: float
    between_calls: float


Members = dict[str, str]  # an array's name within a .npz file, by its output's name


@dataclass(frozen=True)
class SavedAnswers:
    """What a build that was measured alone answered. The maps are by variation or by request."""

    file: str  # within the run's folder, until it is opened as a side
    inputs_digest: str
    precision: Precision  # the graph's
    bits: int  # the runtime's
    calls: dict[str, dict[int, Members]]
    unoptimised: dict[str, Members]
    scatter: dict[str, dict[str, Scatter]]


@dataclass(frozen=True, slots=True)
class Primitive:
    """What oneDNN chose to run a node with."""

    kind: str
    implementation: str
    layouts: str
    problem: str
    attributes: str = ""


@dataclass(slots=True)
class Node:
    """A node as the runtime ran it, after its own fusions and insertions."""

    name: str
    op: str
    kernel: str = ""
    provider: str = ""
    precision: str = ""
    layout: str = ""
    shape: str = ""
    input_shapes: list[str] = field(default_factory=list)
    after: list[int] = field(default_factory=list)  # positions of the nodes that feed it
    sources: dict[str, str] = field(default_factory=dict)  # the user's nodes, name to operator
    tensors: list[str] = field(default_factory=list)  # what those nodes write
    us: list[float] = field(default_factory=list)  # a time per profiled pair
    stream_us: list[float] = field(default_factory=list)  # a time per stream, if several
    primitive: Primitive | None = None
    summary_us: list[float] = field(default_factory=list)  # a debug build's own, per stream
    phase: str = ""  # of a generation; `after` counts within it


@dataclass(frozen=True)
class Function:
    """A stretch of native code that one side spent time in."""

    key: str  # the same for the other side's, if that has it too
    name: str | None = None
    library: str = ""
    us: list[float] = field(default_factory=list)  # CPU time per inference, in each pair
    offset: int | None = None  # within the library, as a disassembler shows it
    size: int | None = None  # in bytes; None where the library does not give its bounds
    vector_bits: int | None = None  # of the widest registers that it uses
    is_waiting: bool = False  # it is a thread's idle loop


@dataclass(frozen=True)
class ModelFile:
    """One side's file, where the sides have different ones."""

    name: str
    mib: float
    precision: Precision


@dataclass(frozen=True)
class Host:
    name: str
    system: str
    cpu: str
    cpus: int
    memory_mib: int


@dataclass
class Record:
    """Everything that was measured of one model: one file in samples/."""

    id: str
    name: str
    source: str
    models: dict[Role, Model]
    host: Host
    method: Method = "paired"
    skipped: str | None = None  # why
    measured_at: str | None = None
    seconds: float = 0.0
    inputs: list[Input] = field(default_factory=list)
    size_name: str = ""  # what its requests' sizes count, if they vary
    files: dict[Role, ModelFile] = field(default_factory=dict)
    effective: dict[Role, dict[str, str]] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    outputs: Outputs | None = None
    answers: dict[Role, SavedAnswers] = field(default_factory=dict)
    empty_call_ms: float | None = None  # a model that does nothing, where this one does little
    learnt: dict[str, Spread] = field(default_factory=dict)  # by metric, from the models before
    pairs: list[Pair] = field(default_factory=list)
    readings: dict[Role, list[Reading]] = field(default_factory=dict)  # where there are no pairs
    nodes: dict[Role, list[Node]] = field(default_factory=dict)
    profiled_sizes: tuple[int, int] | None = None  # where `nodes` are of only some requests
    profiler_us: dict[Role, float] = field(default_factory=dict)  # its own cost, in a node's time
    functions: dict[Role, list[Function]] = field(default_factory=dict)
    format: int = FORMAT  # its own, since a resumed run holds files of several releases
    metrics_version: int = METRICS_VERSION  # says what its metrics mean

    def readings_of(self, role: Role) -> list[Reading]:
        return [getattr(pair, role) for pair in self.pairs] or self.readings.get(role, [])

    @property
    def is_same_on_both_sides(self) -> bool:
        return self.skipped == SAME_ON_BOTH_SIDES

    @property
    def operator(self) -> str | None:
        return next((model.operator for model in self.models.values()), None)

    @property
    def reason_skipped(self) -> str | None:
        """That includes an operator's case which every build refuses outright."""
        refusing = {
            failure.side
            for failure in self.failures
            if failure.stage in ("load", "first inference")
            and not (failure.is_crash or failure.hit_limit)
        }
        is_unimplemented = self.operator and not self.count and refusing == set(self.models)
        return UNIMPLEMENTED if is_unimplemented else self.skipped

    @property
    def lost_its_device(self) -> bool:
        return any(failure.stage == DEVICE_DIED for failure in self.failures)

    @property
    def was_disrupted(self) -> bool:
        return any(failure.stage in (DEVICE_DIED, FILES_CHANGED) for failure in self.failures)

    @property
    def count(self) -> int:
        """Of pairs, or of readings on the side that has fewer."""
        return len(self.pairs) or min(map(len, self.readings.values()), default=0)


@dataclass(frozen=True)
class StartedBuild:
    """A build, and what was found when it was started."""

    config: Build
    version: str | None = None
    python: str | None = None
    imported_from: str | None = None
    libraries: list[str] = field(default_factory=list)
    error: str | None = None
    stored_on: Host | None = None  # for a side that comes from an earlier run
    stored_at: str | None = None
    outdated: tuple[str, ...] = ()  # the metrics whose meaning has changed since it was stored
    fingerprint: str | None = None  # of the runtime's files, since a rebuild keeps its version
    numpy: str | None = None  # its version; an old runtime fails with a new one


@dataclass(frozen=True)
class Run:
    """run.json. A measurement of one build has only a ref."""

    format: int
    tool_version: str
    started: str
    host: Host
    settings: Settings
    rule: Rule
    builds: dict[Role, StartedBuild]
    model_ids: list[str]
    shards: int = 1
    shards_held: tuple[int, ...] = (1,)
    is_merged: bool = False  # and so is meant to hold every shard
    stopped: str | None = None  # why it ended early


def rounded(value: float) -> float:
    """Round to six digits. The rest are noise, and would double the size of the samples."""
    return float(f"{value:.6g}")
