"""Reads `--with`: requirements, wheels and requirements files, as one requirement an item."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from compare.config.builds import package_item
from compare.config.files import MAX_LIST_MIB, local_path, read_text
from compare.config.model_lists import MAX_LIST_DEPTH
from compare.config.secrets import register_keys
from compare.errors import Error

FILE_SUFFIXES = (".txt", ".in", ".lock")


def added_packages(given: Sequence[str]) -> list[str]:
    """Return the items with each file read in its place, so that a stored run needs no file."""
    items: list[str] = []
    for text in map(str.strip, given):
        is_a_file = text.lower().endswith(FILE_SUFFIXES) and not re.search("^-|://", text)
        items += _items(f"-r {text}" if is_a_file else text, Path.cwd(), "--with", depth=0)
    return list(dict.fromkeys(items))


def without_comments(line: str) -> str:
    """Return the requirement or the flag on a line of a requirements file, if there is one."""
    register_keys({"packages": line})
    return re.split(r"(?:^|\s)(?:#|--hash)", line)[0].strip(" \t\\")


def _items(line: str, base: Path, origin: str, depth: int) -> Iterator[str]:
    if not (text := without_comments(line)):
        return
    if constraints := re.fullmatch(r"(?:-c|--constraint[ =])\s*(?!\w+://)(.+)", text):
        yield f"-c {local_path(constraints[1], base)}"
    elif re.match(r"-e\b|--editable|\.{1,2}(/[^ ]*)?(?<!\.whl)$", text):
        raise Error(
            f"{origin}: {text} is a folder, and not a package; remove that line. A function finds "
            "the modules beside its file"
        )
    elif not (item := package_item(text, base, origin)).startswith("-r "):
        yield item
    elif depth >= MAX_LIST_DEPTH:
        raise Error(f"{origin}: includes itself, or is past the limit of {MAX_LIST_DEPTH} levels")
    else:
        path = Path(item[3:])
        for each in read_text(path, MAX_LIST_MIB).splitlines():
            yield from _items(each, path.parent, str(path), depth + 1)
