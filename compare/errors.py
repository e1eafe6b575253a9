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


def nearest(word: str, known: Iterable[str]) -> str | None:
    """Return the known name that is most like `word`, in any letter case, if one is close."""
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return by_folded[close[0]] if close else None


def suggest(word: str, known: Iterable[str]) -> str:
    """Give the next step after an unknown name: the nearest known name, or else the list."""
    names = list(dict.fromkeys(known))
    if found := nearest(word, names):
        return f"did you mean '{found}'?"
    if not names:
        return "there are none to choose from"
    return "choose from " + ", ".join(names[:24]) + (", ..." if len(names) > 24 else "")
