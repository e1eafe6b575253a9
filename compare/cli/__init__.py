"""The command line: arguments only. Heavy imports wait until a command runs."""

import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from compare.cli import bisect, history, importing, measure, report, repro, run, selftest
from compare.cli.options import say
from compare.errors import Error, Exit

COMMANDS = {
    "report": report.command,
    "repro": repro.command,
    "selftest": selftest.command,
    "measure": measure.command,
    "import": importing.command,
    "bisect": bisect.command,
    "history": history.command,
}


def main() -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM):  # a shell's background job ignores the first
        signal.signal(number, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    exit_code = invoke(sys.argv[1:])
    say("", sys.stderr)  # or a failure to flush it would replace the exit code
    sys.exit(exit_code)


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
        error.show()
        return Exit.USAGE
    except Error as error:
        from compare.report.text import printable

        lines = map(printable, str(error).splitlines())
        return _ending("\n".join(lines), error.exit_code)
    except KeyboardInterrupt:
        return _ending(
            "interrupted; finished models are saved, and --resume goes on", Exit.INTERRUPTED
        )
    except Exception:
        return _ending(
            f"this is a bug of ours; please report it\n{traceback.format_exc()}", Exit.BUG
        )


def _ending(message: str, exit_code: int) -> int:
    say(f"compare-perf: {message.rstrip()}\n", sys.stderr)
    return exit_code
