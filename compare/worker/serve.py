"""The worker's side of the protocol in messages.py: a method for each command."""

from __future__ import annotations

import faulthandler
import importlib
import os
import platform
import socket
import sys
import traceback
from typing import Any, Callable

from . import adapter, contention, memory, messages, system, workload
from .registry import KINDS, WORKLOADS


class Server:
    def __init__(self) -> None:
        self.peak = memory.Peak() if system.LINUX else None
        self.handlers: dict[type, Callable[[Any], object]] = {
            messages.Import: self.import_runtime,
            messages.Check: self.check,
            messages.Fork: self.fork,
            messages.Reap: self.reap,
            messages.Open: self.open,
            messages.Load: self.load,
            messages.Describe: self.describe,
            messages.DescribeFunction: lambda c: self.function.used(c.packages),
            messages.Begin: self.begin,
            messages.Call: self.call,
            messages.TakeTurn: self.take_turn,
            messages.CheckBuffers: self.check_buffers,
            messages.ReadMemoryInUse: lambda _: messages.Memory(memory.in_use()),
            messages.ReadPeakMemory: self.read_peak_memory,
            messages.EndProfile: lambda _: self.runtime.end_profile(),
            messages.WriteCode: lambda _: self.runtime.as_code(),
            messages.ListCandidates: lambda c: messages.Candidates(self.runtime.candidates(c.path)),
            messages.Score: lambda c: _module("scoring").score(c),
        }

    def import_runtime(self, command: messages.Import) -> messages.Imported:
        system.keep_to(command.setup.cpus)
        system.max_cpus = command.setup.max_cpus
        _import_numpy_without_threads()
        self.runtime_name = command.runtime
        self.runtime = adapter.create(command.runtime, command.setup)
        at = system.shared_clock()
        self._end_phase()
        return messages.Imported(
            version=self.runtime.version,
            imported_from=self.runtime.imported_from,
            python=platform.python_version(),
            can_fork=system.thread_count() == 1,
            at=at,
            numpy=sys.modules["numpy"].__version__,
        )

    def check(self, _: messages.Check) -> messages.Checked:
        self.runtime.check()
        # Import these now, so that no measured process has to compile them.
        for module in ("buffers", *(f"workload_{name}" for name in WORKLOADS)):
            _module(module)
        word = KINDS[self.runtime_name].engine_of or self.runtime_name
        own = (path for path in system.mapped_libraries() if word in os.path.basename(path))
        return messages.Checked(
            libraries=sorted(
                {*own, *self.runtime.added_libraries} if self.runtime.imported_from else ()
            ),
            lacks_bytecode=any(map(_lacks_bytecode, list(sys.modules.values()))),
            loaded=_loaded_files(),
            search_path=sys.path,
        )

    def fork(self, command: messages.Fork) -> messages.Forked:
        with socket.socket(fileno=os.dup(command.socket_fd)) as channel:
            _, descriptors, _, _ = socket.recv_fds(channel, 1, 3)
        parent_pid = os.getpid()
        pid = os.fork()
        if pid == 0:
            try:
                self._serve_as_a_fork(parent_pid, command.socket_fd, descriptors)
            except BaseException:
                traceback.print_exc()
            finally:  # the child must never return to the parent's loop
                os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)
        return messages.Forked(pid)

    def _serve_as_a_fork(self, parent_pid: int, socket_fd: int, descriptors: list[int]) -> None:
        os.setsid()
        system.die_with(parent_pid)
        os.close(socket_fd)
        for standard, descriptor in enumerate(descriptors):
            os.dup2(descriptor, standard)
            os.close(descriptor)
        if self.peak:  # keep the parent's peak, but the kernel's count restarts in a child
            self.peak.resident_mib = 0.0
        serve(self)

    def reap(self, command: messages.Reap) -> messages.Reaped:
        return messages.Reaped(os.waitstatus_to_exitcode(os.waitpid(command.pid, 0)[1]))

    def open(self, command: messages.Open) -> messages.Done:
        if command.setup != self.runtime.setup:  # this model has settings of its own
            self.runtime = adapter.create(self.runtime_name, command.setup)
        self.runtime.open()
        if command.function:
            self.runtime = self.function = _module("runtime_python").Runtime(command.setup)
            self.function.watch(command.function)
        return messages.Done()

    def load(self, command: messages.Load) -> messages.Span:
        self.is_profiled = bool(command.profile)
        if self.peak:
            memory.shuffle_heap(command.seed)
        # The harness shares this clock, and takes out the time that the process was frozen.
        start = system.shared_clock()
        self.runtime.load(command)
        span = messages.Span(start, system.shared_clock())
        if self.peak:
            self.peak.sample()
            memory.release_free_heap()
        return span

    def describe(self, _: messages.Describe) -> messages.Description:
        runtime = self.runtime
        return messages.Description(
            runtime.inputs(), runtime.effective(), runtime.traits(), runtime.compiles_when_first_run
        )

    def begin(self, command: messages.Begin) -> messages.Begun:
        self.workload = workload.create(self.runtime, command)
        self.inferences = 0
        return messages.Begun(self.workload.parallel)

    def call(self, command: messages.Call) -> messages.Called:
        self.workload.supplied = {command.step: command.inputs} if command.inputs else {}
        ms, values = self.workload.call(command.step)
        self.inferences += 1
        self._end_phase()
        return messages.Called(
            ms, _module("output_files").save(values, command.folder) if command.folder else {}
        )

    def take_turn(self, command: messages.TakeTurn) -> messages.TurnTaken:
        first, count = command.first, command.count
        steps = [0] * count if first is None else range(first, first + count)
        self.workload.supplied = dict(zip(steps, command.inputs or []))
        self.workload.rate = command.rate
        waits = contention.Waits()
        taken = self.workload.take_turn(steps)
        taken.series["lost_ms"] = [waits.lost_ms(taken.series)]
        self.inferences += count
        if self.is_profiled:
            self.runtime.after_turn(self.inferences)
        return taken

    def check_buffers(self, command: messages.CheckBuffers) -> messages.BuffersChecked:
        self.workload.supplied = dict(enumerate(command.inputs or []))
        return _module("buffers").check(self.runtime, map(self.workload.feed, range(command.count)))

    def read_peak_memory(self, _: messages.ReadPeakMemory) -> messages.Memory:
        self._end_phase()
        rss = self.peak.mib if self.peak else system.own_usage()["rss"]
        return messages.Memory({"rss": rss, **self.runtime.memory()})

    def _end_phase(self) -> None:
        if self.peak:
            self.peak.sample()


def _module(name: str) -> Any:
    """Import one of our modules that needs numpy, which has to wait for `import_runtime`."""
    return importlib.import_module(f".{name}", __package__)


def _import_numpy_without_threads() -> None:
    """Import numpy without its BLAS threads, which would spin and would make forking unsafe."""
    unset = "OPENBLAS_NUM_THREADS" not in os.environ
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    importlib.import_module("numpy")
    if unset:
        del os.environ["OPENBLAS_NUM_THREADS"]


def _loaded_files() -> list[str]:
    """List the files of this process's modules and libraries, except Python's and our own."""
    modules = [
        getattr(module, "__dict__", {}).get("__file__")  # getattr would load a lazy module
        for name, module in list(sys.modules.items())
        if not name.startswith("__editable__")  # such a module only holds a path
    ]
    standard, ours = (os.path.dirname(path) + os.sep for path in (os.__file__, __file__))
    return [
        path
        for path in (*modules, *system.mapped_libraries())
        if isinstance(path, str) and os.path.isabs(path) and "libpython" not in path
        if not path.startswith(ours) and (not path.startswith(standard) or "-packages" in path)
    ]


def _lacks_bytecode(module: object) -> bool:
    """Whether an imported module's .pyc file is still missing, or older than its source."""
    spec: Any = getattr(module, "__dict__", {}).get("__spec__")  # getattr would load a lazy module
    source = getattr(spec, "origin", None) or ""
    if not (source.endswith(".py") and spec.cached and os.path.isfile(source)):
        return False
    if spec.name.startswith(f"{__package__}."):  # the worker's modules are the same on both sides
        return False
    try:
        with open(spec.cached, "rb") as file:
            header = file.read(12)
    except OSError:
        return True
    goes_by_time = header[4:8] == bytes(4)
    return goes_by_time and int.from_bytes(header[8:], "little") != int(os.path.getmtime(source))


def serve(server: Server) -> None:
    """Answer commands until they end."""
    # Native libraries print to stdout, so the protocol moves off the standard descriptors.
    commands, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup(1)  # kept open, so that the harness sees EOF only when the process has ended
    os.dup2(2, 1)
    for line in commands:
        command = messages.decode(line)
        try:
            reply = server.handlers[type(command)](command)
        except Exception as error:
            traceback.print_exc()
            kind = type(error).__name__
            reply = messages.Failed(str(error).strip() or kind, kind)
        sys.stdout.flush()
        replies.write(messages.encode(reply))
        replies.flush()


def main(parent_pid: int) -> None:
    system.die_with(parent_pid)
    faulthandler.enable()
    serve(Server())
