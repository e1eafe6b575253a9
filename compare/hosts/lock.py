"""Guards a measurement against another run on the host, and against Ctrl-Z."""

import contextlib
import logging
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

log = logging.getLogger(__name__)

LONGEST_WAIT_S = 1800  # the other run may be suspended, and never let go


@contextlib.contextmanager
def own_turn() -> Iterator[bool]:
    """Keeps other runs on this host from measuring. Yields whether that worked."""
    queue, turn = (
        FileLock(Path(tempfile.gettempdir(), f"compare-perf.{name}"), mode=0o666)
        for name in ("queue", "turn")
    )
    try:
        # Whoever waits holds the queue, so that a run cannot take two turns in a row past it.
        with queue.acquire(LONGEST_WAIT_S):
            try:
                turn.acquire(5)
            except Timeout:
                log.info("Waiting for another run on this host to finish its model")
                turn.acquire(LONGEST_WAIT_S)
    except OSError as error:  # Timeout is one
        log.warning("Going on beside another run, which may disturb this one: %s", error)
    try:
        yield turn.is_locked
    finally:
        turn.release()


class Paused(BaseException):
    """This process was suspended. Like an interrupt, it is no failure for a handler to note."""


@contextlib.contextmanager
def pauses(progress: Callable[[str], None]) -> Iterator[Callable[[str], None]]:
    """Wrap `progress` so that it raises Paused once this process has been continued."""
    seen: list[int] = []

    def check() -> None:
        if seen:
            log.info("The run was suspended, so this model starts over")
            raise Paused

    def checked_progress(what: str) -> None:
        check()
        progress(what)

    with contextlib.ExitStack() as stack:
        if hasattr(signal, "SIGCONT") and threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGCONT, lambda number, _: seen.append(number))
            stack.callback(signal.signal, signal.SIGCONT, before or signal.SIG_DFL)
        yield checked_progress
        check()
