"""compare-perf --ref A --target B"""

from pathlib import Path
from typing import Any

import click

from compare.cli import options
from compare.cli.options import EVIDENCE, HOW_LONG, WHAT, choice, option
from compare.version import __version__

EPILOG = """\b
Other commands, each with its own --help:
  report RUN       Judge and render a stored run again.
  repro RUN MODEL  Cut the guilty nodes out as a small model that shows the regression.
  selftest BUILD   Show what this machine can detect.

\b
Exit: 0 no regression found; 1 the target regressed or fails; 2 wrong usage;
3 something could not be measured; 4 undecided but suspect; 5 a bug of ours.
"""


@click.command(cls=options.Command, epilog=EPILOG)
@option(
    WHAT,
    "--ref",
    required=True,
    metavar="BUILD",
    help="The build to compare against: a config file, a requirement, a wheel or a virtual "
    "environment's folder.",
)
@option(WHAT, "--target", required=True, metavar="BUILD", help="The build under test, likewise.")
@option(
    WHAT,
    "--models",
    "--model-list",
    multiple=True,
    metavar="SOURCE",
    help="A model file, folder, glob, list file, builtin:NAME, hf://ORG/REPO/PATH or URL. "
    "Repeatable. Default: the configs' models.",
)
@option(
    WHAT,
    "-f",
    "--name-filter",
    multiple=True,
    metavar="A,B",
    help="Only the models whose name, path or device holds one of these.",
)
@options.overrides
@options.mode
@option(HOW_LONG, "-t", "--time", type=float, metavar="S", help="Least time per side and model.")
@option(HOW_LONG, "--iterations", type=int, metavar="N", help="Least inferences, likewise.")
@options.max_pairs
@option(HOW_LONG, "--max-time", type=float, metavar="S", help="Budget per model. Default: none.")
@option(
    HOW_LONG,
    "--timeout",
    type=float,
    metavar="S",
    help="Deadline for one load or inference. Default: 600.",
)
@option(
    HOW_LONG,
    "--method",
    type=choice("auto", "paired", "sequential"),
    help="auto is paired, unless two copies of a model do not fit in memory.",
)
@options.rule
@option(
    EVIDENCE,
    "--nodes",
    type=choice("auto", "all", "none"),
    help="Per-node diffs. auto: for the models whose speed changed.",
)
@option(
    EVIDENCE,
    "--debug",
    multiple=True,
    type=choice("onednn", "cpudbg"),
    help="Run each regressed model once more, untimed, with oneDNN's log or OpenVINO's debug log "
    "on. Repeatable.",
)
@options.output_dir("The run's folder. Default: a new one under reports/.")
@options.display
@click.version_option(__version__, message="compare-perf %(version)s")
@click.argument("more_models", nargs=-1, metavar="")
def command(
    ref: str,
    target: str,
    models: tuple[str, ...],
    more_models: tuple[str, ...],
    name_filter: tuple[str, ...],
    overrides: tuple[str, ...],
    mode: str | None,
    latency: bool,
    tput: bool,
    threshold: tuple[str, ...],
    gate: str | None,
    strict: bool,
    output_dir: Path | None,
    verbose: bool,
    color: str,
    **measuring: Any,
) -> int:
    """\b
      compare-perf --ref cfg_a.yaml --target cfg_b.yaml
      compare-perf --ref onnxruntime==1.20.0 --target onnxruntime==1.21.0 --models model.onnx

    Benchmark every model on two builds of an inference runtime. Say what got slower, how sure
    that is, and which node is to blame.
    """
    from compare.config.rule import amend_rule, default_rule
    from compare.config.settings import make_settings
    from compare.workflows.plan import Request
    from compare.workflows.run import run

    # A shell expands `--models *.onnx` into several words.
    if more_models and not models:
        raise click.UsageError(
            f"Got unexpected argument {more_models[0]!r}; models go after --models."
        )
    options.start_logging(verbose)
    settings = make_settings(mode=options.chosen_mode(mode, latency, tput), **measuring)
    rule = amend_rule(default_rule(settings.mode), threshold, gate, strict)
    request = Request(ref, target, settings, rule, models + more_models, name_filter, overrides)
    return options.show(*run(request, output_dir, show_progress=True), color)
