"""The exit codes, and the one error that users are meant to see."""

import difflib
import errno
from collections.abc import Iterable
from enum import IntEnum

from compare.redaction import masked


class Exit(IntEnum):
    OK = 0
    REGRESSED = 1
    USAGE = 2
    NOT_MEASURED = 3
    SUSPECT = 4
    BUG = 5
    INTERRUPTED = 130


class Error(Exception):
    """Wrong usage, config or input. The message names the subject, the cause and the next step."""

    exit_code = Exit.USAGE

    def __init__(self, message: str) -> None:
        super().__init__(masked(message))


class Stopped(Error):
    """The machine, and not the user, is why the work cannot go on."""

    exit_code = Exit.NOT_MEASURED


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def ends_the_run(error: Exception) -> bool:
    """Whether an error that came up during one model would come up during the next too."""
    return isinstance(error, Stopped) or is_disk_full(error)


def suggest(word: str, known: Iterable[str]) -> str:
    """The next step after an unknown name: the nearest known one, or else the list."""
    by_folded = {name.casefold(): name for name in known}
    nearest = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    if nearest:
        return f"did you mean '{by_folded[nearest[0]]}'?"
    names = list(by_folded.values())
    if not names:
        return "there are none to choose from"
    return "choose from " + ", ".join(names[:24]) + (", ..." if len(names) > 24 else "")
