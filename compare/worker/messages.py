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

_TAG = "\0type"  # no option, input or variable can have this name


class Command(Generic[Reply]):
    pass


@dataclass
class Setup:
    """The settings that a runtime follows."""

    mode: str
    device: str
    threads: int | None
    streams: int | None
    cpus: list[int] | None
    precision: str | None
    options: dict[str, str]
    provider_library: str | None = None
    custom_ops: list[str] | None = None


@dataclass(frozen=True)
class Traits:
    """How a loaded model runs. The defaults claim nothing that would change the schedule."""

    cpu_only: bool = False
    threads: int | None = None
    bits: int = 32  # of the narrowest float that the runtime may compute in
    is_seeded: bool = False  # its random numbers follow `Load.seed`
    provider: str = ""  # where its nodes should run, if they can fall back without a word


@dataclass
class Profiling:
    folder: str
    with_graph: bool  # the optimised graph is wanted too, if saving it is an extra cost


@dataclass
class Cached:
    """An input of a decoder that is fed what an output last gave."""

    past: str
    present: str
    dtype: str
    shape: list[int]  # when it is empty
    axis: int  # along which it grows


@dataclass
class Decoding:
    """How a decoder's graph is fed. `names` and `dtypes` are by each input's usual name."""

    names: dict[str, str]
    dtypes: dict[str, str]
    logits: str
    cache: list[Cached]  # empty where the model keeps it as its state
    shares_buffers: bool  # it is written in place, into a buffer of the whole length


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
    lacks_bytecode: bool  # each of its processes would compile some module again
    loaded: list[str]  # the files of every module and library in it, other than Python's own
    search_path: list[str]  # where it imports from


@dataclass
class Check(Command[Checked]):
    """Try the settings and the device."""


@dataclass
class Forked:
    pid: int


@dataclass
class Fork(Command[Forked]):
    """Become two. The child serves the three descriptors that arrive on the socket."""

    socket_fd: int


@dataclass
class Reaped:
    status: int


@dataclass
class Reap(Command[Reaped]):
    pid: int


@dataclass
class Open(Command[Done]):
    """Do the untimed work before a load, with this model's settings."""

    setup: Setup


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
class Begun:
    parallel: int  # how many steps are in flight at once


@dataclass
class Begin(Command[Begun]):
    """Set up a workload on the loaded model."""

    workload: str
    inputs: Files
    keys: dict[str, Any]  # the entry's keys that only the workload knows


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
    graph: str | None = None  # as the runtime optimised it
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
    """Give the Python that does what this side does."""


@dataclass
class Candidates:
    changes: list[dict[str, Any]]


@dataclass
class ListCandidates(Command[Candidates]):
    """Give the settings that may cure a fault in this model, or without one in any."""

    path: str | None


@dataclass
class ProgramEnded:
    status: int
    wall_ms: float
    rss_mib: float
    used: dict[str, float]
    programs: list[str]  # the names of those of its processes that were seen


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
