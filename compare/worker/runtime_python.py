"""A user's Python function as the model. It also runs on top of any other runtime."""

from __future__ import annotations

import functools
import importlib
import inspect
import os
import platform
import random
import sys
from dataclasses import replace
from typing import Any

from . import adapter, returned, user_code
from .adapter import Adapter, BadOption, Request
from .finishing import Finisher
from .function_usage import Usage
from .messages import FunctionSetup, FunctionUsed, Load, Setup
from .watch.imports import when_imported
from .watch.recorder import Recorder
from .watch.timer import Timer
from .watch.watcher import RUNTIMES, Watcher

# The usual ways to size the pools of packages that are not watched.
THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")


class Runtime(Adapter):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.version, self.imported_from = platform.python_version(), ""

    def check(self) -> None:
        """Do nothing: which packages matter is known only once a function has been imported."""

    def watch(self, function: FunctionSetup) -> None:
        """Prepare for a function. Unless `function` asks for it, no call of a model is hooked."""
        self._function, self._unoptimised = function, False
        self.watcher = Timer() if function.times_parts else Watcher()
        if function.records_in:
            self.watcher = Recorder(function.records_in, is_hurried=False)
        self.watcher.changes = self._changes
        when_imported(RUNTIMES, self.watcher.hook)
        if self.setup.threads:
            os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(self.setup.threads)))
        self._numpy_random = importlib.import_module("numpy.random")
        self._finisher, self.usage = Finisher(self.parallel() > 1), Usage()

    def load(self, load: Load) -> None:
        assert load.function
        self._name, self._unoptimised = load.function, load.unoptimised
        # Both sides get the same random numbers, so that their outputs can be compared.
        random.seed(load.seed)
        self._numpy_random.seed(load.seed)
        when_imported(["onnxruntime", "torch"], functools.partial(_seed, load.seed))
        with self.usage.noting_imports():
            self._callable = user_code.load_function(load.path, load.function)

    def inputs(self) -> list[dict[str, Any]]:
        return []

    def effective(self) -> dict[str, str]:
        return {}  # see `used`, since a model may be loaded only by the first call

    def used(self, packages: list[str]) -> FunctionUsed:
        return self.usage.summary(list(self.watcher.models.values()), packages)

    def parallel(self) -> int:
        return self.stream_count()

    def request(self, feed: dict[str, Any], slot: int) -> Request:
        function, arguments, finished = self._callable, list(feed.values()), self._finisher.finished

        def infer() -> Any:
            try:
                return finished(function(*arguments))
            except (Exception, SystemExit) as error:
                self._require_fit(arguments)
                raise user_code.located(error) from error

        return Request(infer)

    def outputs(self, result: Any) -> dict[str, Any]:
        return {"result": returned.Result(result)}  # two functions may be compared

    def _require_fit(self, arguments: list[Any]) -> None:
        try:
            signature = inspect.signature(self._callable)
        except (TypeError, ValueError):  # a built-in function may have none
            return
        try:
            signature.bind(*arguments)
        except TypeError:
            given, step = "one request", "have it take one argument, or remove `inputs`"
            if not arguments:
                given, step = "no request", "give its requests with --inputs"
            raise BadOption(f"{self._name}{signature} is called with {given}; {step}") from None

    def _changes(self, runtime: str, given: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments that give one of the function's models this side's settings."""
        setup = replace(self.setup, custom_ops=None)  # the function registers its own
        if runtime != self._function.runtime:
            setup = replace(setup, device="CPU", precision=None, options={}, provider_library=None)
        return adapter.create(runtime, setup).changes_to(given, self._unoptimised)


def _seed(seed: int, package: str) -> None:
    module = sys.modules[package]
    if set_seed := getattr(module, "manual_seed" if package == "torch" else "set_seed", None):
        set_seed(seed)
