"""The protocol: a JSON request a line on stdin, and one JSON reply a line for each.

A request is `{"op": NAME, ...}`, and runs the method of `Worker` with that name. A reply is the
method's result, or `{"error": MESSAGE, "kind": EXCEPTION}`.
"""

from __future__ import annotations

import faulthandler
import importlib
import json
import os
import platform
import socket
import sys
import time
import traceback
from typing import Any

from . import adapter, system
from .timing import Timer

Reply = dict[str, Any]


class Worker:
    def start(self, runtime: str, setup: dict[str, Any]) -> Reply:
        system.keep_to(setup["cpus"])
        _import_numpy_without_threads()
        self.runtime_name = runtime
        self.runtime = adapter.create(runtime, adapter.Setup(**setup))
        return {
            "version": self.runtime.version,
            "imported_from": self.runtime.imported_from,
            "python": platform.python_version(),
            "can_fork": system.thread_count() == 1,
        }

    def check(self) -> Reply:
        self.runtime.check()
        return {"libraries": system.mapped_libraries(self.runtime_name)}

    def fork(self, socket_fd: int) -> Reply:
        """Become two. The child serves the three descriptors that arrive on the socket."""
        with socket.socket(fileno=os.dup(socket_fd)) as channel:
            _, descriptors, _, _ = socket.recv_fds(channel, 1, 3)
        parent_pid = os.getpid()
        pid = os.fork()
        if pid == 0:
            os.setsid()
            system.die_with(parent_pid)
            os.close(socket_fd)
            for standard, descriptor in enumerate(descriptors):
                os.dup2(descriptor, standard)
        for descriptor in descriptors:
            os.close(descriptor)
        if pid == 0:
            serve(self)
            os._exit(0)
        return {"pid": pid}

    def reap(self, pid: int) -> Reply:
        return {"status": os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])}

    def open(self, setup: dict[str, Any]) -> Reply:
        if adapter.Setup(**setup) != self.runtime.setup:  # this model has settings of its own
            self.runtime = adapter.create(self.runtime_name, adapter.Setup(**setup))
        self.runtime.open()
        return {}

    def load(self, profile: Reply | None = None, **arguments: Any) -> Reply:
        self.profiling = adapter.Profiling(**profile) if profile else None
        # The harness shares this clock, and takes out the time that the process was frozen.
        start = system.shared_clock()
        self.runtime.load(adapter.Load(profile=self.profiling, **arguments))
        return {"start": start, "end": system.shared_clock()}

    def describe(self) -> Reply:
        return {"inputs": self.runtime.inputs(), "effective": self.runtime.effective()}

    def first(self, inputs: dict[str, str], outputs_dir: str | None = None) -> Reply:
        import numpy as np

        from . import outputs

        requests = self.runtime.requests({name: np.load(path) for name, path in inputs.items()})
        self.timer = Timer(requests)
        self.inferences = 1
        start = time.perf_counter()
        result = requests[0].infer()
        reply: Reply = {"ms": (time.perf_counter() - start) * 1000, "requests": len(requests)}
        reply["compiled"] = self.runtime.compiles_when_first_run
        if outputs_dir:
            reply["outputs"] = outputs.save(self.runtime.outputs(result), outputs_dir)
        return reply

    def turn(self, count: int) -> Reply:
        reply = self.timer.turn(count)
        self.inferences += count
        if self.profiling:
            self.runtime.after_turn(self.inferences)
        return reply

    def memory(self) -> Reply:
        return {"rss": system.peak_rss_mib(), **self.runtime.memory()}

    def end_profile(self) -> Reply:
        return self.runtime.end_profile()

    def as_code(self) -> Reply:
        return {"lines": self.runtime.as_code()}


def _import_numpy_without_threads() -> None:
    """numpy's BLAS pool is of no use here: it would spin, and it would rule out forking."""
    unset = "OPENBLAS_NUM_THREADS" not in os.environ
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    importlib.import_module("numpy")
    if unset:
        del os.environ["OPENBLAS_NUM_THREADS"]


def serve(worker: Worker) -> None:
    """Answer requests until they end."""
    # Native libraries print to stdout, so the protocol moves off the standard descriptors.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup(1)  # never closed, so that the replies end only when the process has
    os.dup2(2, 1)
    for line in requests:
        request = json.loads(line)
        try:
            reply = getattr(worker, request.pop("op"))(**request)
        except Exception as error:
            traceback.print_exc()
            message = str(error).strip() or type(error).__name__
            reply = {"error": message, "kind": type(error).__name__}
        sys.stdout.flush()
        replies.write(json.dumps(reply).encode() + b"\n")
        replies.flush()


def main(parent_pid: int) -> None:
    system.die_with(parent_pid)
    faulthandler.enable()
    serve(Worker())
