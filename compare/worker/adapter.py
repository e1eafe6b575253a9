"""What a runtime has to provide."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Callable

from .messages import Code, Load, ProfileFiles, Setup, Traits
from .registry import KINDS

if TYPE_CHECKING:
    from .decoder import Decoder


class BadOption(Exception):
    """The config is at fault, not the build."""


class BadInputs(Exception):
    """The runtime refuses what it was fed."""


@dataclass
class Request:
    """One inference that can be in flight, with its inputs already in place."""

    infer: Callable[[], object]
    reset: Callable[[], object] | None = None  # for a model that keeps state


class Adapter(ABC):
    """Drives one runtime. Making one must start no thread and open no device: it may be forked."""

    version: str
    imported_from: str
    compiles_when_first_run = False
    added_libraries: Sequence[str] = ()  # that the config has it load; they are part of the build
    fills_batches = False  # a request waits for others, so every slot must run as many

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def check(self) -> None:
        """Raise BadOption for a wrong setting, and anything else if the device is not there."""

    def open(self) -> None:  # noqa: B027
        """Untimed work before a load that does not depend on the model."""

    @abstractmethod
    def load(self, load: Load) -> None:
        """Timed: from a path to a model that is ready to run."""

    @abstractmethod
    def inputs(self) -> list[dict[str, Any]]:
        """Each input's `name`, numpy `dtype` and `shape`; an open dimension is a name or None."""

    @abstractmethod
    def effective(self) -> dict[str, str]:
        """Settings as read back from the loaded model, for reports: device, threads..."""

    def traits(self) -> Traits:
        """How the loaded model runs, for the schedule and for the outputs' tolerance."""
        return Traits()

    def parallel(self) -> int:
        """How many requests keep the device full in throughput mode. One in latency mode."""
        return 1

    @abstractmethod
    def request(self, feed: dict[str, Any], slot: int) -> Request:
        """Put inputs in place for one of the parallel requests, in place of its last ones."""

    @abstractmethod
    def outputs(self, result: Any) -> dict[str, Any]:
        """The outputs by name, given what the first slot's `infer` has just returned."""

    def decoder(self, length: int) -> Decoder:
        """The loaded model as a decoder, for sequences of up to `length` tokens."""
        raise NotImplementedError("this runtime cannot generate")

    def after_turn(self, inferences: int) -> None:  # noqa: B027
        """Called in a profiled process after every turn, with the number of inferences so far."""

    def end_profile(self) -> ProfileFiles:
        """Write the profile."""
        raise NotImplementedError("this runtime has no profiler")

    def memory(self) -> dict[str, float]:
        """Peaks in MiB that only the runtime knows, such as `device_memory`."""
        return {}

    def as_code(self) -> Code:
        """For a repro's script, and for a cure. No model is loaded."""
        raise NotImplementedError("this runtime cannot write a repro script")

    def candidates(self, path: str | None) -> list[dict[str, Any]]:
        """Config keys that may cure a fault, the least drastic first.

        Of an option whose value is a list, the harness keeps the fewest items that will do.
        """
        return []


class Engine(Adapter):
    """A runtime that only generates."""

    def inputs(self) -> list[dict[str, Any]]:
        return []

    def request(self, feed: dict[str, Any], slot: int) -> Request:
        raise NotImplementedError("this runtime only generates")

    def outputs(self, result: Any) -> dict[str, Any]:
        raise NotImplementedError("this runtime only generates")


def bfloat16_bits(array: Any) -> Any:
    """Floats as bfloat16, which numpy lacks: the top 16 bits of each float32."""
    return (array.astype("float32").view("uint32") >> 16).astype("uint16")


def create(runtime: str, setup: Setup) -> Adapter:
    return importlib.import_module("." + KINDS[runtime].module, __package__).Runtime(setup)
