"""One worker process: requests with deadlines, freezing, and an end that leaves nothing behind."""

import contextlib
import json
import logging
import os
import select
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from compare.errors import Error
from compare.records.jobs import Role
from compare.records.samples import Failure

log = logging.getLogger(__name__)

Reply = dict[str, Any]
LAUNCH = Path(__file__).parents[1] / "worker" / "launch.py"
TRACEBACK = "Traceback (most recent call last)"
LAST_WORDS = 1500  # characters


class SideFailed(Exception):
    def __init__(self, side: Role, stage: str, message: str, bad_option: bool = False) -> None:
        super().__init__(message)
        self.side = side
        self.failure = Failure(side, stage, message)
        self.bad_option = bad_option


class Process:
    """A worker that leads its own process group. `reap` waits for it and gives its status."""

    def __init__(
        self, role: Role, pid: int, pipes: tuple[int, int], log: Path, reap: Callable[[], int]
    ) -> None:
        self.role, self.pid, self.log = role, pid, log
        self._requests, self._replies = pipes
        self._reap = reap
        self._log_start = log.stat().st_size
        self._received = b""
        self._status: int | None = None
        self._poller = select.poll()
        self._poller.register(self._replies, select.POLLIN)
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
        (requests_in, requests), (replies, replies_out) = os.pipe(), os.pipe()
        command = [*python, str(LAUNCH), module, str(os.getpid())]
        log.debug("$ %s  # %s", shlex.join(command), role)
        try:
            with output.open("ab") as file:
                child = subprocess.Popen(
                    command,
                    stdin=requests_in,
                    stdout=replies_out,
                    stderr=file,
                    env=env,
                    start_new_session=True,
                    pass_fds=fds,
                )
        except OSError as error:
            os.close(requests)
            os.close(replies)
            raise Error(f"{role}: cannot start {python[0]}: {error}; check `python`") from None
        finally:
            os.close(requests_in)
            os.close(replies_out)
        return cls(role, child.pid, (requests, replies), output, child.wait)

    def send(self, stage: str, op: str, **arguments: Any) -> None:
        self.stage = stage
        data = json.dumps({"op": op, **arguments}).encode() + b"\n"
        # A worker that has died is noticed, with its last words, when its reply is read.
        with contextlib.suppress(BrokenPipeError):
            while data:
                data = data[os.write(self._requests, data) :]

    def poll(self, seconds: float) -> Reply | None:
        """The reply, if it is whole within `seconds`. Half a line is kept for the next call."""
        deadline = time.monotonic() + seconds
        while not self._received.endswith(b"\n"):
            wait_s = min(max(0.0, deadline - time.monotonic()), 1.0)
            if not self._poller.poll(wait_s * 1000):
                if time.monotonic() >= deadline:
                    return None
                continue
            chunk = os.read(self._replies, 2**16)
            if not chunk:
                raise self._died()
            self._received += chunk
        reply, self._received = json.loads(self._received), b""
        if "error" in reply:
            stage = "inputs" if reply["kind"] == "BadInputs" else self.stage
            raise SideFailed(self.role, stage, reply["error"], reply["kind"] == "BadOption")
        return reply

    def reply(self, timeout_s: float) -> Reply:
        reply = self.poll(timeout_s)
        if reply is None:
            raise self.timed_out(timeout_s)
        return reply

    def timed_out(self, timeout_s: float) -> SideFailed:
        message = f"no reply within {timeout_s:.3g} s; if it is only slow, raise --timeout"
        return SideFailed(self.role, self.stage, message)

    def freeze(self) -> None:
        self.signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self.signal(signal.SIGCONT)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)

    def finish(self, timeout_s: float) -> None:
        """Let it exit by itself, with its destructors run and its buffers written."""
        self.thaw()
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), self._requests, inheritable=False)
        self._poller.poll(timeout_s * 1000)

    def close(self) -> int:
        if self._status is None:
            self.kill()
            self._status = -signal.SIGKILL
            os.close(self._requests)
            os.close(self._replies)
            self._status = self._reap()
            if log.isEnabledFor(logging.DEBUG) and (words := last_words(self.log, self._log_start)):
                log.debug("%s: %s", self.role, words)
        return self._status

    def signal(self, number: int) -> None:
        if self._status is not None:  # the id may be someone else's by now
            return
        try:
            os.killpg(self.pid, number)
        except (ProcessLookupError, PermissionError):
            with contextlib.suppress(ProcessLookupError):  # a fork that has no group yet
                os.kill(self.pid, number)

    def _died(self) -> SideFailed:
        how = describe_status(self.close())
        words = last_words(self.log, self._log_start)
        return SideFailed(self.role, self.stage, f"{how}: {words}" if words else how)


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    name = signal.Signals(-status).name if -status in list(signal.Signals) else f"signal {-status}"
    return f"killed by {name}" + (", as when memory runs out" if name == "SIGKILL" else "")


def last_words(log: Path, start: int = 0) -> str:
    with log.open("rb") as file:
        file.seek(max(start, file.seek(0, os.SEEK_END) - 2**16))
        text = file.read().decode(errors="replace")
    # What follows this line is our own stack, from faulthandler; it stays in the log.
    lines = text.split("Fatal Python error:")[0].strip().splitlines()
    if any(line.startswith(TRACEBACK) for line in lines):  # so do the frames of any other
        lines = [line for line in lines if not line.startswith(("  ", TRACEBACK))]
    return "\n".join(lines[-8:])[-LAST_WORDS:]
