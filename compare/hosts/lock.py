"""Guards a measurement against another run on the host, and against Ctrl-Z."""

import contextlib
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from compare import redaction
from compare.hosts.cores import cores_of
from compare.hosts.info import usable_cpus
from compare.records.jobs import Build

log = redaction.logger(__name__)

QUIET_WAIT_S = 5
MAX_WAIT_S = 1800  # the other run may be suspended while it holds the lock


class _HostLock:
    def __init__(self) -> None:
        self._has_given_up = False  # set after a timeout, and cleared when a lock is next acquired

    @contextlib.contextmanager
    def host_lock(self, builds: Collection[Build]) -> Iterator[bool]:
        """Lock the cores and devices that these builds use.

        Yields whether the lock was acquired.
        """
        deadline = time.monotonic() + (0 if self._has_given_up else MAX_WAIT_S)
        with contextlib.ExitStack() as held:
            try:
                for name in _used_by(builds):
                    # A waiting run holds the queue lock, so no other run can take two turns in a
                    # row.
                    with _acquired(f"{name}.queue", deadline):
                        held.enter_context(_acquired(f"{name}.turn", deadline))
                self._has_given_up = False
            except OSError as error:  # includes filelock's Timeout
                if not self._has_given_up:
                    log.warning(
                        "Going on beside another run, which may disturb this one: %s", error
                    )
                self._has_given_up = True
            yield not self._has_given_up


host_lock = _HostLock().host_lock


def _used_by(builds: Collection[Build]) -> list[str]:
    """List the locks for the builds' cores and device, in a fixed order to avoid deadlock."""
    cpus = {cpu for build in builds for cpu in build.cpus or usable_cpus()}
    names = [f"core{core.number}" for core in cores_of(cpus)]
    return names if all(build.is_on_the_cpu for build in builds) else [*names, "device"]


def _acquired(name: str, deadline: float) -> contextlib.AbstractContextManager[object]:
    """Wait for a lock until the deadline, and say so if that takes a while."""
    lock = FileLock(Path(tempfile.gettempdir(), f"compare-perf.{name}"), mode=0o666)
    if deadline - time.monotonic() > QUIET_WAIT_S:
        with contextlib.suppress(Timeout):
            return lock.acquire(QUIET_WAIT_S)
        log.info("Waiting for another run on this host to finish its model")
    return lock.acquire(max(0.0, deadline - time.monotonic()))


class Paused(BaseException):
    """This process was suspended.

    It is a BaseException, so that it is not recorded as a failure.
    """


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
