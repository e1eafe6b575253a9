"""What the commands print: their log, and a result."""

import logging
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import click

from compare.cli import github

if TYPE_CHECKING:
    from compare.records.measurement import Measurement
    from compare.records.overview import Overview
    from compare.records.results import Comparison


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        from compare.report.wording.text import printable

        return "\n".join(map(printable, record.getMessage().splitlines()))


def begin(context: click.Context, verbose: bool, color: str) -> None:
    """Start a command's log, and remember how its results are to be shown."""
    is_wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    context.meta.update(verbose=verbose, colour=is_wanted if color == "auto" else color == "always")
    if github.is_active():
        say(github.stop_commands())
        context.call_on_close(
            lambda: say(github.resume_commands() + context.meta.get("annotations", ""))
        )
    handler = logging.StreamHandler()
    handler.setFormatter(_Printable())
    logger = logging.getLogger("compare")
    logger.addHandler(handler)
    context.call_on_close(lambda: logger.removeHandler(handler))
    logger.setLevel(logging.DEBUG if verbose else logging.INFO)


def wants_colour() -> bool:
    return click.get_current_context().meta["colour"]


def say(report: str, stream: TextIO | None = None) -> None:
    """Print a report. A closed pipe, as after `head`, does not change the exit code."""
    import colorama

    colorama.just_fix_windows_console()
    try:
        print(report, end="", file=stream, flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), (stream or sys.stdout).fileno())


def show(result: "Comparison | Measurement | Overview", folder: Path) -> int:
    """Print a result, and return its exit code. In GitHub Actions, also summarise it."""
    from compare.records.measurement import Measurement

    print_result(result, folder)
    if github.is_active() and not isinstance(result, Measurement):
        click.get_current_context().meta["annotations"] = github.summarise(result)
    return result.exit_code


def print_result(result: "Comparison | Measurement | Overview", folder: Path) -> None:
    from compare.report.files import render_terminal

    verbose = click.get_current_context().meta["verbose"]
    say(render_terminal(result, str(folder), wants_colour(), verbose))
