"""compare-perf measure BUILD"""

from typing import Any

import click

from compare.cli import options
from compare.cli.run import measure_and_show


@click.command(cls=options.Command)
@click.argument("build")
@options.dry_run
@options.of("measure")
@click.argument("more_models", nargs=-1, metavar="")
def command(build: str, **given: Any) -> int:
    """\b
      compare-perf measure cfg_a.yaml -o baseline
      compare-perf --ref baseline --target cfg_b.yaml

    Measure one build alone, in six processes a model. Its folder can later be a side of a
    comparison, though a less certain one than a build that is run beside the other.
    """
    return measure_and_show({"ref": build}, **given)
