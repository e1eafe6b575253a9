"""compare-perf selftest BUILD"""

from typing import Any

import click

from compare.cli import options, printing
from compare.cli.options import option
from compare.records.options import HOW_LONG


@click.command(cls=options.Command)
@click.argument("build")
@option(
    HOW_LONG,
    "-t",
    "--time",
    type=click.FloatRange(min=0),
    default=60,
    metavar="S",
    help="Start no new trial after this long, once each size has had one. Default: 60.",
)
@options.of("selftest")
def command(build: str, time: float, **given: Any) -> int:
    """\b
      compare-perf selftest cfg_a.yaml

    Show what this machine can detect: run BUILD against itself, against a copy that is installed
    in another way, and against slowdowns of known size. Also check that its device runs the nodes,
    and that calls and nodes are timed rightly. BUILD is anything that --ref takes.
    """
    from compare.config.options import read_options
    from compare.config.rule import make_rule
    from compare.report.commands.selftest import render
    from compare.workflows.selftest.trials import selftest

    chosen, settings = read_options(given)
    result = selftest(build, chosen.overrides, settings, make_rule(settings, chosen), time)
    printing.say(render(result, printing.wants_colour()))
    return result.exit_code
