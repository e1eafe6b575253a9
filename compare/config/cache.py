"""Where environments, downloads and built-in models are kept."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs
from filelock import FileLock

from compare.errors import Stopped


def cache_folder(kind: str) -> Path:
    """Return the cache folder for one kind of item. It may be missing or read-only."""
    root = os.environ.get("COMPARE_PERF_CACHE") or platformdirs.user_cache_dir("compare-perf")
    return Path(root).absolute() / kind


def file_version(path: str | Path) -> tuple[int, ...]:
    """Return a cache key that changes with a file, even if its size and time are preserved."""
    stat = os.stat(path)
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def make_once(path: Path, is_ready: Callable[[], bool], make: Callable[[], None]) -> None:
    """Create a cache entry if it is missing. An existing entry needs no write access."""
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
        if not error.filename:  # not a file error, but for example a failed connection
            raise
        raise Stopped(
            f"{error.filename}: cannot write to the cache: {error.strerror}; set "
            "COMPARE_PERF_CACHE to a folder that can be written"
        ) from None
