"""Every option of a run, declared once.

The command line, the keywords of the Python API and their validation all follow from these fields.
`--help` imports this module, so it must import nothing slow.
"""

from collections.abc import Iterator
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple

from compare.records.metrics import Mode, default_gates, default_thresholds, threshold_text
from compare.records.rule import DEFAULT_DRIFT

# The sections of `--help`, in order.
WHAT, HOW_LONG, FAILS, EVIDENCE, RUN = GROUPS = (
    "What to run",
    "How long",
    "What fails",
    "Evidence",
    "The run",
)
Debug = Literal["onednn", "cpudbg", "trace", "native"]
DEFAULT_MAX_PAIRS = 40
DEFAULT_TIMEOUT_S = 600.0

_THRESHOLDS = ", ".join(f"{n}={threshold_text(n, v)}" for n, v in default_thresholds().items())
_POSITIVE = {"gt": 0}
_SECONDS = {"gt": 0, "allow_inf_nan": False}


class Declaration(NamedTuple):
    """What the command line and the API need to know of an option, besides its type."""

    group: str
    users: str  # the commands that take it; "main" includes `compare.run`
    help: str | None  # None keeps it off the command line
    metavar: str | None
    keyword: str | None  # its name in the API, where that is not the field's
    flags: tuple[str, ...]  # where they are not just its name
    limits: dict[str, Any]  # as pydantic's Field takes them


def option(
    default: Any,
    group: str,
    users: str,
    help: str | None,
    metavar: str | None = None,
    keyword: str | None = None,
    flags: tuple[str, ...] = (),
    limits: dict[str, Any] | None = None,
) -> Any:
    """Declare a field as an option. One whose default is a tuple can be repeated."""
    declared = Declaration(group, users, help, metavar, keyword, flags, limits or {})
    return field(default=default, metadata={"option": declared})


@dataclass(frozen=True)
class Settings:
    """The options that say how to measure. A run stores them."""

    mode: Mode = option(
        "latency",
        WHAT,
        "main measure benchmark bisect import selftest",
        "One request at a time (default), or the device kept full.",
    )
    method: Literal["auto", "paired", "sequential"] = option(
        "auto",
        HOW_LONG,
        "main",
        "auto is paired, unless a tool cannot be sliced or a model does not fit in memory twice.",
    )
    min_time_s: float = option(
        0.0,
        HOW_LONG,
        "main measure benchmark bisect",
        "Least time per side and model.",
        "S",
        keyword="time",
        flags=("-t", "--time"),
        limits=_SECONDS,
    )
    min_iterations: int = option(
        0,
        HOW_LONG,
        "main measure benchmark bisect",
        "Least inferences per side and model.",
        "N",
        keyword="iterations",
        limits=_POSITIVE,
    )
    max_pairs: int = option(
        DEFAULT_MAX_PAIRS,
        HOW_LONG,
        "main measure bisect selftest",
        f"Budget per model. Default: {DEFAULT_MAX_PAIRS}.",
        "N",
        limits={"gt": 0, "le": 10_000},
    )
    max_time_s: float | None = option(
        None,
        HOW_LONG,
        "main measure bisect",
        "Budget per model. Default: none.",
        "S",
        keyword="max_time",
        limits=_SECONDS,
    )
    timeout_s: float = option(
        DEFAULT_TIMEOUT_S,
        HOW_LONG,
        "main measure benchmark bisect",
        f"Deadline for one load or inference. Default: {DEFAULT_TIMEOUT_S:g}.",
        "S",
        keyword="timeout",
        limits=_SECONDS,
    )
    nodes: Literal["auto", "all", "none"] = option(
        "auto",
        EVIDENCE,
        "main measure benchmark",
        "Per-node diffs. auto: for the models whose speed changed.",
    )
    debug: tuple[Debug, ...] = option(
        (),
        EVIDENCE,
        "main measure",
        "One more run, untimed: of each regressed model with oneDNN's log or OpenVINO's debug log "
        "on, or under perf for its native functions; or of every model for a trace.",
    )
    jobs: int = option(
        1,
        RUN,
        "main measure",
        "Measure N models at a time on each host, each on physical cores of its own.",
        "N",
        limits=_POSITIVE,
    )


@dataclass(frozen=True)
class Options:
    """The other options. Those of type `Any` also take dicts or arrays in Python."""

    models: tuple[Any, ...] = option(
        (),
        WHAT,
        "main measure benchmark bisect",
        "A model file, folder, glob, list file, builtin:NAME, hf://ORG/REPO/PATH or URL; your own "
        "function, as FILE.py:FUNCTION; or a folder that `record` wrote. Default: the configs' "
        "models.",
        "SOURCE",
        flags=("--models", "--model-list"),
    )
    shape: tuple[Any, ...] = option(
        (),
        WHAT,
        "main measure benchmark bisect",
        "A dimension's size or an input's shape, in every model that has it. A range changes from "
        "call to call: sequence_length=8..256. Several sizes give a row each.",
        "NAME=SIZE",
    )
    inputs: tuple[Any, ...] = option(
        (),
        WHAT,
        "main measure bisect",
        "Your own requests, for every model: a .npz file, or a folder or glob of them; or a .txt "
        "or .jsonl file with one on each line. A function also takes any other files.",
        "SOURCE",
    )
    generate: tuple[Any, ...] = option(
        (),
        WHAT,
        "main measure benchmark bisect",
        "Every model is a decoder, and generates: 128,32 is 32 new tokens after 128 seeded ones, "
        "and 'prompt=TEXT,32' after a text. Each gives a row.",
        "PROMPT,NEW",
    )
    rate: float | None = option(
        None,
        WHAT,
        "main measure benchmark bisect",
        "Send N requests a second, and leave the process idle between them. Latency then counts "
        "from when a request was due, and cpu_time counts the gaps.",
        "N",
    )
    tolerance: tuple[Any, ...] = option(
        (),
        WHAT,
        "main measure bisect",
        "How close the outputs must be: error (relative L2), cosine, top1, a generation's kl or "
        "the fall in --score, as in cosine=0.99,top1=98%.",
        "[TERM=]N",
    )
    score: str | None = option(
        None,
        WHAT,
        "main bisect",
        "Your own measure of quality, which then decides whether the outputs match. It takes "
        "(requests, outputs, ref_outputs), and returns a number or a dict of them.",
        "FILE.py:FUNCTION",
    )
    with_packages: tuple[str, ...] = option(
        (),
        WHAT,
        "main measure benchmark bisect",
        "More packages for both builds, or a requirements file. A build's own pin wins.",
        "REQUIREMENT",
        flags=("--with",),
    )
    name_filter: tuple[str, ...] = option(
        (),
        WHAT,
        "main measure bisect",
        "Only the models whose name, path, tags or device hold one of these.",
        "A,B",
        flags=("-f", "--name-filter"),
    )
    include: tuple[str, ...] = option(
        (), WHAT, "main measure bisect", "Only the models that match, likewise.", "REGEX"
    )
    exclude: tuple[str, ...] = option(
        (), WHAT, "main measure bisect", "Not the models that match.", "REGEX"
    )
    ignore_requires: bool = option(
        False, WHAT, "main measure bisect", "Also the models whose `requires` this host lacks."
    )
    only_changed: bool = option(
        False,
        WHAT,
        "main",
        "Skip each model whose files, settings and builds are the same on both sides.",
    )
    overrides: tuple[str, ...] = option(
        (),
        WHAT,
        "main measure benchmark bisect selftest repro",
        "Override a config key, on both sides or one.",
        "[ref.|target.]KEY=VALUE",
        flags=("--set",),
    )
    repo: Path | None = option(
        None,
        WHAT,
        "main bisect",
        "A git repository, which is only read. --ref and --target are then its commits.",
        "DIR",
    )
    build_cmd: str | None = option(
        None, WHAT, "main bisect", "Shell that builds a commit, in its own checkout.", "CMD"
    )
    config: Path | None = option(
        None,
        WHAT,
        "main bisect",
        "With --repo, the config that runs a built commit. Default: --set, on a wheel in dist/ "
        "or on the build folder.",
        "FILE",
    )
    threshold: tuple[Any, ...] = option(
        (),
        FAILS,
        "main bisect import report load selftest history",
        "The smallest change that matters. A bare value sets latency and throughput. "
        f"Defaults: {_THRESHOLDS}.",
        "[METRIC=]N%",
    )
    gate: tuple[str, ...] = option(
        (),
        FAILS,
        "main bisect import report load",
        "What can fail the run: any metrics, outputs, and geomean. +NAME adds to the default, "
        f"which is {', '.join(default_gates())}, less latency in throughput mode.",
        "LIST",
    )
    limit: tuple[Any, ...] = option(
        (),
        FAILS,
        "main import report load",
        "A bound on the target itself, as in latency_p99=20ms or rss=500MiB. For a throughput it "
        "is the least.",
        "METRIC=VALUE",
    )
    accept: Path | None = option(
        None,
        FAILS,
        "main import report load",
        "Known regressions that do not fail the run.",
        "FILE",
    )
    strict: bool | None = option(
        None, FAILS, "main import report load", "Any undecided model fails the run, with exit 4."
    )
    drift: str | None = option(
        None,
        FAILS,
        "main report load",
        "How far the machine's speed may have moved since a side was stored. "
        f"Default: {DEFAULT_DRIFT:.0%}.",
        "N%",
    )
    fail_fast: bool = option(
        False, FAILS, "main measure", "Stop at the first model that regresses or fails."
    )
    capture_tarball: Path | None = option(
        None,
        EVIDENCE,
        "main measure",
        "Pack all profiles, traces and debug logs. Alone, it implies --debug trace.",
        "FILE",
    )
    output_dir: Path | None = option(
        None,
        RUN,
        "main measure benchmark import history",
        "The folder to write. Default: a new one under reports/.",
        "DIR",
        flags=("-o", "--output-dir"),
    )
    scheduler: str | None = option(
        None, RUN, "main measure", "Spread the models over a Dask cluster.", "ADDRESS"
    )
    resume: bool = option(
        False, RUN, "main measure bisect", "Go on with what is in -o, or start it."
    )
    skip: Literal["attempted", "failed", "successful", "none"] | None = option(
        None, RUN, "main measure", "With --resume, the models not to try again. Default: attempted."
    )
    shard: str | None = option(
        None, RUN, "main measure", "Only this job's share of the models; I starts at 1.", "I/N"
    )
    progress: bool = option(False, RUN, "main benchmark", None)


class Declared(NamedTuple):
    keyword: str
    owner: type
    field: Field[Any]
    about: Declaration


def declared(user: str | None = None) -> Iterator[Declared]:
    """Yield the options that a command or an API function takes, or else all of them."""
    for owner in (Options, Settings):
        for each in fields(owner):
            about: Declaration = each.metadata["option"]
            if user is None or user in about.users.split():
                yield Declared(about.keyword or each.name, owner, each, about)
