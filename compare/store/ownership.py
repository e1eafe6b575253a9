"""Keeps every command from overwriting a file that compare-perf did not write.

Each kind of output has fixed names, and one file that is written first and marks the others as
ours. A folder that has such names without the mark is refused before any work is done.
"""

import contextlib
import json
import os
import re
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from compare.errors import Error

_MODEL_ID = "*-" + "[0-9a-f]" * 8
_CAPTURE = re.compile(r"([^/]+/)?captures(/[^/]+-[0-9a-f]{8}(/(ref|target)\..*)?)?")


class Layout(NamedTuple):
    """The files that one kind of output has within its folder."""

    is_ours: Callable[[Path], bool]
    patterns: tuple[str, ...]


def _marked_by(name: str, *keys: str) -> Callable[[Path], bool]:
    def is_ours(folder: Path) -> bool:
        with contextlib.suppress(OSError, ValueError, AttributeError):
            return json.loads((folder / name).read_bytes()).keys() >= set(keys)
        return False

    return is_ours


def _is_a_bisection(folder: Path) -> bool:
    mark = folder / ".arguments"
    return mark.is_file() and bool(re.fullmatch(rb"[0-9a-f]{8,64}", mark.read_bytes()))


_RUN_FILES = (
    *("run.json", "report.json", "report.csv", "logs/start.ref.log", "logs/start.target.log"),
    *(f"{folder}/[!.]{_MODEL_ID}.*" for folder in ("samples", "logs", "nodes", "outputs")),
    f"captures/{_MODEL_ID}",
)
MEASUREMENT = Layout(_marked_by("run.json", "builds", "model_ids"), _RUN_FILES)
COMPARISON = MEASUREMENT._replace(
    patterns=(*_RUN_FILES, "report.md", "report.html", "junit.xml", "nodes.txt")
)
OVERVIEW = Layout(
    _marked_by("overview.json", "targets", "format"),
    ("overview.json", "overview.md", "overview.html"),
)
HISTORY = Layout(_marked_by("history.json", "runs", "series"), ("history.json", "history.html"))
BISECTION = Layout(_is_a_bisection, (".arguments", "bisect.json"))


def layout_of(builds: int) -> Layout:
    """Return the layout of a run of that many builds."""
    return MEASUREMENT if builds == 1 else COMPARISON


def refuse_foreign_files(folder: Path | None, layout: Layout) -> None:
    """Raise Error if writing that kind of output to `folder` would replace someone else's file."""
    if folder is None or not folder.is_dir() or layout.is_ours(folder):
        return
    for pattern in layout.patterns:
        # A glob would miss a dangling link, through which a user's other file may appear later.
        found = [folder / pattern] if os.path.lexists(folder / pattern) else folder.glob(pattern)
        for path in found:
            raise Error(
                f"{path}: would be overwritten, and the folder has no {layout.patterns[0]} of "
                "compare-perf's; move it, or choose another folder with -o"
            )


def only_captures(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Filter an archive's members, leaving out any file that a user put beside the captures."""
    return member if _CAPTURE.fullmatch(member.name) else None


def refuse_foreign_archive(path: Path | None) -> None:
    """Raise Error if `--capture-tarball` names a file other than an earlier archive of captures."""
    if path is None or not os.path.lexists(path):
        return
    with contextlib.suppress(OSError, EOFError, tarfile.TarError), tarfile.open(path) as archive:
        if archive.next() and all(map(only_captures, archive)):
            return
    raise Error(
        f"--capture-tarball {path}: exists, and is not an archive of compare-perf's; move it, or "
        "choose another name"
    )
