"""The command line: arguments only. Heavy imports wait until a command runs."""

import io
import os
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from compare import redaction
from compare.cli import bisect, history, importing, measure, record, report, repro, run, selftest
from compare.cli.interrupts import interruptible
from compare.cli.printing import say
from compare.errors import Error, Exit

COMMANDS = {
    "report": report.command,
    "repro": repro.command,
    "selftest": selftest.command,
    "measure": measure.command,
    "record": record.command,
    "import": importing.command,
    "bisect": bisect.command,
    "history": history.command,
}


def main() -> NoReturn:
    _open_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with interruptible():
        exit_code = invoke(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        say("", stream)  # or a failure to flush it would replace the exit code
    sys.exit(exit_code)


def _open_closed_streams() -> None:
    """Give a closed standard stream the null device, before a pipe or a file takes its number."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout, sys.stderr = sys.stdout or os.fdopen(1, "w"), sys.stderr or os.fdopen(2, "w")


@redaction.scope()
def invoke(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit code."""
    command, name, rest = run.command, "compare-perf", list(arguments)
    if rest and rest[0] in COMMANDS:
        command, name = COMMANDS[rest[0]], f"compare-perf {rest.pop(0)}"
    try:
        with command.make_context(name, rest) as context:
            return int(command.invoke(context) or 0)
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        error.show(usage := io.StringIO())
        say(redaction.masked(usage.getvalue()), sys.stderr)
        return Exit.USAGE
    except Error as error:
        return _ending(str(error), error.exit_code)
    except OSError as error:  # a fault of the machine, and not a bug
        subject = f"{error.filename}: " if error.filename else ""
        message = f"{subject}{error.strerror or error}; put that right, and run it again"
        return _ending(message, Exit.NOT_MEASURED)
    except KeyboardInterrupt:
        return _ending(
            "interrupted; finished models are saved, and --resume goes on", Exit.INTERRUPTED
        )
    except Exception:
        return _ending(
            f"this is a bug of ours; please report it\n{traceback.format_exc()}", Exit.BUG
        )


def _ending(message: str, exit_code: int) -> int:
    from compare.report.wording.text import printable

    lines = map(printable, redaction.masked(message).rstrip().splitlines())
    say("compare-perf: " + "\n".join(lines) + "\n", sys.stderr)
    return exit_code
