"""What the schedule and the passes need of a side, whether our worker or a tool runs it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from compare.builds.launch import Launch
from compare.measure.readings import Observed
from compare.measure.runners.inputs import Inputs
from compare.records.jobs import Build, Model, Role
from compare.records.options import Settings
from compare.records.profiles import Profile
from compare.records.requests import Request
from compare.tools.tool import Prepared
from compare.worker.messages import Profiling, Traits

if TYPE_CHECKING:
    from compare.measure.runners.tool import ToolLaunch
    from compare.measure.runners.worker import Worker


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
    fresh: bool = False  # start a new interpreter, and not a fork
    saves_outputs: bool = False  # of the first call
    unoptimised: bool = False
    path: str | None = None  # a variant of the model, to load in its place
    seed: int = 0  # for the runtime's random numbers
    profile: Profiling | None = None
    is_paced: bool = False  # its turns keep to the model's `rate`, if it has one
    first_step: int = 1  # the workload's step for the first timed call
    focus: Any = None  # the part of the workload that the turns keep to; see `Workload.focus`
    times_parts: bool = False  # for a function: time the calls of its models
    records_in: str | None = None  # or save its models and their requests in this folder
    wrapper: tuple[str, ...] = ()  # a command to start a tool's program under


class Profiled(NamedTuple):
    profile: Profile
    latency_ms: float | None  # under the profiler
    took_turns: bool


@dataclass
class Processes:
    """The processes that are alive together. Workers run on command, and a launch times itself."""

    workers: "list[Worker]" = field(default_factory=list)
    launches: "list[ToolLaunch]" = field(default_factory=list)

    @property
    def all(self) -> "list[Instance]":
        return [*self.workers, *self.launches]


class Runner(ABC):
    """Starts the processes of one side, and keeps what the first of them showed."""

    can_freeze = False  # it runs on command, and is frozen in between
    can_fork = False
    gives_outputs = False
    can_profile = True
    loads_the_file = False  # it runs the model's file as it is, so it can run a part of it too

    def __init__(self, side: Side) -> None:
        self.side, self.role = side, side.role
        self.effective: dict[str, str] = {}  # for reports only; decisions go by `traits`
        self.traits = Traits()
        self.notes: Sequence[str] = ()
        self.parallel = 1  # the number of calls in flight at once
        self.inference_s: float | None = None  # a rough figure, to size turns and launches by
        self.max_calls = 0  # the most calls that one of its processes has been asked for
        self.start_s = 0.0  # how long the last process took to start and make its first call
        self.last_requests: list[Request] = []  # those of the last command, where requests vary

    @property
    def call_s(self) -> float:
        """The time that a timed call takes up, with any idle gap that the model's `rate` leaves."""
        rate = self.side.model.rate
        return max(self.inference_s or 0.0, 1 / rate if rate else 0.0)

    @abstractmethod
    def prepare(self) -> Prepared:
        """Compile the model, if the runtime needs that. Only the first call does any work."""

    @abstractmethod
    def start(self, options: StartOptions, processes: Processes) -> None:
        """Add a new process to `processes`, without waiting for it."""


class Instance(ABC):
    """One process of a side. A tool's process has one turn, in which it also starts and loads."""

    runner: Runner

    @abstractmethod
    def take_turn(self, count: int | None) -> None:
        """Run and time `count` calls. With None the process chooses, as its pace is not known."""

    @abstractmethod
    def observed(self) -> Observed: ...

    @abstractmethod
    def profile(self, keep_as: Path | None) -> dict[str, Profiled]:
        """Return the node times of the turns by phase. A workload without phases has only "".

        `keep_as` is where a copy of the profile goes, less its suffix.
        """

    def finish(self, timeout_s: float) -> None:  # noqa: B027
        """Let the process exit by itself, which is when summaries and traces are written."""

    def kill(self) -> None:  # noqa: B027
        """Begin to end the process, without waiting for it."""

    @abstractmethod
    def close(self) -> None: ...
