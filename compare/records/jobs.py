"""What to measure. Plain data, so that a job can be sent to another host."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from compare.records.metrics import MODES
from compare.records.options import Settings
from compare.records.rule import Rule
from compare.worker.registry import WORKLOADS

Role = Literal["ref", "target"]
ROLES: tuple[Role, Role] = ("ref", "target")
CPU_DEVICES = ("cpu", "cpuexecutionprovider", "local-task", "local-sync")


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
    # Each is a library's path, or the name of a package that knows it.
    provider_library: str | None = None
    custom_ops: list[str] = field(default_factory=list)
    config_file: str | None = None  # `repro` looks there for the values that were not stored
    # By dotted key, the texts with `${VAR}` that a value was made from. They are never stored.
    templates: dict[str, list[str]] = field(default_factory=dict)
    # Once it is concealed, the hash of each value that is no longer whole. See config/secrets.py.
    hidden: dict[str, str] | None = None

    @property
    def is_on_the_cpu(self) -> bool:
        """As far as the device's name tells, before any model is loaded."""
        return self.device.lower() in CPU_DEVICES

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
    """How to fill one input: from an inclusive range, or with one value or a list of them."""

    range: tuple[float, float] | None = None
    value: float | str | list[Any] | None = None


@dataclass(frozen=True)
class SizeRange:
    """The sizes that an entry of `shapes`, or one axis of it, takes from call to call."""

    key: str
    min: int
    max: int
    axis: int | None = None  # None where `key` is a dimension's name

    @property
    def count(self) -> int:
        return self.max - self.min + 1


@dataclass(frozen=True)
class Generation:
    """One pass over a prompt, which gives the first new token, and a step for each later one."""

    prompt_tokens: int
    new_tokens: int
    text: str | None = None  # the prompt, where it is not seeded tokens
    # These are known once the files have been checked.
    text_tokens: list[int] = field(default_factory=list)
    vocabulary: int = 0  # what both sides know of it
    files: list[str] = field(default_factory=list)  # those beside the model that say how to run it


@dataclass(frozen=True)
class Model:
    """One model as one side finds it."""

    path: str
    shapes: dict[str, int | list[int]] = field(default_factory=dict)
    inputs: str | dict[str, InputRule] | None = None
    expected: str | None = None
    tolerance: float | None = None
    min_cosine: float | None = None
    min_top1: float | None = None
    function: str | None = None
    thresholds: dict[str, float] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    requires: list[str] = field(default_factory=list)
    device: str | None = None
    threads: int | None = None
    options: dict[str, str] = field(default_factory=dict)
    extra_options: str | None = None
    check_outputs: bool = True
    generate: Generation | None = None
    max_kl: float | None = None
    # The entry's keys that only a workload knows, as they were written.
    workload_keys: dict[str, Any] = field(default_factory=dict)
    operator: str | None = None  # where it is a case of `builtin:ops`
    ranges: list[SizeRange] = field(default_factory=list)  # `shapes` has the middle of each
    # Where `inputs` or `expected` is a folder, the names of its files there: one a request.
    members: dict[str, list[str]] = field(default_factory=dict)
    request_sizes: list[int] = field(default_factory=list)  # of those, once they are checked
    size_name: str = ""  # what those sizes count
    # A hash of the content, for each key of `files`. Empty until the files have been checked.
    digests: dict[str, str] = field(default_factory=dict)
    templates: dict[str, list[str]] = field(default_factory=dict)  # as for a Build
    hidden: dict[str, str] | None = None  # as for a Build

    @property
    def request_files(self) -> list[str]:
        return self.members.get("inputs", [])

    @property
    def workload(self) -> str:
        """The name of the first workload in the registry that one of the model's keys asks for."""
        asked_for = (
            name
            for name, keys in WORKLOADS.items()
            if any(key in self.workload_keys or getattr(self, key, None) for key in keys)
        )
        return next(asked_for, "repeat")

    @property
    def row(self) -> str:
        """What sets this apart from other rows of the same file, before or after it is checked."""
        tokens = self.generate and (self.generate.text or self.generate.prompt_tokens)
        keys = sorted(self.shapes.items()), self.ranges, sorted(self.workload_keys.items())
        lengths = tokens, self.generate and self.generate.new_tokens
        return repr((keys, lengths, self.function, (self.device or "").lower()))

    def with_only_its_requests(self) -> "Model":
        """Return a model with only the keys that say what work the calls do."""
        keys = ("shapes", "ranges", "inputs", "function", "workload_keys")
        # The files beside a decoder belong to the model, and its text is covered by its tokens.
        generate = self.generate and replace(self.generate, files=[], text=None)
        digests = {key: digest for key, digest in self.digests.items() if key == "inputs"}
        own = {key: getattr(self, key) for key in keys}
        return Model("", **own, generate=generate, digests=digests, hidden={})

    def beside(self, key: str) -> list[str]:
        """The names of the files, other than weights, that belong with one of `files`."""
        return self.generate.files if self.generate and key == "path" else []

    @property
    def files(self) -> dict[str, str]:
        """The paths that it names, by their keys."""
        paths = {"path": self.path, "inputs": self.inputs, "expected": self.expected}
        return {key: path for key, path in paths.items() if isinstance(path, str)}


def own_thresholds(sides: Mapping[Role, Model]) -> dict[str, float]:
    """A model's own thresholds, from either side's entry. The target's win."""
    listed = (sides[role].thresholds for role in ROLES if role in sides)
    return {name: value for thresholds in listed for name, value in thresholds.items()}


@dataclass(frozen=True)
class Job:
    """One model on both builds. A side that does not list the model is absent from `models`."""

    id: str
    name: str
    source: str
    models: dict[Role, Model]
    builds: dict[Role, Build]
    settings: Settings
    rule: Rule  # the suite's
    notes: tuple[str, ...] = ()  # what its record is to say about how its files were obtained
    passes: tuple[str, ...] = ()  # the evidence passes to run, each as MODULE:NAME

    @property
    def own_builds(self) -> list[Build]:
        """Each side's build, with the model's own settings."""
        return [self.builds[role].for_model(model) for role, model in self.models.items()]

    def model_rule(self, measured: Collection[str] = MODES) -> Rule:
        return self.rule.for_model(own_thresholds(self.models), measured)
