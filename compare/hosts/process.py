"""One worker process: sends it commands with deadlines, freezes it, and cleans up after it."""

import contextlib
import logging
import os
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, Literal

from compare import redaction
from compare.errors import Error
from compare.hosts.cleanup import mark
from compare.hosts.signals import control, has_ended
from compare.records.jobs import Role
from compare.records.samples import Failure
from compare.worker import messages
from compare.worker.messages import Command, Reply

log = redaction.logger(__name__)

LAUNCH = Path(__file__).parents[1] / "worker" / "launch.py"
TRACEBACK = "Traceback (most recent call last)"
MAX_LOG_MIB = 256  # a process that prints more is ended, before it fills the disk
CHECK_S = 0.1
KILLED = -9
SMALLEST_PIPE_BYTES = 4096  # as on Windows
LAST_OUTPUT_LENGTH = 1500  # characters


# error: the runtime raised one. option: the runtime refused a setting. crash: the process ended.
# limit: out of time, memory or log space. placement: no node ran on the requested device.
FailureKind = Literal["error", "option", "crash", "limit", "placement"]


class SideFailed(Exception):
    def __init__(
        self, side: Role, stage: str, message: str, kind: FailureKind = "error", request: str = ""
    ) -> None:
        message = message.encode(errors="backslashreplace").decode()  # it may hold invalid bytes
        whole, own = (f"on the request {request}: {message}", message) if request else (message, "")
        super().__init__(whole)
        self.side, self.kind = side, kind
        self.failure = Failure(
            side, stage, whole, kind == "limit", request, kind == "crash", own_message=own
        )


class Process:
    """A child that answers commands over two pipes. `reap` waits for it and returns its status."""

    def __init__(
        self, role: Role, pid: int, pipes: tuple[int, int], log: Path, reap: Callable[[], int]
    ) -> None:
        self.role, self.pid, self.log = role, pid, log
        self._commands, self._control = pipes[0], control(pid, pipes[1])
        self._reap = reap
        self._log_start = log.stat().st_size
        self._received = b""
        self._status: int | None = None
        self._next_check = 0.0
        self.stage = "start"

    @classmethod
    def start(
        cls,
        role: Role,
        python: list[str],
        module: str,
        output: Path,
        env: dict[str, str],
        fds: Sequence[int] = (),
    ) -> "Process":
        """Run `main` of a module in worker/, with what it prints going to `output`."""
        (commands_in, commands), (replies, replies_out) = os.pipe(), os.pipe()
        command = [*python, str(LAUNCH), module, str(os.getpid())]
        log.debug("$ %s  # %s", shlex.join(command), role)
        try:
            with output.open("ab") as file:
                child = subprocess.Popen(
                    command,
                    stdin=commands_in,
                    stdout=replies_out,
                    stderr=file,
                    env=env | mark(),
                    start_new_session=True,
                    pass_fds=fds,
                )
        except OSError as error:
            os.close(commands)
            os.close(replies)
            raise Error(f"{role}: cannot start {python[0]}: {error}; check `python`") from None
        finally:
            os.close(commands_in)
            os.close(replies_out)
        return cls(role, child.pid, (commands, replies), output, child.wait)

    def send(self, stage: str, command: Command[Reply]) -> "Pending[Reply]":
        """Send a command without waiting. Any failure from now on is attributed to `stage`."""
        self.stage = stage
        data = messages.encode(command)
        if len(data) <= SMALLEST_PIPE_BYTES:
            _write(self._commands, data)
        else:  # a frozen worker reads nothing, so this write could wait for ever
            writing = os.dup(self._commands), data
            threading.Thread(target=_write_and_close, args=writing, daemon=True).start()
        return Pending(self)

    def receive(self, seconds: float) -> Any:
        """Return the next reply, or None if it is not complete within `seconds`."""
        deadline = time.monotonic() + seconds
        while not self._received.endswith(b"\n"):
            chunk = self._control.read(min(max(0.0, deadline - time.monotonic()), CHECK_S))
            if chunk == b"":
                raise self._died()
            self._received += chunk or b""
            if chunk is None:
                self._check_on_it()
                if time.monotonic() >= deadline:
                    return None
        reply, self._received = messages.decode(self._received), b""
        if isinstance(reply, messages.Failed):
            stage = "inputs" if reply.kind == "BadInputs" else self.stage
            kind: FailureKind = "option" if reply.kind == "BadOption" else "error"
            raise SideFailed(self.role, stage, reply.message, kind)
        return reply

    def timed_out(self, timeout_s: float) -> SideFailed:
        message = f"no reply within {timeout_s:.3g} s; if it is only slow, raise --timeout"
        return SideFailed(self.role, self.stage, message, "limit")

    def freeze(self) -> None:
        if self._status is None:  # after it is reaped, the pid may be reused
            self._control.freeze()

    def thaw(self) -> None:
        if self._status is None:
            self._control.thaw()

    def interrupt(self) -> None:
        if self._status is None:
            self._control.interrupt()

    def kill(self) -> None:
        if self._status is None:
            self._control.kill()

    def finish(self, timeout_s: float) -> None:
        """Let the worker exit normally, so that destructors run and buffers are flushed."""
        self.thaw()
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self._commands, inheritable=False)
        self._control.read(timeout_s)

    def close(self) -> int:
        if self._status is None:
            self.kill()
            self._status = KILLED
            os.close(self._commands)
            self._control.close()
            self._status = self._reap()
            if log.isEnabledFor(logging.DEBUG) and (
                words := last_output(self.log, self._log_start)
            ):
                log.debug("%s: %s", self.role, words)
        return self._status

    def _check_on_it(self) -> None:
        """Check for a dead worker or an oversized log, but rarely, since we share its CPUs."""
        if time.monotonic() < self._next_check:
            return
        self._next_check = time.monotonic() + CHECK_S
        if has_ended(self.pid):  # it is dead, but one of its children holds the pipe open
            if last := self._control.read(CHECK_S):
                self._received += last
                return
            raise self._died()
        if self.log.stat().st_size - self._log_start > MAX_LOG_MIB * 2**20:
            self.close()
            os.truncate(self.log, self._log_start + 2**20)
            message = f"printed over {MAX_LOG_MIB} MiB, and was ended; its first MiB is in the log"
            raise SideFailed(self.role, self.stage, message, "limit")

    def _died(self) -> SideFailed:
        status = self.close()
        how, words = describe_status(status), last_output(self.log, self._log_start)
        message = f"{how}: {words}" if words else how
        return SideFailed(self.role, self.stage, message, failure_kind(status))


class Pending(Generic[Reply]):
    """The reply to a command that has been sent."""

    def __init__(self, process: Process) -> None:
        self.process = process

    def poll(self, seconds: float) -> Reply | None:
        return self.process.receive(seconds)

    def wait(self, timeout_s: float) -> Reply:
        reply = self.poll(timeout_s)
        if reply is None:
            raise self.process.timed_out(timeout_s)
        return reply


def _write(pipe: int, data: bytes) -> None:
    # If the worker has died, `receive` reports that together with its last output.
    with contextlib.suppress(OSError):
        while data:
            data = data[os.write(pipe, data) :]


def _write_and_close(pipe: int, data: bytes) -> None:
    _write(pipe, data)
    os.close(pipe)


def failure_kind(status: int) -> FailureKind:
    """Classify the exit status of a process that ended unexpectedly."""
    return "limit" if status == KILLED else "crash"


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = signal.Signals(-status).name if -status in list(signal.Signals) else f"signal {-status}"
    return f"killed by {name}, as when memory runs out" if status == KILLED else f"killed by {name}"


def last_output(log: Path, start: int = 0) -> str:
    with log.open("rb") as file:
        file.seek(max(start, file.seek(0, os.SEEK_END) - 2**16))
        text = file.read().decode(errors="replace")
    # faulthandler prints the worker's own stack after this line. Leave that in the log.
    lines = text.split("Fatal Python error:")[0].strip().splitlines()
    if any(line.startswith(TRACEBACK) for line in lines):  # also leave out Python's frames
        lines = [line for line in lines if not line.startswith(("  ", TRACEBACK))]
    return redaction.tail("\n".join(lines[-8:]), LAST_OUTPUT_LENGTH)
