"""Reads requests from the lines of a file: texts, or JSON values."""

import functools
import json
import re
from pathlib import Path
from typing import Any

from compare.config.files import MAX_LIST_MIB, read_text
from compare.errors import Error
from compare.models.digests import file_digest

MAX_REQUESTS = 200_000


def lines_of(path: str) -> dict[int, str]:
    """Return the lines that are not blank, by their numbers."""
    if not Path(path).is_file():
        raise Error(f"{path} does not exist; check the path")
    return _lines(path, file_digest(Path(path)))


@functools.lru_cache(maxsize=4)
def _lines(path: str, _digest: str) -> dict[int, str]:
    # Not `splitlines`, which also breaks at characters that a text may hold.
    lines = re.split(r"\r\n|\r|\n", read_text(Path(path), MAX_LIST_MIB))
    found = {number: line for number, line in enumerate(lines, 1) if line.strip()}
    if not found:
        raise Error(f"{path}: holds no request; write one on each line")
    if len(found) > MAX_REQUESTS:
        raise Error(f"{path}: is over the limit of {MAX_REQUESTS:,} requests; give fewer")
    return found


def value_on(path: str, number: int) -> Any:
    line = lines_of(path)[number]
    try:
        return json.loads(line) if path.lower().endswith(".jsonl") else line
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "it is nested too deeply")
        raise Error(
            f"{path}, line {number}: is not JSON ({cause}); write one value a line"
        ) from None
