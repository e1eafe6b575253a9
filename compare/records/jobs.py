"""What to measure, and by which rule. Plain data, so that a job can be sent to another host."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from compare.records.metrics import DEFAULT_THRESHOLDS, METRICS, STAND_INS

Role = Literal["ref", "target"]
ROLES: tuple[Role, Role] = ("ref", "target")
Mode = Literal["latency", "throughput"]

# The chance that identical builds fail a run, whatever the suite's size.
FALSE_ALARM_RATE = 0.01


@dataclass(frozen=True)
class Pattern:
    """Where a metric is in a program's output: the first group of `pattern`."""

    pattern: str
    unit: str | None = None


@dataclass(frozen=True)
class Trace:
    """What changes for `--debug trace`, and the capture program to run beside the model."""

    bin_folder: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    command: str | None = None


@dataclass(frozen=True)
class Build:
    """One side's config, less its models, with absolute paths."""

    runtime: str
    name: str
    revision: str | None = None
    packages: list[str] = field(default_factory=list)
    python: str | None = None
    bin_folder: str | None = None
    device: str = "CPU"
    threads: int | None = None
    streams: int | None = None
    cpus: list[int] | None = None
    precision: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    extra_cmd: str | None = None
    extra_cmd_dir: str | None = None
    compile_options: str | None = None
    extra_options: str | None = None
    command: str | None = None
    command_dir: str | None = None
    format: str | None = None
    metrics: dict[str, Pattern] = field(default_factory=dict)
    trace: Trace | None = None
    health_cmd: str | None = None
    health_cmd_dir: str | None = None

    def for_model(self, model: "Model") -> "Build":
        return replace(
            self,
            device=model.device or self.device,
            threads=model.threads or self.threads,
            options=self.options | model.options,
            extra_options=" ".join(filter(None, [self.extra_options, model.extra_options])) or None,
        )


@dataclass(frozen=True)
class InputRule:
    """How to fill one input: from an inclusive range, or with one value."""

    range: tuple[float, float] | None = None
    value: float | str | None = None


@dataclass(frozen=True)
class Model:
    """One model as one side finds it."""

    path: str
    shapes: dict[str, int | list[int]] = field(default_factory=dict)
    inputs: str | dict[str, InputRule] | None = None
    expected: str | None = None
    tolerance: float | None = None
    function: str | None = None
    thresholds: dict[str, float] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    requires: list[str] = field(default_factory=list)
    device: str | None = None
    threads: int | None = None
    options: dict[str, str] = field(default_factory=dict)
    extra_options: str | None = None


@dataclass(frozen=True)
class Settings:
    """How to measure."""

    mode: Mode = "latency"
    method: Literal["auto", "paired", "sequential"] = "auto"
    min_time_s: float = 0.0
    min_iterations: int = 0
    max_pairs: int = 40
    max_time_s: float | None = None
    timeout_s: float = 600.0
    nodes: Literal["auto", "all", "none"] = "auto"
    debug: tuple[str, ...] = ()


@dataclass(frozen=True)
class Acceptance:
    """A known regression. Whether it has expired was settled when its file was read."""

    model: str
    metric: str
    up_to: float | None = None
    reason: str = ""
    expired_on: str | None = None


@dataclass(frozen=True)
class Rule:
    """How to judge. Thresholds are fractions; `family` counts the tests that could fail a run."""

    main: str = "latency"
    thresholds: dict[str, float] = field(default_factory=lambda: dict(DEFAULT_THRESHOLDS))
    gates: tuple[str, ...] = (*DEFAULT_THRESHOLDS, "outputs")
    models: int = 1
    family: int = 1
    looks: int = 10
    strict: bool = False
    drift: float = 0.10  # how far the machine's speed may have moved since a stored run
    insisted: tuple[str, ...] = ()  # the thresholds that were given, and so beat a model's own
    accepted: tuple[Acceptance, ...] = ()

    @property
    def alpha(self) -> float:
        return FALSE_ALARM_RATE / (self.looks * self.family)

    def threshold(self, metric: str) -> float:
        return self.thresholds[METRICS[metric].threshold_from]

    def for_models(self, sides: Mapping[Role, Model]) -> "Rule":
        own = {k: v for role in ROLES if role in sides for k, v in sides[role].thresholds.items()}
        own = {metric: value for metric, value in own.items() if metric not in self.insisted}
        return replace(self, thresholds=self.thresholds | own) if own else self

    def given(self, measured: Collection[str]) -> "Rule":
        """The rule for a tool that prints only some metrics: another stands in for the main."""
        main = next((name for name in (self.main, *STAND_INS) if name in measured), self.main)
        is_gated = METRICS[main].threshold_from in self.gates or self.main in self.gates
        return replace(self, main=main, gates=tuple(dict.fromkeys(self.gates + (main,) * is_gated)))


@dataclass(frozen=True)
class Job:
    """One model on both builds. A side that does not list the model is absent from `models`."""

    id: str
    name: str
    source: str
    models: dict[Role, Model]
    builds: dict[Role, Build]
    settings: Settings
    rule: Rule
