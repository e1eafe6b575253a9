"""compare-perf repro RUN MODEL [NODE] -o DIR"""

from pathlib import Path

import click

from compare.cli import options, printing
from compare.errors import Exit
from compare.records.options import HOW_LONG

DEFAULT_MAX_TIME_S = 600


@click.command(cls=options.Command)
@click.argument("run", type=options.PATH)
@click.argument("model")
@click.argument("node", required=False)
@options.output_dir("A new or empty folder for the model, its inputs and the rest.", required=True)
@options.option(
    HOW_LONG,
    "--max-time",
    type=click.FloatRange(0, min_open=True),
    default=DEFAULT_MAX_TIME_S,
    metavar="S",
    help=f"Budget for shrinking and for the cure. Default: {DEFAULT_MAX_TIME_S}.",
)
@options.of("repro")
def command(
    run: Path,
    model: str,
    node: str | None,
    output_dir: Path,
    max_time: float,
    overrides: tuple[str, ...],
) -> int:
    """\b
      compare-perf repro reports/2026-12-25_143000 inception_v1 -o lrn-repro

    Follow what is wrong with a model: a failure, changed outputs, load time, memory or speed.
    Shrink it to the few nodes that show that, around NODE if given, and look for a setting that
    cures it. Writes the small model, a script that needs only the runtimes, and a bug report.
    Where the sides ran different files, writes what changed between them. Exits 3 if nothing
    shows the symptom.
    """
    from compare.diagnose.report.bug_report import summary
    from compare.diagnose.repro import repro

    found = repro(run, model, node, output_dir, max_time, overrides)
    printing.say(summary(found, output_dir))
    return Exit.OK if found.is_found else Exit.NOT_MEASURED
