"""Splits a command line from a config into its words."""

import os
import shlex


def split_command(
    text: str | None, is_windows: bool = os.name == "nt", *, comments: bool = False
) -> list[str]:
    """Split as a shell would. On Windows a backslash is part of a path, and escapes nothing."""
    lexer = shlex.shlex(text or "", posix=True)
    lexer.whitespace_split, lexer.commenters = True, "#" if comments else ""
    lexer.escape = "" if is_windows else lexer.escape
    return list(lexer)
