"""compare-perf report RUN"""

from pathlib import Path
from typing import Any

import click

from compare.cli import options


@click.command(cls=options.Command)
@click.argument("run", type=options.PATH)
@options.rule
@options.drift
@options.output_dir("Write a new run folder here. Default: rewrite the reports in RUN.")
@options.display
def command(
    run: Path,
    strict: bool,
    output_dir: Path | None,
    verbose: bool,
    color: str,
    **changes: Any,
) -> int:
    """\b
      compare-perf report reports/2026-12-25_143000 --threshold 5%

    Judge and render a run's stored samples again, by its own rule or by the one given. Nothing
    is measured, and the samples stay as they are.
    """
    from compare.store.folder import RunFolder
    from compare.workflows import report

    options.start_logging(verbose)
    folder = RunFolder(run)
    comparison = report.read(folder, strict=strict or None, **changes)
    if output_dir and output_dir.resolve() != run.resolve():
        folder = report.copy_to(comparison, output_dir)
    report.publish(comparison, folder)
    return options.show(comparison, folder.path, color)
