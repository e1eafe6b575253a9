"""Starts a build's workers: afresh, or forked from a parent that has only imported the runtime."""

import os
import socket
from pathlib import Path
from typing import Any

from compare.builds.launch import prepare
from compare.errors import Error
from compare.hosts.process import KILLED, Process, SideFailed
from compare.records.jobs import Build, Model, Role, Settings
from compare.records.samples import StartedBuild

LEAST_START_S = 60.0  # a short --timeout is meant for loads, not for a cold import
SETUP_KEYS = ("device", "threads", "streams", "cpus", "precision", "options")


class Launcher:
    """Begins to import the runtime when made; `probe` waits for that."""

    def __init__(
        self, role: Role, build: Build, settings: Settings, log_path: Path, keeps_a_parent: bool
    ) -> None:
        self.role, self.build, self._log = role, build, log_path
        self.start_s = max(settings.timeout_s, LEAST_START_S)
        self.launch = prepare(build, self.start_s)
        self._mode = settings.mode
        self.can_fork = False
        self._channel, self._parents_end = socket.socketpair()
        self._parent = (
            self.spawn(log_path, *[self._parents_end.fileno()] * hasattr(os, "fork"))
            if keeps_a_parent
            else None
        )

    def probe(self) -> StartedBuild:
        """Check that the build works. Raises Error where the fault is the config's."""
        assert self._parent
        hello: dict[str, Any] = {}
        try:
            hello = self._parent.reply(self.start_s)
            self.can_fork = hello.pop("can_fork")
            worker = self.fork(self._log) or self._parent
            try:
                worker.send("start", "check")
                hello |= worker.reply(self.start_s)
            finally:
                worker.close()
        except SideFailed as failed:
            if failed.bad_option:
                raise Error(f"{self.role} ({self.build.name}): {failed}") from None
            return StartedBuild(self.build, error=str(failed), **hello)
        started = StartedBuild(self.build, **hello)
        _require_bin_folder_used(self.role, started)
        return started

    def setup_for(self, model: Model | None) -> dict[str, Any]:
        build = self.build.for_model(model) if model else self.build
        return {"mode": self._mode} | {key: getattr(build, key) for key in SETUP_KEYS}

    def spawn(self, log_path: Path, *fds: int) -> Process:
        """A new interpreter. Its first reply says that the runtime is imported."""
        python, env = [self.launch.python], self.launch.env
        process = Process.start(self.role, python, "serve", log_path, env, fds)
        process.send("start", "start", runtime=self.build.runtime, setup=self.setup_for(None))
        return process

    def fork(self, log_path: Path) -> Process | None:
        """A worker that is ready at once, or None where forking is not possible."""
        if not self.can_fork:
            return None
        (requests_in, requests), (replies, replies_out) = os.pipe(), os.pipe()
        with log_path.open("ab") as output:
            socket.send_fds(self._channel, [b"."], [requests_in, replies_out, output.fileno()])
        os.close(requests_in)
        os.close(replies_out)
        reply = self._ask_parent("fork", socket_fd=self._parents_end.fileno())
        if reply is None:
            os.close(requests)
            os.close(replies)
            return None

        def reap() -> int:
            return (self._ask_parent("reap", pid=reply["pid"]) or {}).get("status", KILLED)

        return Process(self.role, reply["pid"], (requests, replies), log_path, reap)

    def close(self) -> None:
        self._end_parent()
        self._channel.close()
        self._parents_end.close()

    def _ask_parent(self, op: str, **arguments: Any) -> dict[str, Any] | None:
        """None if the parent is gone. The run goes on without it, in fresh processes."""
        if self._parent is None:
            return None
        try:
            self._parent.send("start", op, **arguments)
            return self._parent.reply(self.start_s)
        except SideFailed:
            self._end_parent()
            return None
        except KeyboardInterrupt:  # its reply is still on the way, and would answer the next call
            self._end_parent()
            raise

    def _end_parent(self) -> None:
        parent, self._parent, self.can_fork = self._parent, None, False
        if parent:
            parent.close()


def _require_bin_folder_used(role: Role, started: StartedBuild) -> None:
    folder, module = started.config.bin_folder, started.imported_from or ""
    if not folder or Path(module).is_relative_to(folder):
        return
    if not any(Path(path).is_relative_to(Path(folder).resolve()) for path in started.libraries):
        raise Error(
            f"{role}: nothing was loaded from bin_folder {folder}, and the runtime came from "
            f"{module}. An installed wheel keeps its own libraries, so build the Python bindings "
            "too, or name the folder that holds them"
        )
