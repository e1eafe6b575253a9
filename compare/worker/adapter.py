"""What a runtime has to provide, and the list of those that do."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Callable

# A runtime's name in a config, and the module here that holds its `Runtime` class.
MODULES = {
    "onnxruntime": "runtime_onnxruntime",
    "openvino": "runtime_openvino",
}


class BadOption(Exception):
    """The config is at fault, not the build."""


@dataclass
class Setup:
    mode: str
    device: str
    threads: int | None
    streams: int | None
    cpus: list[int] | None
    precision: str | None
    options: dict[str, str]


@dataclass
class Profiling:
    folder: str
    with_graph: bool  # the optimised graph is wanted too, if saving it is an extra cost


@dataclass
class Request:
    """One inference that can be in flight, with its inputs already in place."""

    infer: Callable[[], object]
    reset: Callable[[], object] | None = None  # for a model that keeps state


class Adapter(ABC):
    """Making one must start no thread and open no device, since the process may be forked."""

    version: str
    imported_from: str

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def check(self) -> None:
        """Raise BadOption for a wrong setting, and anything else if the device is not there."""

    def open(self) -> None:  # noqa: B027
        """Untimed work before a load that does not depend on the model."""

    @abstractmethod
    def load(self, path: str, profile: Profiling | None, unoptimised: bool) -> None:
        """Timed: from a path to a model that is ready to run."""

    @abstractmethod
    def inputs(self) -> list[dict[str, Any]]:
        """Each input's `name`, numpy `dtype` and `shape`; an open dimension is a name or None."""

    @abstractmethod
    def effective(self) -> dict[str, str]:
        """Settings as read back from the loaded model: device, precision, threads, streams..."""

    @abstractmethod
    def requests(self, feed: dict[str, Any]) -> list[Request]:
        """One request in latency mode; in throughput mode, enough to keep the device full."""

    @abstractmethod
    def outputs(self, result: Any) -> dict[str, Any]:
        """The outputs by name, given what the first request's `infer` has just returned."""

    def after_turn(self, inferences: int) -> None:  # noqa: B027
        """Called in a profiled process after every turn, with the number of inferences so far."""

    @abstractmethod
    def end_profile(self) -> dict[str, Any]:
        """Write the profile, and return its `format` and the paths of its files."""

    def as_code(self) -> list[str]:
        """For a repro: a function body from `path` and `feed` to a version and an inference."""
        raise NotImplementedError("this runtime cannot write a repro script")


def create(runtime: str, setup: Setup) -> Adapter:
    return importlib.import_module("." + MODULES[runtime], __package__).Runtime(setup)
