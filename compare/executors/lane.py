"""Both ends of a lane: a Session in its own process, pinned to some of the host's cores.

A lane cannot be a thread, because turns are timed to the millisecond and threads share the GIL.
"""

import contextlib
import logging
import logging.handlers
import os
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from compare.errors import Error, Stopped
from compare.executors.executor import HostSetup
from compare.hosts.cores import Core
from compare.measure.passes.context import OnProgress
from compare.measure.session import Session
from compare.records.jobs import Job, Role
from compare.records.samples import Record, StartedBuild

# The lane pins itself before any import can start a thread.
_PROGRAM = """
import os, sys
os.sched_setaffinity(0, map(int, sys.argv[3:]))
sys.path.append(sys.argv[1])
from compare.executors.lane import serve
serve(int(sys.argv[2]))
"""
CLOSE_S = 10


class LaneDied(Exception):
    pass


@dataclass(frozen=True)
class Started:
    builds: dict[Role, StartedBuild]
    files: dict[str, bytes]


class Lane:
    """The harness's end of a lane. It starts the builds at once, on one CPU of each core."""

    def __init__(self, cores: Sequence[Core], setup: HostSetup) -> None:
        own = [core.cpus[0] for core in cores]
        pinned = {role: replace(build, cpus=own) for role, build in setup.builds.items()}
        self._setup = replace(setup, builds=pinned)
        self._cpus = [cpu for core in cores for cpu in core.cpus]
        self._spawn()

    def restart(self) -> None:
        self.close()
        self._spawn()

    def wait_until_started(self) -> Started:
        try:
            return self._reply(lambda _: None)
        except LaneDied:
            raise Stopped("a job's process died as it started; try fewer --jobs") from None

    def measure(
        self, job: Job, folder: Path, on_progress: OnProgress, stored: Record | None
    ) -> Record:
        self._send((replace(job, builds=job.builds | self._setup.builds), folder, stored))
        return self._reply(on_progress)

    def interrupt(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def close(self) -> None:
        self.interrupt()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(CLOSE_S)
        self._process.kill()  # its own watchdog then ends its workers
        self._process.wait()

    def _spawn(self) -> None:
        self._connection, theirs = Pipe()
        arguments = map(str, [Path(__file__).parents[2], theirs.fileno(), *self._cpus])
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, *arguments],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # only the harness should get Ctrl-C and Ctrl-Z
            )
        self._send((self._setup, logging.getLogger("compare").getEffectiveLevel()))

    def _send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # a dead lane is detected when its reply is read
            self._connection.send(message)

    def _reply(self, on_progress: OnProgress) -> Any:
        while True:
            try:
                message = self._connection.recv()
            except (EOFError, OSError):
                raise LaneDied from None
            if isinstance(message, str):
                on_progress(message)
            elif isinstance(message, logging.LogRecord):
                logging.getLogger(message.name).handle(message)
            elif isinstance(message, Exception):
                raise message
            else:
                return message


def serve(descriptor: int) -> None:
    connection = Connection(descriptor)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt, EOFError, ConnectionError):
        threading.Thread(target=_interrupt_once_stdin_ends, daemon=True).start()
        try:
            _measure_on_request(connection)
        except (Error, OSError) as error:
            connection.send(error)
        except Exception:
            connection.send(RuntimeError(traceback.format_exc()))
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _measure_on_request(connection: Connection) -> None:
    setup, log_level = connection.recv()
    logger = logging.getLogger("compare")
    logger.addHandler(logging.handlers.QueueHandler(SimpleNamespace(put_nowait=connection.send)))
    logger.setLevel(log_level)
    with Session(setup.builds, setup.settings, setup.unchecked_options) as session:
        connection.send(Started(session.started, session.files))
        while True:
            job, folder, stored = connection.recv()
            connection.send(session.measure(job, folder, connection.send, stored))


def _interrupt_once_stdin_ends() -> None:
    """Interrupt the lane when stdin ends, which means that the harness closed it or died."""
    os.read(0, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
