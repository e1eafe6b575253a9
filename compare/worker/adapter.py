"""The interface that each runtime implements."""

from __future__ import annotations

import importlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Callable

from . import system
from .messages import Code, Load, ProfileFiles, Setup, Traits
from .registry import KINDS

if TYPE_CHECKING:
    from .decoder import Decoder


class BadOption(Exception):
    """A setting in the config is wrong. This is not a failure of the build."""


class BadInputs(Exception):
    """The runtime rejected the inputs."""


@dataclass
class Request:
    """One inference that is ready to run, with its inputs already bound."""

    infer: Callable[[], object]
    reset: Callable[[], object] | None = None  # resets the state of a stateful model


class Adapter(ABC):
    """Drives one runtime.

    The constructor must not start a thread or open a device, because the process may be forked.
    """

    version: str
    imported_from: str
    compiles_when_first_run = False
    added_libraries: Sequence[str] = ()  # extra libraries that the config loads into the build
    fills_batches = False  # the device waits for a full batch, so all slots must run equally

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def check(self) -> None:
        """Raise BadOption for a wrong setting, and any other error if the device is missing."""

    def open(self) -> None:  # noqa: B027
        """Do the untimed set-up that comes before a load and does not depend on the model."""

    @abstractmethod
    def load(self, load: Load) -> None:
        """Load the model so that it is ready to run. This call is timed."""

    @abstractmethod
    def inputs(self) -> list[dict[str, Any]]:
        """List each input's `name`, numpy `dtype` and `shape`.

        Open dimensions are names or None.
        """

    @abstractmethod
    def effective(self) -> dict[str, str]:
        """Read back the loaded model's settings, such as device and threads, for the reports."""

    def traits(self) -> Traits:
        """Describe how the loaded model runs. The schedule and the output tolerance use this."""
        return Traits()

    def stream_count(self) -> int:
        """Return `streams`, or else as many as fill the CPUs. Latency mode has one."""
        if self.setup.mode == "latency":
            return 1
        return self.setup.streams or max(1, system.cpu_count() // (self.setup.threads or 1))

    def pool_size(self) -> int:
        """Return the size for a thread pool that the streams share, or 0 for the runtime's own."""
        if self.setup.mode == "throughput":  # the pool spins, and must not crowd out the streams
            return self.setup.threads or max(1, system.cpu_count() // self.stream_count())
        return self.setup.threads or len(self.setup.cpus or ())

    def parallel(self) -> int:
        """Return the number of requests that keep the device busy. It is 1 in latency mode."""
        return 1

    def converted(self, feed: dict[str, Any]) -> Any:
        """Put a feed into the form that `request` takes. This happens outside the timed part."""
        return feed

    @abstractmethod
    def request(self, feed: Any, slot: int) -> Request:
        """Bind inputs to the parallel request number `slot`, replacing its earlier inputs."""

    @abstractmethod
    def outputs(self, result: Any) -> dict[str, Any]:
        """Return the outputs by name, given the result of the first slot's `infer`."""

    def run_as_a_user(self, feed: dict[str, Any]) -> dict[str, Any]:
        """Run the feed's own arrays, and return outputs that a user's code would keep."""
        return self.outputs(self.request(self.converted(feed), 0).infer())

    def decoder(self, length: int) -> Decoder:
        """Wrap the loaded model as a decoder for sequences of up to `length` tokens."""
        raise NotImplementedError("this runtime cannot generate")

    def after_turn(self, inferences: int) -> None:  # noqa: B027
        """Called in a profiled process after every turn, with the number of inferences so far."""

    def end_profile(self) -> ProfileFiles:
        """Write the profile."""
        raise NotImplementedError("this runtime has no profiler")

    def memory(self) -> dict[str, float]:
        """Return memory peaks in MiB that only the runtime knows, such as `device_memory`."""
        return {}

    def changes_to(self, given: dict[str, Any], unoptimised: bool) -> dict[str, Any]:
        """Return the arguments to change where a user's function loads a model with `given`."""
        raise NotImplementedError("this runtime's models are not watched")

    def as_code(self) -> Code:
        """Return Python code that uses these settings, for `repro`. No model is loaded yet."""
        raise NotImplementedError("this runtime cannot write a repro script")

    def candidates(self, path: str | None) -> list[dict[str, Any]]:
        """List config changes that may cure a fault, the mildest first.

        If an option's value is a list, the harness reduces it to the fewest items that work.
        """
        return []


class Engine(Adapter):
    """A runtime that only generates text, and cannot run a single request."""

    def inputs(self) -> list[dict[str, Any]]:
        return []

    def request(self, feed: dict[str, Any], slot: int) -> Request:
        raise NotImplementedError("this runtime only generates")

    def outputs(self, result: Any) -> dict[str, Any]:
        raise NotImplementedError("this runtime only generates")


def bfloat16_bits(array: Any) -> Any:
    """Convert floats to bfloat16, which numpy lacks, by keeping the top 16 bits of float32."""
    return (array.astype("float32").view("uint32") >> 16).astype("uint16")


def create(runtime: str, setup: Setup) -> Adapter:
    return importlib.import_module("." + KINDS[runtime].module, __package__).Runtime(setup)
