"""Where environments, downloads and built-in models are kept."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs
from filelock import FileLock

from compare.errors import Stopped


def cache_folder(kind: str) -> Path:
    """Where things of one kind are kept. It may not exist yet, and may be read-only."""
    root = os.environ.get("COMPARE_PERF_CACHE") or platformdirs.user_cache_dir("compare-perf")
    return Path(root).absolute() / kind


def make_once(path: Path, is_ready: Callable[[], bool], make: Callable[[], None]) -> None:
    """Make an entry unless it is there. That needs no writing, so a full cache may be read-only."""
    if is_ready():
        return
    with writing_to(path.parent), FileLock(path.with_suffix(".lock")):
        if not is_ready():
            make()


@contextlib.contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Make a folder of the cache, and turn a failure to write there into a plain error."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        if not error.filename:  # such as a connection's
            raise
        raise Stopped(
            f"{error.filename}: cannot write to the cache: {error.strerror}; set "
            "COMPARE_PERF_CACHE to a folder that can be written"
        ) from None
