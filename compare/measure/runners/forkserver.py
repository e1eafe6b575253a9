"""Starts a build's workers: afresh, or forked from a parent that has only imported the runtime."""

import os
import socket
from dataclasses import replace
from pathlib import Path

from compare.builds.contents import with_contents
from compare.builds.launch import prepare
from compare.errors import Error
from compare.hosts import info
from compare.hosts.process import KILLED, Pending, Process, SideFailed
from compare.models.graphs import holds
from compare.records.jobs import Build, Role
from compare.records.options import Settings
from compare.records.samples import StartedBuild
from compare.worker import messages
from compare.worker.messages import Command, Reply

MIN_START_S = 60.0  # a short --timeout is meant for loads, not for a cold import


class ForkServer:
    """Starts one build's workers. It can fork them only after `begin` and `probe` have run."""

    def __init__(self, role: Role, build: Build, settings: Settings, scratch: Path) -> None:
        self.role, self.build = role, build
        self.start_s = max(settings.timeout_s, MIN_START_S)
        self.launch = prepare(build, self.start_s)
        self.can_fork = False
        self._mode, self._scratch = settings.mode, scratch
        self._channel, self._parents_end = socket.socketpair()
        self._parent: Process | None = None

    def begin(self, log: Path) -> None:
        """Have a parent import the runtime, and do not wait for it."""
        self._log = log
        fds = [self._parents_end.fileno()] if hasattr(os, "fork") else []
        self._importing = self.spawn(log, *fds)
        self._parent = self._importing.process

    def probe(self) -> StartedBuild:
        """Check that the build works. Raise Error if the config is at fault."""
        started, lacks_bytecode = self._check()
        if lacks_bytecode:
            self.launch = self.launch.with_bytecode_in(self._scratch / f"bytecode.{self.role}")
            started = self._restart()
            # restart again, or forks would inherit the heap used for compiling
            if not started.error:
                started = self._restart()
        if not started.error:
            _require_bin_folder_used(self.role, started)
        return started

    def setup_for(self, build: Build) -> messages.Setup:
        return messages.Setup(
            mode=self._mode,
            device=build.device,
            threads=build.threads,
            streams=build.streams,
            cpus=build.cpus,
            precision=build.precision,
            options=build.options,
            provider_library=build.provider_library,
            custom_ops=build.custom_ops,
            max_cpus=info.cpu_limit(),
        )

    def spawn(self, log: Path, *fds: int) -> Pending[messages.Imported]:
        """Start a new interpreter, which begins to import the runtime."""
        # Forks share their parent's order of sets, so the two sides' parents must share it too.
        env = {"PYTHONHASHSEED": "0"} | self.launch.env
        process = Process.start(self.role, [self.launch.python], "serve", log, env, fds)
        setup = self.setup_for(self.build)
        return process.send("start", messages.Import(self.build.runtime, setup))

    def fork(self, log: Path) -> Process | None:
        """Fork a worker that is ready at once. None where forking is not possible."""
        if not self.can_fork:
            return None
        (commands_in, commands), (replies, replies_out) = os.pipe(), os.pipe()
        with log.open("ab") as output:
            socket.send_fds(self._channel, [b"."], [commands_in, replies_out, output.fileno()])
        os.close(commands_in)
        os.close(replies_out)
        forked = self._ask_parent(messages.Fork(self._parents_end.fileno()))
        if forked is None:
            os.close(commands)
            os.close(replies)
            return None

        def reap() -> int:
            reaped = self._ask_parent(messages.Reap(forked.pid))
            return reaped.status if reaped else KILLED

        return Process(self.role, forked.pid, (commands, replies), log, reap)

    def close(self) -> None:
        self._end_parent()
        self._channel.close()
        self._parents_end.close()

    def _restart(self) -> StartedBuild:
        self._end_parent()
        self.begin(self._log)
        return self._check()[0]

    def _check(self) -> tuple[StartedBuild, bool]:
        """Describe the build that the parent imported, and say whether it lacked .pyc files."""
        started = StartedBuild(self.build)
        try:
            imported = self._importing.wait(self.start_s)
            self.can_fork = imported.can_fork
            started = StartedBuild(
                self.build,
                imported.version,
                imported.python,
                imported.imported_from,
                numpy=imported.numpy,
            )
            worker = self.fork(self._log) or self._importing.process
            try:
                checked = worker.send("start", messages.Check()).wait(self.start_s)
            finally:
                worker.close()
        except SideFailed as failed:
            if failed.kind == "option":
                raise Error(f"{self.role} ({self.build.name}): {failed}") from None
            return replace(started, error=_with_cause(str(failed), self._log)), False
        started = replace(started, libraries=checked.libraries)
        started = with_contents(started, self.launch, checked.loaded, checked.search_path)
        return started, checked.lacks_bytecode

    def _ask_parent(self, command: Command[Reply]) -> Reply | None:
        """Return the parent's reply, or None if it has died. Later workers then start fresh."""
        if self._parent is None:
            return None
        try:
            return self._parent.send("start", command).wait(self.start_s)
        except SideFailed:
            self._end_parent()
            return None
        except KeyboardInterrupt:  # its late reply would be taken for the next command's
            self._end_parent()
            raise

    def _end_parent(self) -> None:
        parent, self._parent, self.can_fork = self._parent, None, False
        if parent:
            parent.close()


def _with_cause(message: str, log: Path) -> str:
    """Add the cause of an old runtime's empty ImportError, which only its log shows."""
    if holds(str(log), b"compiled using NumPy 1.x"):
        return f"{message}: it was built for numpy 1, and finds numpy 2; install 'numpy<2' there"
    return message


def _require_bin_folder_used(role: Role, started: StartedBuild) -> None:
    folder, module = started.config.bin_folder, started.imported_from or ""
    if not (folder and module):  # a function's imports are checked once it has run
        return
    if Path(module).is_relative_to(folder):
        return
    if not any(Path(path).is_relative_to(Path(folder).resolve()) for path in started.libraries):
        raise Error(
            f"{role}: nothing was loaded from bin_folder {folder}, and the runtime came from "
            f"{module}. An installed wheel keeps its own libraries, so build the Python bindings "
            "too, or name the folder that holds them"
        )
