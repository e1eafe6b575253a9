"""What to measure. Plain data, so that a job can be sent to another host."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from compare.records.metrics import MODES
from compare.records.options import Settings
from compare.records.rule import Rule
from compare.worker.registry import WORKLOADS

Role = Literal["ref", "target"]
ROLES: tuple[Role, Role] = ("ref", "target")
FILE_KEYS = ("path", "inputs", "expected", "tokenizer", "score")  # a model's keys that name a file
LINES_SUFFIXES = (".txt", ".jsonl")  # the files that hold a request on each line
CPU_DEVICES = ("cpu", "cpuexecutionprovider", "local-task", "local-sync")


@dataclass(frozen=True)
class Pattern:
    """Finds a metric in a program's output, as the first group of `pattern`."""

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
    """One side's config without its models. Its paths are absolute."""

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
    unset_env: list[str] = field(default_factory=list)  # variables that `extra_cmd` may not set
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
    # Each is a library's path, or the name of a package that provides the library.
    provider_library: str | None = None
    custom_ops: list[str] = field(default_factory=list)
    added_packages: list[str] = field(default_factory=list)  # by `--with`, a requirement each
    config_file: str | None = None  # `repro` looks there for the values that were not stored
    # By dotted key, the texts with `${VAR}` that a value was made from. They are never stored.
    templates: dict[str, list[str]] = field(default_factory=dict)
    # Set once the build is concealed: the hash of each hidden value. See config/secrets.py.
    hidden: dict[str, str] | None = None

    @property
    def is_on_the_cpu(self) -> bool:
        """Whether the device's name says that it is the CPU."""
        return self.device.lower() in CPU_DEVICES

    def for_model(self, model: "Model") -> "Build":
        return replace(
            self,
            device=model.device or self.device,
            threads=model.threads or self.threads,
            options=self.options | model.options,
            custom_ops=list(dict.fromkeys([*self.custom_ops, *model.custom_ops])),
            extra_options=" ".join(filter(None, [self.extra_options, model.extra_options])) or None,
        )


@dataclass(frozen=True)
class InputRule:
    """How to fill one input: from an inclusive range, or with one value or a list of them."""

    range: tuple[float, float] | None = None
    value: float | str | list[Any] | None = None


@dataclass(frozen=True)
class SizeRange:
    """The range of sizes that an entry of `shapes`, or one of its axes, varies over."""

    key: str
    min: int
    max: int
    axis: int | None = None  # None where `key` is a dimension's name

    @property
    def count(self) -> int:
        return self.max - self.min + 1


@dataclass(frozen=True)
class Generation:
    """A pass over a prompt, which gives the first new token, and one step for each later token."""

    prompt_tokens: int
    new_tokens: int
    text: str | None = None  # the prompt's text; None for seeded tokens
    # These are known once the files have been checked.
    text_tokens: list[int] = field(default_factory=list)
    vocabulary: int = 0  # the smaller of the two sides' vocabularies
    files: list[str] = field(default_factory=list)  # the config files beside the model


@dataclass(frozen=True)
class Model:
    """One side's settings and files for one model."""

    path: str
    shapes: dict[str, int | list[int]] = field(default_factory=dict)
    inputs: str | dict[str, InputRule] | None = None
    expected: str | None = None
    tolerance: float | None = None
    min_cosine: float | None = None
    min_top1: float | None = None
    function: str | None = None  # in a Python file, or in an IREE module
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
    # If `inputs` or `expected` is a folder: the names of its files, one per request.
    members: dict[str, list[str]] = field(default_factory=dict)
    request_sizes: list[int] = field(default_factory=list)  # the size of each request file
    size_name: str = ""  # what those sizes measure, such as sequence_length
    request_lines: list[int] = field(default_factory=list)  # their numbers, if `inputs` has lines
    tokenizer: str | None = None  # turns those lines into a graph's inputs
    custom_ops: list[str] = field(default_factory=list)
    share: float | None = None  # of a recorded application's time in models
    score: str | None = None  # the Python file of `score_function`
    score_function: str | None = None
    max_score_fall: float | None = None
    # For each Python file of `files`, the local files that it imports, relative to its folder.
    imports: dict[str, list[str]] = field(default_factory=dict)
    swept_shapes: list[str] = field(default_factory=list)  # the `shapes` that are not the ref's
    rate: float | None = None  # requests a second
    keeps_values: bool = False  # no side ran other values than its first, so every call has those
    guess: int = 0  # which of the usual sizes its open dimensions get; see models/shapes.py
    # A hash of the content, for each key of `files`. Empty until the files have been checked.
    digests: dict[str, str] = field(default_factory=dict)
    templates: dict[str, list[str]] = field(default_factory=dict)  # as for a Build
    hidden: dict[str, str] | None = None  # as for a Build

    @property
    def request_files(self) -> list[str]:
        return self.members.get("inputs", [])

    @property
    def request_labels(self) -> list[str]:
        """A name for each of the user's requests, if there is a set of them."""
        return self.request_files or [f"line {number}" for number in self.request_lines]

    @property
    def has_lines(self) -> bool:
        """Whether `inputs` is one file with a request on each line."""
        is_a_file = isinstance(self.inputs, str) and not self.request_files
        return is_a_file and str(self.inputs).lower().endswith(LINES_SUFFIXES)

    @property
    def is_function(self) -> bool:
        return is_python_file(self.path)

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
        """A key that distinguishes this entry from other entries for the same file."""
        tokens = self.generate and (self.generate.text or self.generate.prompt_tokens)
        keys = sorted(self.shapes.items()), self.ranges, sorted(self.workload_keys.items())
        lengths = tokens, self.generate and self.generate.new_tokens
        return repr((keys, lengths, self.function, (self.device or "").lower(), self.rate))

    def with_only_its_requests(self) -> "Model":
        """Return a model with only the keys that say what work the calls do."""
        keys = ("shapes", "ranges", "inputs", "function", "workload_keys", "rate")
        # The files beside a decoder belong to the model, and its text is covered by its tokens.
        generate = self.generate and replace(self.generate, files=[], text=None)
        digests = {
            key: digest for key, digest in self.digests.items() if key in ("inputs", "tokenizer")
        }
        own = {key: getattr(self, key) for key in keys}
        return Model("", **own, generate=generate, digests=digests, hidden={})

    def beside(self, key: str) -> list[str]:
        """List the names of the files, other than weights, that belong with `files[key]`."""
        return self.generate.files if self.generate and key == "path" else self.imports.get(key, [])

    @property
    def files(self) -> dict[str, str]:
        """The paths of the model's files, by config key."""
        paths = {key: getattr(self, key) for key in FILE_KEYS}
        libraries = enumerate(self.custom_ops)  # one that is not a path is a package's name
        paths |= {f"custom_ops {at}": path for at, path in libraries if os.path.isabs(path)}
        return {key: path for key, path in paths.items() if isinstance(path, str)}

    def with_files_moved(self, places: Mapping[str, str]) -> "Model":
        moved = {key: places.get(path, path) for key, path in self.files.items()}
        own: dict[str, Any] = {key: path for key, path in moved.items() if key in FILE_KEYS}
        return replace(self, **own, custom_ops=[places.get(p, p) for p in self.custom_ops])


def is_python_file(path: str) -> bool:
    return path.lower().endswith(".py")


def have_other_shapes(sides: Mapping[Role, Model]) -> bool:
    """Whether a sweep has given the target sizes of its own, so that its calls do other work."""
    return len(sides) == 2 and bool(sides["target"].swept_shapes)


def judging_model(sides: Mapping[Role, Model]) -> Model:
    """Return the entry that sets a model's checks. A target must not loosen its own checks."""
    return sides.get("ref") or sides["target"]


@dataclass(frozen=True)
class Job:
    """One model on both builds. A side that does not list the model is absent from `models`."""

    id: str
    name: str
    source: str
    models: dict[Role, Model]
    builds: dict[Role, Build]
    settings: Settings
    rule: Rule  # the rule for the whole suite
    notes: tuple[str, ...] = ()  # notes for its record, from planning
    passes: tuple[str, ...] = ()  # the evidence passes to run, each as MODULE:NAME
    path_name: str = ""  # as in a Record

    @property
    def own_builds(self) -> list[Build]:
        """Each side's build, with the model's own settings."""
        return [self.builds[role].for_model(model) for role, model in self.models.items()]

    def model_rule(self, measured: Collection[str] = MODES) -> Rule:
        return self.rule.for_model(judging_model(self.models).thresholds, measured)
