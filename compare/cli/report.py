"""compare-perf report RUN"""

from pathlib import Path
from typing import Any

import click

from compare.cli import options, printing
from compare.records.options import Options


@click.command(cls=options.Command)
@click.argument("runs", type=options.PATH, nargs=-1, required=True, metavar="RUN...")
@options.output_dir("Write a new run folder here. Default: rewrite the reports in a single RUN.")
@options.of("report")
def command(runs: tuple[Path, ...], output_dir: Path | None, **given: Any) -> int:
    """\b
      compare-perf report reports/2026-12-25_143000 --threshold 5%
      compare-perf report shard-* -o whole

    Judge and render a run's stored samples again, by its own rule or by the one given. Nothing
    is measured, and the samples stay as they are. Several runs are merged into a new one.
    """
    from compare.config.options import read_options
    from compare.store.folder import RunFolder
    from compare.workflows import overview, report
    from compare.workflows.merging import merge

    folder, changes = RunFolder(runs[0]), read_options(given)[0]
    if len(runs) > 1 or (output_dir and output_dir.resolve() != runs[0].resolve()):
        folder, changes = merge(runs, output_dir, changes), Options()
    elif folder.holds_an_overview:
        return printing.show(overview.judge_again(folder, changes), folder.path)
    result = report.read(folder, changes)
    report.publish(result, folder)
    return printing.show(result, folder.path)
