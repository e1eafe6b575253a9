"""What to measure, and by which rule. Plain data, so that a job can be sent to another host."""

from dataclasses import dataclass, field
from typing import Literal

from compare.records.metrics import DEFAULT_THRESHOLDS, METRICS

Role = Literal["ref", "target"]
ROLES: tuple[Role, Role] = ("ref", "target")
Mode = Literal["latency", "throughput"]

# The chance that identical builds fail a run, whatever the suite's size.
FALSE_ALARM_RATE = 0.01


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
class Rule:
    """How to judge. Thresholds are fractions; `family` counts the tests that could fail a run."""

    main: Mode = "latency"
    thresholds: dict[str, float] = field(default_factory=lambda: dict(DEFAULT_THRESHOLDS))
    gates: tuple[str, ...] = (*DEFAULT_THRESHOLDS, "outputs")
    models: int = 1
    family: int = 1
    looks: int = 10
    strict: bool = False

    @property
    def alpha(self) -> float:
        return FALSE_ALARM_RATE / (self.looks * self.family)

    def threshold(self, metric: str) -> float:
        return self.thresholds[METRICS[metric].threshold_from]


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
