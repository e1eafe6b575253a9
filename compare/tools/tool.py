"""The interface that each tool implements."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from compare.config.commands import split_command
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

# Runs one of the build's programs as part of a named stage. Returns its output and milliseconds.
RunHelper = Callable[[str, list[str]], tuple[str, float]]


class BadSetting(Error):
    """The config asks for what this release of the tool cannot do."""


@dataclass(frozen=True)
class Prepared:
    """A model that is ready to launch, with the metrics of its compilation."""

    path: str
    function: str | None = None
    specs: list[InputSpec] | None = None  # None where only the runtime can tell
    metrics: dict[str, float] = field(default_factory=dict)
    is_tuned: bool = False  # kernels are chosen by timing, so compile again for each launch
    notes: tuple[str, ...] = ()  # settings or inputs that the tool could not be given


@dataclass(frozen=True)
class Invocation:
    """One launch of a tool. If `iterations` is None, it should run for about a second."""

    model: Model
    prepared: Prepared
    inputs: list[tuple[Input, str]]  # each with its .npy file
    folder: Path  # an empty working folder for this launch
    iterations: int | None
    profile: bool = False


class Tool(ABC):
    program: str
    format: str
    has_profile = True
    may_be_python = False
    is_users_own = False  # the user's own program, which may be anywhere and makes its own inputs
    provider = ""  # the provider that should run the nodes, if they can fall back silently

    def __init__(self, build: Build, mode: Mode) -> None:
        """Raise Error for a setting that the tool does not support."""
        self.build, self.mode = build, mode
        self.extra_options = split_command(build.extra_options)

    def prepare(self, model: Model, folder: Path, run: RunHelper) -> Prepared:
        return Prepared(model.path)

    @abstractmethod
    def arguments(self, invocation: Invocation) -> list[str]: ...

    def launches(self, invocation: Invocation) -> list[list[str]]:
        """Return the arguments of each launch. Some tools need several launches for one reading."""
        return [self.arguments(invocation)]

    def read(self, output: str) -> Parsed:
        return logs.parse(output, self.format)[0]

    def with_means(self, log: Parsed) -> Parsed:
        """Return a log with means in place of medians, which slices would distort."""
        metrics, resolution = dict(log.metrics), dict(log.resolution)
        for figures in (metrics, resolution):
            if "latency_avg" in figures:
                figures["latency"] = figures["latency_avg"]
        return replace(log, metrics=metrics, resolution=resolution)

    def timed_ms(self, log: Parsed) -> float:
        """Return how long the timed calls took together, or 0 if the log does not say."""
        rate = log.metrics.get("throughput")
        return 1000 * log.calls / rate if rate and "latency_avg" in log.metrics else 0.0

    def read_profile(
        self, invocation: Invocation, log: Parsed, run: RunHelper
    ) -> tuple[Profile, Path] | None:
        """Return the node times of a profiled launch, and the file that they came from."""
        return None

    def stage_of(self, message: str) -> str:
        return "benchmark"

    def runs_it_elsewhere(self, programs: Collection[str]) -> bool:
        """Whether the model runs outside the tool's processes, whose names are `programs`."""
        return False

    def help(self, flag: str, run: RunHelper) -> str:
        """Return the tool's help text, which shows this release's flags. Empty on failure."""
        try:
            return run("start", [self.program, flag])[0]
        except SideFailed:  # the next launch reports the error
            return ""


def create(name: str, build: Build, mode: Mode) -> Tool:
    return importlib.import_module(f"compare.tools.{KINDS[name].module}").Program(build, mode)


def dimensions(shape: list[int], between: str = "x") -> str:
    return between.join(map(str, shape))
