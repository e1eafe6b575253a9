"""A scripted stand-in for a build, for logic and for faults that real ones lack on demand.

The variable SCRIPT maps a model's stem (or "*") to what it does. Inference takes no real time:
it advances the worker's clock by the scripted amount.
"""

import json
import os
import signal
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

__version__ = "0.0-fake"
SCRIPT = json.loads(os.environ.get("SCRIPT", "{}"))
GraphOptimizationLevel = SimpleNamespace(ORT_DISABLE_ALL="off")
IMPORTED_BY = os.getpid()
_clock = SimpleNamespace(ns=0)
_random = SimpleNamespace(seed=0)
time.perf_counter_ns = lambda: _clock.ns
time.perf_counter = lambda: _clock.ns / 1e9


def get_available_providers():
    return ["CPUExecutionProvider"]


get_all_providers = get_available_providers


def set_seed(seed):
    _random.seed = seed


def _fault(name):
    if name == "raise":
        raise RuntimeError("the runtime's own words")
    if name == "segfault":
        print("about to go", flush=True)
        os.kill(os.getpid(), signal.SIGSEGV)
    if name == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    if name == "exit":
        os._exit(7)
    if name == "hang":
        time.sleep(600)
    if name == "kill_harness":
        os.kill(int(os.environ["COMPARE_PERF_STARTED_BY"].split("-")[0]), signal.SIGKILL)
    if name == "disk_full":
        with open("/dev/full", "wb", buffering=0) as disk:
            disk.write(b"x")
    if name == "unwind":
        raise SystemExit(9)
    if name == "junk":
        os.write(1, b'{"error": "not a reply"}\n\xff\xfe\n')
    while name == "flood":
        os.write(1, b"x" * 2**20)


def _start_child(kind):
    """A fork, which holds every pipe of the worker's open."""
    if pid := os.fork():
        return pid
    if kind == "daemon":
        os.setsid()
    time.sleep(600)
    os._exit(0)


_fault(SCRIPT.get("import"))


class SessionOptions:
    intra_op_num_threads = 0
    graph_optimization_level = execution_mode = SimpleNamespace(name="ORT_ENABLE_ALL")

    def add_session_config_entry(self, key, value):
        pass


class InferenceSession:
    def __init__(self, path, sess_options, *providers, **keywords):
        self.script = SCRIPT.get(Path(path).stem, SCRIPT.get("*", {}))
        self.options, self.calls = sess_options, 0
        self._note("load")
        Path(path).stat()
        if kind := self.script.get("child"):
            self._note("child", _start_child(kind))
        _fault(self.script.get("load"))
        end = time.thread_time() + self.script.get("load_s", 0)
        while time.thread_time() < end:
            pass
        self.ballast = b"x" * (self.script.get("mib", 0) * 2**20)
        self.factor, self.leaked = 1.0, []
        if os.getpid() != IMPORTED_BY:
            self.factor = self.script.get("forked_factor", 1.0)
        if counter := self.script.get("counter"):  # a file that numbers this build's processes
            with open(counter, "a") as file:
                number = file.tell()
                file.write(".")
            factors = self.script.get("factors", [1.0])
            self.factor = factors[number % len(factors)]
            if number == self.script.get("dies_in_process"):
                _fault("segfault")

    def _note(self, what, pid=None):
        if journal := os.environ.get("JOURNAL"):
            with open(journal, "a") as file:
                print(
                    self.script.get("label", os.environ.get("SIDE")),
                    what,
                    pid or os.getpid(),
                    file=file,
                )

    def run(self, names, feed):
        self.calls += 1
        self._note("run")
        if path := self.script.get("cpus_file"):
            with open(path, "a") as file:
                print(*sorted(os.sched_getaffinity(0)), file=file)
        if self.calls > self.script.get("after_calls", 0):
            _fault(self.script.get("infer"))
        if (path := self.script.get("deletes")) and self.calls == 5:
            subprocess.run(["rm", "-rf", path])
        if kib := self.script.get("leak_kib"):
            self.leaked.append(b"x" * kib * 1024)
        slow = self.calls % self.script.get("slow_every", 10**9) == 0
        threads, ms = self.options.intra_op_num_threads, self.script.get("ms", 25)
        if "by_threads" in self.script:
            ms = self.script["by_threads"][threads - 1]
            slow &= threads < self.script.get("steady_from", 10**9)
        _clock.ns += int(ms * self.factor * (5 if slow else 1) * 1e6)
        if kind := self.script.get("outputs"):
            return self._outputs(kind, names, feed)
        is_plain = self.options.graph_optimization_level == "off"
        return [feed["x"] * self.script.get("plain_scale" if is_plain else "scale", 1.0)]

    def _outputs(self, kind, names, feed):
        import numpy as np

        from .outputs import outputs

        random = np.random.default_rng([self.script.get("salt", 0), _random.seed, self.calls])
        first = outputs(kind, self.script.get("is_wrong"), feed, random)
        return [first, *(feed[name.replace("present", "past_key_values")] for name in names[1:])]

    def end_profiling(self):
        raise RuntimeError("this build cannot profile")

    def get_inputs(self):
        rows = "rows" if self.script.get("is_dynamic") else 1
        return [SimpleNamespace(name="x", type="tensor(float)", shape=[rows, 8])]

    def get_outputs(self):
        return [SimpleNamespace(name="y")]

    def get_providers(self):
        return ["CPUExecutionProvider"]

    def get_session_options(self):
        return self.options

    def disable_fallback(self):
        pass
