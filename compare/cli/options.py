"""What the commands share: grouped help, and common options."""

from pathlib import Path
from typing import Any

import click

from compare.records.jobs import DEBUG_KINDS, DEFAULT_MAX_PAIRS, DEFAULT_TIMEOUT_S
from compare.records.metrics import MODES, default_gates, default_thresholds, threshold_text
from compare.records.rule import DEFAULT_DRIFT

WHAT, HOW_LONG, FAILS, EVIDENCE, RUN = (
    "What to run",
    "How long",
    "What fails",
    "Evidence",
    "The run",
)
PATH = click.Path(path_type=Path)
THRESHOLDS = ", ".join(
    f"{name}={threshold_text(name, value)}" for name, value in default_thresholds().items()
)


class Option(click.Option):
    def __init__(self, *arguments: Any, group: str, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.group = group


class Command(click.Command):
    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self.no_args_is_help = True
        self.context_settings = {
            "token_normalize_func": lambda token: token.replace("_", "-"),
            "help_option_names": ["-h", "--help"],
            "max_content_width": 100,
        }

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                groups.setdefault(getattr(parameter, "group", RUN), []).append(record)
        for title, records in groups.items():
            with formatter.section(title):
                formatter.write_dl(records, col_max=26)


def option(group: str, *names: str, **settings: Any) -> Any:
    return click.option(*names, cls=Option, group=group, **settings)


def side(name: str, **settings: Any) -> Any:
    """--ref or --target. Click would keep only the last of several, without a word."""

    def only(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> str:
        if len(set(given)) > 1:
            raise click.UsageError(f"{name} is given {len(given)} times; give one build.")
        return given[0]

    return option(WHAT, name, required=True, multiple=True, callback=only, **settings)


def choice(*words: str) -> click.Choice[str]:
    return click.Choice(words, case_sensitive=False)


def together(*decorators: Any) -> Any:
    def apply(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


overrides = option(
    WHAT,
    "--set",
    "overrides",
    multiple=True,
    metavar="[ref.|target.]KEY=VALUE",
    help="Override a config key, on both sides or one. Repeatable.",
)
mode = together(
    option(
        WHAT,
        "--mode",
        type=choice(*MODES),
        help="One request at a time (default), or the device kept full.",
    ),
    option(WHAT, "--latency", is_flag=True, help="Short for --mode latency."),
    option(WHAT, "--tput", is_flag=True, help="Short for --mode throughput."),
)
models = together(
    option(
        WHAT,
        "--models",
        "--model-list",
        multiple=True,
        metavar="SOURCE",
        help="A model file, folder, glob, list file, builtin:NAME, hf://ORG/REPO/PATH or URL. "
        "Repeatable. Default: the configs' models.",
    ),
    option(
        WHAT,
        "--shape",
        multiple=True,
        metavar="NAME=SIZE",
        help="A dimension's size or an input's shape, in every model that has it. A range changes "
        "from call to call: sequence_length=8..256. Repeatable.",
    ),
    option(
        WHAT,
        "--inputs",
        multiple=True,
        metavar="SOURCE",
        help="Your own requests, for every model: a .npz file, or a folder or glob of them. "
        "Repeatable.",
    ),
    option(
        WHAT,
        "--generate",
        multiple=True,
        metavar="PROMPT,NEW",
        help="Every model is a decoder, and generates: 128,32 is 32 new tokens after 128 seeded "
        "ones, and 'prompt=TEXT,32' after a text. Repeatable, for a row each.",
    ),
    option(
        WHAT,
        "--tolerance",
        multiple=True,
        metavar="[TERM=]N",
        help="How close the outputs must be: error (relative L2), cosine, top1 or a "
        "generation's kl, as in cosine=0.99,top1=98%.",
    ),
    option(
        WHAT,
        "-f",
        "--name-filter",
        multiple=True,
        metavar="A,B",
        help="Only the models whose name, path, tags or device hold one of these.",
    ),
    option(
        WHAT,
        "--include",
        multiple=True,
        metavar="REGEX",
        help="Only those that match, likewise. Repeatable.",
    ),
    option(
        WHAT, "--exclude", multiple=True, metavar="REGEX", help="Not those that match. Repeatable."
    ),
    option(
        WHAT,
        "--ignore-requires",
        is_flag=True,
        help="Also the models whose `requires` this host does not meet.",
    ),
)
max_pairs = option(
    HOW_LONG,
    "--max-pairs",
    type=int,
    metavar="N",
    help=f"Budget per model. Default: {DEFAULT_MAX_PAIRS}.",
)
how_long = together(
    option(
        HOW_LONG, "-t", "--time", type=float, metavar="S", help="Least time per side and model."
    ),
    option(HOW_LONG, "--iterations", type=int, metavar="N", help="Least inferences, likewise."),
    max_pairs,
    option(
        HOW_LONG, "--max-time", type=float, metavar="S", help="Budget per model. Default: none."
    ),
    option(
        HOW_LONG,
        "--timeout",
        type=float,
        metavar="S",
        help=f"Deadline for one load or inference. Default: {DEFAULT_TIMEOUT_S:g}.",
    ),
)
evidence = together(
    option(
        EVIDENCE,
        "--nodes",
        type=choice("auto", "all", "none"),
        help="Per-node diffs. auto: for the models whose speed changed.",
    ),
    option(
        EVIDENCE,
        "--debug",
        multiple=True,
        type=choice(*DEBUG_KINDS),
        help="One more run, untimed: of each regressed model with oneDNN's log or OpenVINO's "
        "debug log on, or under perf for its native functions; or of every model for a trace. "
        "Repeatable.",
    ),
    option(
        EVIDENCE,
        "--capture-tarball",
        type=click.Path(path_type=Path, dir_okay=False),
        metavar="FILE",
        help="Pack all profiles, traces and debug logs. Alone, it implies --debug trace.",
    ),
)
drift = option(
    FAILS,
    "--drift",
    metavar="N%",
    help="How far the machine's speed may have moved since a side was stored. "
    f"Default: {DEFAULT_DRIFT:.0%}.",
)
threshold_and_gate = together(
    option(
        FAILS,
        "--threshold",
        multiple=True,
        metavar="[METRIC=]N%",
        help="The smallest change that matters. A bare value sets latency and throughput. "
        f"Defaults: {THRESHOLDS}. Repeatable.",
    ),
    option(
        FAILS,
        "--gate",
        metavar="LIST",
        multiple=True,
        callback=lambda _, __, given: ",".join(given) or None,
        help="What can fail the run: any metrics, outputs, and geomean. +NAME adds to the default, "
        f"which is {', '.join(default_gates())}, less latency in throughput mode. Repeatable.",
    ),
)
rule = together(
    threshold_and_gate,
    option(
        FAILS,
        "--accept",
        type=PATH,
        metavar="FILE",
        help="Known regressions that do not fail the run.",
    ),
    option(FAILS, "--strict", is_flag=True, help="Any undecided model fails the run, with exit 4."),
)
long_runs = together(
    option(
        RUN,
        "--jobs",
        type=int,
        metavar="N",
        help="Measure N models at a time on each host, each on physical cores of its own.",
    ),
    option(RUN, "--scheduler", metavar="ADDRESS", help="Spread the models over a Dask cluster."),
    option(RUN, "--resume", is_flag=True, help="Go on with the run in -o, or start it."),
    option(
        RUN,
        "--skip",
        type=choice("attempted", "failed", "successful", "none"),
        help="With --resume, the models not to try again. Default: attempted.",
    ),
    option(
        RUN, "--shard", metavar="I/N", help="Only this job's share of the models; I starts at 1."
    ),
    option(
        FAILS, "--fail-fast", is_flag=True, help="Stop at the first model that regresses or fails."
    ),
    option(RUN, "--dry-run", is_flag=True, help="Check and print the plan, and do nothing."),
)
display = together(
    option(RUN, "-v", "--verbose", is_flag=True, help="Show commands, and what they print."),
    option(
        RUN,
        "--color",
        type=choice("auto", "always", "never"),
        default="auto",
        help="auto colours a terminal, unless NO_COLOR is set.",
    ),
)


def output_dir(help: str, **settings: Any) -> Any:
    return option(RUN, "-o", "--output-dir", type=PATH, metavar="DIR", help=help, **settings)


def chosen_mode(mode: str | None, latency: bool, tput: bool) -> str:
    flags = {"latency": latency, "throughput": tput}
    chosen = {name for name, is_given in flags.items() if is_given or name == mode}
    if len(chosen) > 1:
        raise click.UsageError("Give one of --mode, --latency and --tput.")
    return chosen.pop() if chosen else "latency"
