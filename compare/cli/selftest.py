"""compare-perf selftest BUILD"""

import click

from compare.cli import options, printing
from compare.cli.options import FAILS, HOW_LONG, option


@click.command(cls=options.Command)
@click.argument("build")
@options.overrides
@options.mode
@option(
    HOW_LONG,
    "-t",
    "--time",
    type=click.FloatRange(min=0),
    default=60,
    metavar="S",
    help="Start no new trial after this long, once each size has had one. Default: 60.",
)
@options.max_pairs
@option(FAILS, "--threshold", multiple=True, metavar="N%", help="The one to try. Default: 3%.")
@options.display
def command(
    build: str,
    overrides: tuple[str, ...],
    mode: str | None,
    latency: bool,
    tput: bool,
    time: float,
    max_pairs: int | None,
    threshold: tuple[str, ...],
    verbose: bool,
    color: str,
) -> int:
    """\b
      compare-perf selftest cfg_a.yaml

    Show what this machine can detect: run BUILD against itself, against a copy that is installed
    in another way, and against slowdowns of known size. Also check that its device runs the nodes,
    and that calls and nodes are timed rightly. BUILD is anything that --ref takes.
    """
    from compare.config.rule import make_rule
    from compare.config.settings import make_settings
    from compare.report.commands.selftest import render
    from compare.workflows.selftest.trials import selftest

    printing.start_logging(verbose)
    settings = make_settings(mode=options.chosen_mode(mode, latency, tput), max_pairs=max_pairs)
    rule = make_rule(settings, threshold=threshold)
    result = selftest(build, overrides, settings, rule, time)
    printing.say(render(result, printing.wants_colour(color)))
    return result.exit_code
