"""The command line: arguments only. Heavy imports wait until a command runs."""

import signal
import sys
import traceback
from collections.abc import Sequence
from typing import NoReturn

import click

from compare.cli import importing, measure, report, repro, run, selftest
from compare.errors import Error

COMMANDS = {
    "report": report.command,
    "repro": repro.command,
    "selftest": selftest.command,
    "measure": measure.command,
    "import": importing.command,
}
USAGE, BUG, INTERRUPTED = 2, 5, 130


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.exit(invoke(sys.argv[1:]))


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
        return USAGE
    except Error as error:
        from compare.report.text import printable

        lines = map(printable, str(error).splitlines())
        print("compare-perf: " + "\n".join(lines), file=sys.stderr)
        return USAGE
    except KeyboardInterrupt:
        print("compare-perf: interrupted; finished models are saved", file=sys.stderr)
        return INTERRUPTED
    except Exception:
        traceback.print_exc()
        print("compare-perf: this is a bug of ours; please report it", file=sys.stderr)
        return BUG
