"""Kills the processes, and deletes the files, that a worker or a killed harness leaves behind.

Every process that we start has a marker variable, which its children inherit even if they leave its
process group. Run as a script, this file is the watchdog that outlives the harness.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

VARIABLE = "COMPARE_PERF_STARTED_BY"
IN_MEMORY = "/dev/shm"
_SALT = os.urandom(4).hex()


def mark() -> dict[str, str]:
    return {VARIABLE: f"{os.getpid()}-{_SALT}"}


@contextlib.contextmanager
def scratch_folder(in_memory: bool = False) -> Iterator[Path]:
    """A temporary folder, which is deleted even if the harness is killed."""
    with tempfile.TemporaryDirectory(
        prefix=f"compare-perf-{mark()[VARIABLE]}-",
        dir=IN_MEMORY if in_memory else None,
        ignore_cleanup_errors=True,
    ) as name:
        yield Path(name)


@contextlib.contextmanager
def ended_afterwards() -> Iterator[None]:
    """On exit, kill the marked orphan processes that appeared inside the block."""
    import psutil

    before = set(psutil.pids())
    try:
        yield
    finally:
        if new := set(psutil.pids()) - before:
            _end(
                new - {each.pid for each in psutil.Process().children(recursive=True)},
                mark()[VARIABLE],
            )


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """Run a watchdog that kills our processes if we die. A frozen worker cannot notice that."""
    with _watchdog(mark()[VARIABLE]), ended_afterwards():
        yield


@contextlib.contextmanager
def dying_with_us(env: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Yield the environment for a command that is killed, with its children, if we are killed.

    If the command ends normally, what it leaves running, such as a build server, is left alone.
    """
    value = f"{os.getpid()}-{os.urandom(4).hex()}"
    with _watchdog(value):
        try:
            yield {**env, VARIABLE: value}
        except KeyboardInterrupt:
            import psutil

            _end(psutil.pids(), value)
            raise


def run_to_end(
    command: Sequence[str], stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run a helper program that does not outlive us, and capture what it prints."""
    with dying_with_us({**os.environ, **(env or {})}) as marked:
        return subprocess.run(command, input=stdin, capture_output=True, env=marked)


@contextlib.contextmanager
def _watchdog(value: str) -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, "-P", __file__, value, tempfile.gettempdir()],
        stdin=subprocess.PIPE,
        start_new_session=True,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def _end(pids: Iterable[int], value: str) -> None:
    import psutil

    for pid in pids:
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            if process.environ().get(VARIABLE) == value:
                process.kill()


def _watch(value: str, temporary: str) -> None:
    sys.stdin.buffer.read()
    import psutil

    for _ in range(2):  # twice, since a process may have been starting another
        _end(psutil.pids(), value)
    for place in (temporary, IN_MEMORY):
        for folder in Path(place).glob(f"compare-perf-{value}-*"):
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _watch(*sys.argv[1:])
