"""What a tool has to provide."""

import importlib
import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from compare.errors import Error
from compare.hosts.process import SideFailed
from compare.parsers import logs
from compare.parsers.parsed import Parsed
from compare.records.graphs import InputSpec
from compare.records.jobs import Build, Model
from compare.records.metrics import Mode
from compare.records.profiles import Profile
from compare.records.samples import Input
from compare.worker.registry import KINDS

# Runs one of the build's programs at a named stage, and gives its output and its milliseconds.
RunHelper = Callable[[str, list[str]], tuple[str, float]]


class BadSetting(Error):
    """The config asks for what this release of the tool cannot do."""


@dataclass(frozen=True)
class Prepared:
    """A model that is ready to launch, and what making it so cost."""

    path: str
    function: str | None = None
    specs: list[InputSpec] | None = None  # None where only the runtime can tell
    metrics: dict[str, float] = field(default_factory=dict)
    is_tuned: bool = False  # its kernels were picked by timing, so each launch gets its own
    notes: tuple[str, ...] = ()  # on what the tool cannot be given


@dataclass(frozen=True)
class Invocation:
    """One launch. With no `iterations`, the pace is not known yet: run for about a second."""

    model: Model
    prepared: Prepared
    inputs: list[tuple[Input, str]]  # each with its .npy file
    folder: Path  # empty, and its own; a vendor's tool starts in it
    iterations: int | None
    profile: bool = False


class Tool(ABC):
    program: str
    format: str
    has_profile = True
    may_be_python = False
    is_users_own = False  # so it may lie anywhere, and brings its own inputs
    provider = ""  # where its nodes should run, if they can fall back to the CPU without a word

    def __init__(self, build: Build, mode: Mode) -> None:
        """Raises Error for a setting that the tool cannot follow."""
        self.build, self.mode = build, mode
        self.extra_options = shlex.split(build.extra_options or "")

    def prepare(self, model: Model, folder: Path, run: RunHelper) -> Prepared:
        return Prepared(model.path)

    @abstractmethod
    def arguments(self, invocation: Invocation) -> list[str]: ...

    def launches(self, invocation: Invocation) -> list[list[str]]:
        """The arguments of each launch, for a tool that needs several for one reading."""
        return [self.arguments(invocation)]

    def read(self, output: str) -> Parsed:
        return logs.parse(output, self.format)[0]

    def read_profile(
        self, invocation: Invocation, log: Parsed, run: RunHelper
    ) -> tuple[Profile, Path] | None:
        """The node times of a profiled launch, and the file that they came from."""
        return None

    def stage_of(self, message: str) -> str:
        return "benchmark"

    def runs_it_elsewhere(self, programs: Collection[str]) -> bool:
        """Whether the usage of its processes, which have these names, is not the model's."""
        return False

    def help(self, flag: str, run: RunHelper) -> str:
        """What it says of its flags, which differ by release. Empty if it does not say."""
        try:
            return run("start", [self.program, flag])[0]
        except SideFailed:  # if it cannot run at all, the next launch says why
            return ""


def create(name: str, build: Build, mode: Mode) -> Tool:
    return importlib.import_module(f"compare.tools.{KINDS[name].module}").Program(build, mode)


def dimensions(shape: list[int], between: str = "x") -> str:
    return between.join(map(str, shape))
