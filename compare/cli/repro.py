"""compare-perf repro RUN MODEL [NODE] -o DIR"""

from pathlib import Path

import click

from compare.cli import options
from compare.errors import Exit


@click.command(cls=options.Command)
@click.argument("run", type=options.PATH)
@click.argument("model")
@click.argument("node", required=False)
@options.output_dir("A new or empty folder for the model, its inputs and the rest.", required=True)
@options.display
def command(
    run: Path, model: str, node: str | None, output_dir: Path, verbose: bool, color: str
) -> int:
    """\b
      compare-perf repro reports/2026-12-25_143000 inception_v1 -o lrn-repro

    Cut the guilty nodes, or NODE, out of an ONNX or IR model with their real inputs, and measure
    the cut on both builds. Writes the small model, a script that needs only the runtime, and a
    bug report. Exits 3 if no cut shows the regression.
    """
    from compare.report.repro import summary
    from compare.workflows.repro import repro

    options.start_logging(verbose)
    found = repro(run, model, node, output_dir)
    options.say(summary(found, output_dir))
    return Exit.OK if found.cut.verdict == "regressed" else Exit.NOT_MEASURED
