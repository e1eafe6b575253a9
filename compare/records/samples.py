"""What was measured. These types are the stored format: give every new field a default."""

from dataclasses import dataclass, field
from typing import Literal

from compare.records.jobs import Build, Model, Role
from compare.records.metrics import METRICS_VERSION
from compare.records.options import Settings
from compare.records.outputs import Outputs, Precision, SavedOutputs
from compare.records.rule import Rule
from compare.records.work import Work

FORMAT = 3

Method = Literal["paired", "sequential", "stored"]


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
OFF_DEVICE = "placement"  # the stage at which a side is found to run no node on its device
# Why a model was skipped: the host lacks what it requires, `--only-changed` found it the same on
# both sides, or it is an operator's case that no build implements.
Skip = Literal["requires", "same", "unimplemented"]


@dataclass(frozen=True)
class Failure:
    side: Literal["ref", "target", "both"]
    stage: str
    message: str
    hit_limit: bool = False  # of time, memory or output, so that it may run if given more
    request: str = ""  # the label of the stream's request that it came on
    is_crash: bool = False  # its process ended, where the runtime should have said why
    own_message: str = ""  # `message` without the request's label, where it has one


@dataclass(frozen=True)
class Input:
    """An input as it was first fed. `defaulted` tells that we chose some of its dimensions."""

    name: str
    dtype: str
    shape: list[int]
    defaulted: bool = False
    guess: str | None = None  # its values in words, if we chose them


PLAIN_GUESS = "standard normal"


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
    is_launch: bool = False  # its time is the host's, which only queues the device's work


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
    skipped: Skip | None = None
    lacking: list[str] = field(default_factory=list)  # what it requires and the host does not have
    measured_at: str | None = None
    seconds: float = 0.0
    inputs: list[Input] = field(default_factory=list)
    size_name: str = ""  # what its requests' sizes count, if they vary
    files: dict[Role, ModelFile] = field(default_factory=dict)
    effective: dict[Role, dict[str, str]] = field(default_factory=dict)
    on_device: dict[Role, float] = field(default_factory=dict)  # the share of its nodes
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failed_passes: list[str] = field(default_factory=list)  # each also has a note
    outputs: Outputs | None = None
    saved_outputs: dict[Role, SavedOutputs] = field(default_factory=dict)
    empty_call_ms: float | None = None  # a model that does nothing, where this one does little
    pooled: dict[str, Spread] = field(default_factory=dict)  # by metric, from the models before
    pairs: list[Pair] = field(default_factory=list)
    readings: dict[Role, list[Reading]] = field(default_factory=dict)  # where there are no pairs
    nodes: dict[Role, list[Node]] = field(default_factory=dict)
    profiled_sizes: tuple[int, int] | None = None  # where `nodes` are of only some requests
    profiler_us: dict[Role, float] = field(default_factory=dict)  # its own cost, in a node's time
    functions: dict[Role, list[Function]] = field(default_factory=dict)
    format: int = FORMAT  # its own, since a resumed run holds files of several releases
    metrics_version: int = METRICS_VERSION  # says what its metrics mean
    # Set by a migration, where its readings are not of the work that today's release would time.
    is_outdated_side: bool = False

    def readings_of(self, role: Role) -> list[Reading]:
        return [getattr(pair, role) for pair in self.pairs] or self.readings.get(role, [])

    @property
    def is_same_on_both_sides(self) -> bool:
        return self.skipped == "same"

    @property
    def operator(self) -> str | None:
        return next((model.operator for model in self.models.values()), None)

    @property
    def reason_skipped(self) -> Skip | None:
        """Why it was skipped, which may be that every build refuses an operator's case."""
        refusing = {
            failure.side
            for failure in self.failures
            if failure.stage == OFF_DEVICE
            or (failure.stage in ("load", "first inference") and not self.count)
            if not (failure.is_crash or failure.hit_limit)
        }
        is_unimplemented = self.operator and refusing == set(self.models)
        return "unimplemented" if is_unimplemented else self.skipped

    @property
    def timed_by_launches(self) -> list[Role]:
        return [role for role, nodes in self.nodes.items() if any(n.is_launch for n in nodes)]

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


SYSTEM_LIBRARIES = "system libraries"  # the group of a build's files that belongs to its host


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
    files: dict[str, str] = field(default_factory=dict)  # a checksum for each group of its files
    packages: dict[str, str] = field(default_factory=dict)  # the version of each one installed
    variables: dict[str, str] = field(default_factory=dict)  # settings that `env` did not give it
    is_unchecked: bool = False  # its packages' source was out of reach, so a cached copy was used
    unrecorded: tuple[
        str, ...
    ] = ()  # how the keys of its identity begin that its run did not store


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
    suite: str | None = None  # a hash of the whole list of models, where this run has one shard


def rounded(value: float) -> float:
    """Round to six digits. The rest are noise, and would double the size of the samples."""
    return float(f"{value:.6g}")
