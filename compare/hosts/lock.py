"""Guards a measurement against another run on the host, and against Ctrl-Z."""

import contextlib
import logging
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

log = logging.getLogger(__name__)

QUIET_WAIT_S = 5
LONGEST_WAIT_S = 1800  # the other run may be suspended, and never let go


class _HostLock:
    def __init__(self) -> None:
        self._has_given_up = False  # until it next gets a turn, it waits no more

    @contextlib.contextmanager
    def own_turn(self) -> Iterator[bool]:
        """Keep other runs on this host from measuring. Yields whether that worked."""
        queue, turn = (
            FileLock(Path(tempfile.gettempdir(), f"compare-perf.{name}"), mode=0o666)
            for name in ("queue", "turn")
        )
        deadline = time.monotonic() + (0 if self._has_given_up else LONGEST_WAIT_S)
        try:
            # Whoever waits holds the queue, so that a run cannot take two turns in a row past it.
            with _acquired(queue, deadline):
                _acquired(turn, deadline)
        except OSError as error:  # Timeout is one
            if not self._has_given_up:
                log.warning("Going on beside another run, which may disturb this one: %s", error)
        self._has_given_up = not turn.is_locked
        try:
            yield turn.is_locked
        finally:
            turn.release()


own_turn = _HostLock().own_turn


def _acquired(lock: BaseFileLock, deadline: float) -> contextlib.AbstractContextManager[object]:
    """Wait for a lock until the deadline, and say so if that takes a while."""
    if deadline - time.monotonic() > QUIET_WAIT_S:
        with contextlib.suppress(Timeout):
            return lock.acquire(QUIET_WAIT_S)
        log.info("Waiting for another run on this host to finish its model")
    return lock.acquire(max(0.0, deadline - time.monotonic()))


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
