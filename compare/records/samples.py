"""What was measured. These types are the stored format: give every new field a default."""

from dataclasses import dataclass, field
from typing import Literal

from compare.records.jobs import ROLES, Build, Model, Role
from compare.records.metrics import METRICS_VERSION, SLOW_REQUESTS
from compare.records.options import Settings
from compare.records.outputs import Outputs, Precision, SavedOutputs
from compare.records.rule import Rule
from compare.records.work import Work

FORMAT = 4

Method = Literal["paired", "sequential", "stored"]


@dataclass(frozen=True, slots=True)
class Turn:
    """One uninterrupted series of inferences by one process."""

    count: int
    wall_ms: float
    median_ms: float


@dataclass(frozen=True, slots=True)
class Reading:
    """One process's metrics, in the units of `METRICS`, and the turns behind them."""

    metrics: dict[str, float]
    turns: list[Turn] = field(default_factory=list)
    calls: int = 0  # timed calls; 0 if a tool does not say
    resolution: dict[str, float] = field(default_factory=dict)  # the last digit that a tool printed
    through_binding: bool = False  # its calls were made from Python
    grown_mib: float | None = None  # memory growth over the turns, where requests vary


@dataclass(frozen=True, slots=True)
class Pair:
    """The unit of evidence: one process of each build, and the work that both did."""

    ref: Reading
    target: Reading
    work: Work
    first: Role = "ref"
    # The target/ref ratio of each metric that is compared round by round.
    ratios: dict[str, float] = field(default_factory=dict)
    # Where requests vary in size: (size, ref ms, target ms) for a sample of the sizes.
    by_size: list[tuple[int, float, float]] = field(default_factory=list)


@dataclass(frozen=True)
class SlowRequest:
    """A request that took far longer on the target in the outputs pass, and again after it."""

    label: str
    ref_ms: float
    target_ms: float


# The stages of failures that are not the model's fault. `--resume` retries these.
DEVICE_DIED, FILES_CHANGED = "device", "files"
# The stages of failures that neither build is to blame for. No `--accept` entry covers these.
NOBODYS_FAULT = (FILES_CHANGED, "config", "stored", "harness", "outputs", "judging")
FED_STAGES = ("inputs", "first inference", "warm-up", "inference")  # the inputs may be at fault
OFF_DEVICE = "placement"  # the stage at which a side is found to run no node on its device
# Why a model was skipped: the host lacks what it requires, `--only-changed` found it the same on
# both sides, or it is an operator's case that no build implements.
Skip = Literal["requires", "same", "unimplemented"]


@dataclass(frozen=True)
class Failure:
    side: Literal["ref", "target", "both"]
    stage: str
    message: str
    hit_limit: bool = False  # it ran out of time, memory or log space, and may run with more
    request: str = ""  # the label of the stream's request that failed
    is_crash: bool = False  # its process died without raising an error
    # A ref's failure repeated, and the ref still ran another model, so this model is the cause.
    is_caused_by_model: bool = False
    own_message: str = ""  # `message` without the request's label, where it has one


@dataclass(frozen=True)
class Input:
    """An input as it was first fed. `defaulted` tells that we chose some of its dimensions."""

    name: str
    dtype: str
    shape: list[int]
    defaulted: bool = False
    guess: str | None = None  # a description of its values, if we guessed them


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
    tensors: list[str] = field(default_factory=list)  # the outputs of the user's nodes
    us: list[float] = field(default_factory=list)  # a time per profiled pair
    stream_us: list[float] = field(default_factory=list)  # a time per stream, if several
    primitive: Primitive | None = None
    # the times that a debug build reports, per stream
    summary_us: list[float] = field(default_factory=list)
    phase: str = ""  # the workload's phase, or a function's model; `after` indexes within the phase
    is_launch: bool = False  # its time only covers queueing the work on a device


@dataclass(frozen=True)
class Function:
    """A stretch of native code that one side spent time in."""

    key: str  # equal on both sides for the same function
    name: str | None = None
    library: str = ""
    us: list[float] = field(default_factory=list)  # CPU time per inference, in each pair
    offset: int | None = None  # within the library, as a disassembler shows it
    size: int | None = None  # in bytes; None where the library does not give its bounds
    vector_bits: int | None = None  # the width of the widest registers that it uses
    is_waiting: bool = False  # it is a thread's idle loop


@dataclass
class Part:
    """One of a function's models, or the time outside them. Each list has a value for each pair."""

    name: str
    ms: list[float] = field(default_factory=list)  # for each request
    calls: list[float] = field(default_factory=list)  # likewise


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
    quota: float | None = None  # the CPUs' worth of time that a container gets, if under `cpus`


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
    # the fraction of nodes on the device
    on_device: dict[Role, float] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failed_passes: list[str] = field(default_factory=list)  # each also has a note
    outputs: Outputs | None = None
    saved_outputs: dict[Role, SavedOutputs] = field(default_factory=dict)
    empty_call_ms: float | None = None  # the time of an empty model, if this model is tiny
    slow_requests: list[SlowRequest] = field(default_factory=list)  # later pairs time these
    pairs: list[Pair] = field(default_factory=list)
    readings: dict[Role, list[Reading]] = field(default_factory=dict)  # where there are no pairs
    nodes: dict[Role, list[Node]] = field(default_factory=dict)
    profiled_sizes: tuple[int, int] | None = None  # set if `nodes` cover only these sizes
    profiler_us: dict[Role, float] = field(default_factory=dict)  # the profiler's overhead per node
    functions: dict[Role, list[Function]] = field(default_factory=dict)
    format: int = FORMAT  # per record, since a resumed run may mix releases
    metrics_version: int = METRICS_VERSION  # says what its metrics mean
    # Set by a migration if an older release timed different work for this model.
    is_outdated_side: bool = False
    counts: dict[str, dict[Role, float]] = field(default_factory=dict)  # by exact metric
    path_name: str = ""  # the shortest end of its path that no other model has, if not its name
    parts: dict[Role, list[Part]] = field(default_factory=dict)
    # A hash of each local module and model that a function was seen to use, by its path.
    used_files: dict[str, str] = field(default_factory=dict)
    code: list[str] = field(default_factory=list)  # loads it as the target did, if that won a sweep

    def readings_of(self, role: Role) -> list[Reading]:
        return [getattr(pair, role) for pair in self.pairs] or self.readings.get(role, [])

    @property
    def known_as(self) -> list[str]:
        """Everything that a user may call the model."""
        return list(filter(None, [self.id, self.name, self.path_name, self.source]))

    @property
    def owed_metrics(self) -> set[str]:
        """The metrics that a pass has called for, and that later pairs must read."""
        return {SLOW_REQUESTS} if self.slow_requests else set()

    @property
    def measured(self) -> set[str]:
        """The metrics that settle the model's gates: its first pair's, and those that are owed."""
        ref, target = (
            {
                name
                for each in self.readings_of(role)[: 1 if self.pairs else None]
                for name in each.metrics
            }
            for role in ROLES
        )
        return ref & target | self.owed_metrics

    @property
    def is_same_on_both_sides(self) -> bool:
        return self.skipped == "same"

    @property
    def operator(self) -> str | None:
        return next((model.operator for model in self.models.values()), None)

    @property
    def reason_skipped(self) -> Skip | None:
        """Why the model was skipped.

        An operator's case is also skipped if every build refuses it.
        """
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
        """The number of pairs, or of readings on the side that has fewer."""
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
    fingerprint: str | None = None  # a checksum of the runtime's libraries
    numpy: str | None = None  # numpy's version, since an old runtime fails with a new numpy
    files: dict[str, str] = field(default_factory=dict)  # a checksum for each group of its files
    packages: dict[str, str] = field(default_factory=dict)  # the version of each installed package
    library_mib: float | None = None  # the size of its native libraries, and of a tool's program
    # runtime variables that do not come from `env`
    variables: dict[str, str] = field(default_factory=dict)
    is_unchecked: bool = False  # its packages' source was out of reach, so a cached copy was used
    unrecorded: tuple[str, ...] = ()  # how the identity keys begin that an older release lacked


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
    is_merged: bool = False  # a merged run should hold every shard
    stopped: str | None = None  # why it ended early
    suite: str | None = None  # a hash of the whole list of models, where this run has one shard
    unmatched_filters: tuple[str, ...] = ()  # the terms of -f and --include that selected nothing

    @property
    def is_a_shard(self) -> bool:
        return self.shards > 1 and not self.is_merged


def rounded(value: float) -> float:
    """Round to six digits. More digits are noise, and would double the size of the samples."""
    return float(f"{value:.6g}")
