"""What the schedule and the passes need of a side, whether our worker or a tool runs it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from compare.builds.launch import Launch
from compare.measure.readings import Observed
from compare.measure.runners.inputs import Inputs
from compare.models.stream import Request, Stream
from compare.records.jobs import Build, Model, Role, Settings
from compare.records.profiles import Profile
from compare.tools.tool import Prepared
from compare.worker.messages import Profiling, Traits


@dataclass(frozen=True)
class Side:
    """One model on one build, and where its processes may write."""

    role: Role
    build: Build  # with the model's own settings
    launch: Launch
    model: Model
    settings: Settings
    inputs: Inputs
    log: Path
    scratch: Path


@dataclass(frozen=True)
class StartOptions:
    fresh: bool = False
    saves_outputs: bool = False  # of its first call
    unoptimised: bool = False
    seed: int = 0  # for the runtime's random numbers
    profile: Profiling | None = None
    first_step: int = 1  # of a stream, for its first timed call
    sizes: tuple[int, int] | None = None  # keeps a stream to the requests between these
    phase: str = ""  # of a generation: the only one that its turns take; by default the later steps
    wrapper: tuple[str, ...] = ()  # a command to start a tool's program under


class Profiled(NamedTuple):
    profile: Profile
    latency_ms: float | None  # under the profiler
    took_turns: bool


class Runner(ABC):
    """Starts the processes of one side, and keeps what the first ones showed."""

    can_freeze = False  # and so can take turns with the other side
    can_fork = False
    can_answer = False  # it gives its outputs
    can_profile = True

    def __init__(self, side: Side) -> None:
        self.side, self.role = side, side.role
        self.effective: dict[str, str] = {}  # for reports only; `traits` are for decisions
        self.traits = Traits()
        self.notes: Sequence[str] = ()
        self.parallel = 1  # calls in flight at once
        self.inference_s: float | None = None  # a rough figure, to size turns and launches by
        self.most_calls = 0  # that one of its processes has been asked for
        self.start_s = 0.0  # how long it last took to have a process that had made one call
        self.stream = Stream(side.model) if side.model.is_stream else None
        self.last_requests: list[Request] = []  # of the stream: those of the latest command

    @abstractmethod
    def prepare(self) -> Prepared:
        """Compile the model, if the runtime needs that. Only the first call does any work."""

    @abstractmethod
    def start(self, options: StartOptions) -> "Instance":
        """Begin a process, and do not wait for it."""


class Instance(ABC):
    """One process of a side. A tool's has a single turn, in which it also starts and loads."""

    runner: Runner

    @abstractmethod
    def take_turn(self, count: int | None) -> None:
        """Run and time `count` calls. None leaves the number to it, while its pace is unknown."""

    @abstractmethod
    def observed(self) -> Observed: ...

    @abstractmethod
    def profile(self, keep_as: Path | None) -> dict[str, Profiled]:
        """The node times of its turns, by phase, which is "" outside a generation.

        `keep_as` is where the file goes, less its suffix.
        """

    def finish(self, timeout_s: float) -> None:  # noqa: B027
        """Let it exit by itself, which is when summaries and traces are written."""

    def kill(self) -> None:  # noqa: B027
        """Begin to end it, and do not wait."""

    @abstractmethod
    def close(self) -> None: ...
