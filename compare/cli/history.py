"""compare-perf history RUNS..."""

from pathlib import Path

import click

from compare.cli import options, printing


@click.command(cls=options.Command)
@click.argument("runs", type=options.PATH, nargs=-1, required=True)
@options.of("history")
def command(runs: tuple[Path, ...], threshold: tuple[str, ...], output_dir: Path | None) -> None:
    """\b
      compare-perf history nightly/ -o trends

    Show each model's trend over many runs, with the steps and the creep in it. RUNS are runs'
    folders, or folders of them.
    """
    from compare.config.rule import thresholds
    from compare.history.building import history
    from compare.history.report import render

    result, folder = history(runs, thresholds(threshold, "--threshold"), output_dir)
    printing.say(render(result, str(folder), printing.wants_colour()))
