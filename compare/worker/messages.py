"""The protocol between the harness and a worker: one JSON line a command, and one a reply.

Both ends import these types. `Command[R]` is answered with an `R`, or with `Failed`.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Reply = TypeVar("Reply")
Series = dict[str, list[float]]  # values by name, in the order that they were observed
Files = dict[str, str]  # the path of a .npy file, by its tensor's name

FORM = "(form)"  # the output that says how a function's other outputs fit together
OUTSIDE = "outside the models"  # the part of a function's time that none of its models took
# With a part's name after them, these name the series of its time and its calls in a turn.
PART_MS, PART_CALLS = "ms in ", "calls of "

_TAG = "\0type"  # no option, input or variable can have this name


class Command(Generic[Reply]):
    pass


@dataclass
class Setup:
    """The settings that a runtime applies."""

    mode: str
    device: str
    threads: int | None
    streams: int | None
    cpus: list[int] | None
    precision: str | None
    options: dict[str, str]
    provider_library: str | None = None
    custom_ops: list[str] | None = None
    max_cpus: int | None = None  # what a container's quota allows, if that is less than it can see


@dataclass(frozen=True)
class Traits:
    """How a loaded model runs. The defaults leave the schedule unchanged."""

    cpu_only: bool = False
    threads: int | None = None
    bits: int = 32  # the width of the narrowest float that the runtime may compute in
    provider: str = ""  # the provider that should run the nodes, if they can fall back silently
    takes_any_token: bool = True  # or else it drops its cache unless fed the token that it sampled


@dataclass
class Profiling:
    folder: str
    with_graph: bool  # also save the optimised graph, even if that costs time


@dataclass
class Cached:
    """A cache input of a decoder. It is fed the previous value of the output `present`."""

    past: str
    present: str
    dtype: str
    shape: list[int]  # the shape of the empty cache
    axis: int | None  # the axis along which it grows; None for a state of a fixed size


@dataclass
class Decoding:
    """How to feed a decoder's graph. `names` and `dtypes` are keyed by each input's usual name."""

    names: dict[str, str]
    dtypes: dict[str, str]
    logits: str
    cache: list[Cached]  # empty if the model keeps the cache as internal state
    shares_buffers: bool  # the cache is written in place, into a full-length buffer
    min_length: int = 0  # of such a buffer; a sliding window's must hold the whole window
    position_rows: int = 0  # the size of a first axis of `position_ids`, if it has three


@dataclass
class Failed:
    message: str
    kind: str  # the exception's class


@dataclass
class Done:
    pass


@dataclass
class Span:
    """When some work began and ended, on the clock that all processes share."""

    start: float
    end: float


@dataclass
class Imported:
    version: str
    imported_from: str
    python: str
    can_fork: bool
    at: float  # on the shared clock
    numpy: str


@dataclass
class Import(Command[Imported]):
    runtime: str
    setup: Setup


@dataclass
class Checked:
    libraries: list[str]
    lacks_bytecode: bool  # every process would compile some module again
    loaded: list[str]  # the files of its modules and libraries, except Python's own
    search_path: list[str]  # its sys.path


@dataclass
class Check(Command[Checked]):
    """Check that the settings are valid and that the device works."""


@dataclass
class Forked:
    pid: int


@dataclass
class Fork(Command[Forked]):
    """Fork the worker. The child serves the three descriptors that arrive on the socket."""

    socket_fd: int


@dataclass
class Reaped:
    status: int


@dataclass
class Reap(Command[Reaped]):
    pid: int


@dataclass
class FunctionSetup:
    """How to watch the models of a user's function."""

    runtime: str  # the build's runtime, whose models get all of its settings
    times_parts: bool = False
    records_in: str | None = None


@dataclass
class Open(Command[Done]):
    """Do the untimed work before a load, with this model's settings."""

    setup: Setup
    function: FunctionSetup | None = None  # the model is a user's function


@dataclass
class Load(Command[Span]):
    path: str
    scratch: str  # a folder that all of one side's processes share, for this model
    function: str | None = None
    profile: Profiling | None = None
    unoptimised: bool = False
    seed: int = 0
    decoding: Decoding | None = None


@dataclass
class Description:
    inputs: list[dict[str, Any]]
    effective: dict[str, str]
    traits: Traits
    compiles_when_first_run: bool


@dataclass
class Describe(Command[Description]):
    pass


@dataclass
class FunctionUsed:
    effective: dict[str, str]  # of its models
    traits: Traits
    runtimes: list[str]  # those that it has loaded a model with
    modules: list[str]  # the top-level modules that it has imported
    packages: list[str]  # those that it has used, of the packages that were asked about
    model_files: list[str]
    local_files: list[str]  # its modules and models that belong to no installed package


@dataclass
class DescribeFunction(Command[FunctionUsed]):
    """Ask what a function has used so far."""

    packages: list[str]


@dataclass
class Begun:
    parallel: int  # how many steps are in flight at once


@dataclass
class Begin(Command[Begun]):
    """Set up a workload on the loaded model."""

    workload: str
    inputs: Files
    keys: dict[str, Any]  # the entry's keys that only the workload knows
    spares: Files  # more values for each input that may change from step to step


@dataclass
class Called:
    ms: float
    outputs: Files


@dataclass
class Call(Command[Called]):
    """Run one step on its own, and save its outputs if a folder is given."""

    step: int
    folder: str | None
    inputs: Files | None = None  # the step's own: a stream's request, or a generation's token


@dataclass
class TurnTaken(Span):
    series: Series


@dataclass
class TakeTurn(Command[TurnTaken]):
    """Run `count` steps from `first` on. Without `first` it is a warm-up, which repeats step 0."""

    count: int
    first: int | None = None
    inputs: list[Files] | None = None  # each step's own, in a stream
    rate: float | None = None  # steps a second; without it, each follows the last at once


@dataclass
class BuffersChecked:
    overwritten: list[str]  # the outputs that a later call changed
    changed_inputs: list[str]


@dataclass
class CheckBuffers(Command[BuffersChecked]):
    """Run `count` steps as a user's code would, and see what becomes of the first one's arrays."""

    count: int
    inputs: list[Files] | None = None


@dataclass
class Memory:
    mib: dict[str, float]


@dataclass
class ReadMemoryInUse(Command[Memory]):
    pass


@dataclass
class ReadPeakMemory(Command[Memory]):
    pass


@dataclass
class ProfileFiles:
    format: str
    profile: str
    graph: str | None = None  # the graph after the runtime optimised it
    capture: str | None = None  # the file to keep for the user, if that is not `profile`


@dataclass
class EndProfile(Command[ProfileFiles]):
    pass


@dataclass
class Code:
    load: list[str]  # loads the model at `path`
    run: list[str]  # returns the runtime's version, and a function from a feed to the outputs


@dataclass
class WriteCode(Command[Code]):
    """Ask for Python code that loads and runs a model with this side's settings."""


@dataclass
class Candidates:
    changes: list[dict[str, Any]]


@dataclass
class ListCandidates(Command[Candidates]):
    """Ask for settings that may cure a fault in the model at `path`, or in any model if None."""

    path: str | None


@dataclass
class Scored:
    scores: dict[str, float]


@dataclass
class Score(Command[Scored]):
    """Run the user's score on one side. Each list has a file for each request."""

    path: str
    function: str
    requests: list[str]
    outputs: list[str]
    ref_outputs: list[str]


@dataclass
class ProgramEnded:
    status: int
    wall_ms: float
    rss_mib: float
    used: dict[str, float]
    programs: list[str]  # the names of the processes that were seen in its tree
    written: list[str]  # the files that they were seen to have open for writing
    outside: list[str]  # their links to work that a freeze does not stop, such as a device


@dataclass
class RunProgram(Command[ProgramEnded]):
    """The one command of run_tool.py."""

    arguments: list[str]
    env: dict[str, str]
    folder: str
    cpus: list[int] | None


def encode(message: object) -> bytes:
    def tagged(value: object) -> dict[str, Any]:
        return {_TAG: type(value).__name__, **vars(value)}

    return json.dumps(message, default=tagged).encode() + b"\n"


def decode(line: bytes) -> Any:
    def typed(fields: dict[str, Any]) -> Any:
        return globals()[fields.pop(_TAG)](**fields) if _TAG in fields else fields

    return json.loads(line, object_hook=typed)
