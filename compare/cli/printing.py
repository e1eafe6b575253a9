"""What the commands print: their log, and a result."""

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from compare.cli import github

if TYPE_CHECKING:
    from compare.records.overview import Overview
    from compare.records.results import Comparison, Measurement


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        from compare.report.wording.text import printable

        return "\n".join(map(printable, record.getMessage().splitlines()))


def start_logging(verbose: bool) -> None:
    if github.is_active():
        say(github.stop_commands())
        context = click.get_current_context()
        context.call_on_close(
            lambda: say(github.resume_commands() + context.meta.get("annotations", ""))
        )
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable())
    logger = logging.getLogger("compare")
    logger.addHandler(handler)
    click.get_current_context().call_on_close(lambda: logger.removeHandler(handler))
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)


def wants_colour(color: str) -> bool:
    is_wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return color == "always" or (color == "auto" and is_wanted)


def say(report: str, stream: TextIO | None = None) -> None:
    """Print a report. A closed pipe, as after `head`, does not change the exit code."""
    import colorama

    colorama.just_fix_windows_console()
    try:
        print(report, end="", file=stream, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), (stream or sys.stdout).fileno())


def show(result: "Comparison | Measurement | Overview", folder: Path, color: str) -> int:
    from compare.records.results import Measurement
    from compare.report.files import render_terminal

    verbose = logging.getLogger("compare").isEnabledFor(logging.DEBUG)
    say(render_terminal(result, str(folder), wants_colour(color), verbose))
    if github.is_active() and not isinstance(result, Measurement):
        click.get_current_context().meta["annotations"] = github.summarise(result)
    return result.exit_code
