"""IREE. The harness has compiled the model, and knows its entry point and its inputs."""

from __future__ import annotations

import functools
import importlib.metadata
from typing import Any

import iree.runtime as ireert
from iree.runtime import flags

from . import system
from .adapter import Adapter, BadInputs, BadOption, Request
from .messages import Load, Setup, Traits
from .registry import iree_device


class Runtime(Adapter):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.imported_from = ireert.__file__
        try:
            self.version = importlib.metadata.version("iree-base-runtime")
        except importlib.metadata.PackageNotFoundError:
            self.version = "(a source build)"

    def check(self) -> None:
        known = ireert.query_available_drivers()
        if self.setup.device.lower().split(":")[0] not in known:
            raise BadOption(
                f"device '{self.setup.device}' is no driver; there are {', '.join(known)}"
            )
        self.open()

    def open(self) -> None:
        options = dict(self.setup.options)
        is_capped = self.setup.mode == "throughput" and self.setup.max_cpus
        if self.setup.threads or self.setup.cpus or is_capped:
            threads = self.setup.threads or system.cpu_count()
            options.setdefault("task_topology_group_count", str(threads))
        self.threads = options.get("task_topology_group_count", "default")
        try:
            flags.parse_flags(*(f"--{key}={value}" for key, value in options.items()))
        except ValueError as error:
            raise BadOption(f"iree refuses `options`: {error}") from error
        try:
            self.config = ireert.Config(device=ireert.get_device(iree_device(self.setup.device)))
        except (RuntimeError, ValueError) as error:
            raise RuntimeError(f"the driver {self.setup.device} does not work: {error}") from error

    def load(self, load: Load) -> None:
        self.module = ireert.VmModule.mmap(self.config.vm_instance, load.path)
        self.function = load.function
        self.entries = [self._entry()]

    def inputs(self) -> list[dict[str, Any]]:
        return []

    def effective(self) -> dict[str, str]:
        streams = str(self.stream_count())
        return {
            "device": iree_device(self.setup.device),
            "threads": self.threads,
            "streams": streams,
        }

    def traits(self) -> Traits:
        driver = self.setup.device.lower().split(":")[0]
        if driver == "local-sync":
            return Traits(cpu_only=True, threads=1)
        threads = int(self.threads) if self.threads.isdecimal() else None
        return Traits(cpu_only=driver == "local-task", threads=threads)

    def parallel(self) -> int:
        # Create one context per stream, since a context runs one call at a time.
        self.entries += [self._entry() for _ in range(self.stream_count() - len(self.entries))]
        return len(self.entries)

    def converted(self, feed: dict[str, Any]) -> list[Any]:
        return [ireert.asdevicearray(self.config.device, array) for array in feed.values()]

    def request(self, feed: list[Any], slot: int) -> Request:
        return Request(functools.partial(_call, self.entries[slot], feed))

    def outputs(self, result: Any) -> dict[str, Any]:
        results = result if isinstance(result, (tuple, list)) else [result]
        return {
            f"output_{index}": each.to_host() if hasattr(each, "to_host") else each
            for index, each in enumerate(results)
        }

    def memory(self) -> dict[str, float]:
        peaks = self.config.device.allocator.statistics
        return {
            f"{kind}_memory": peaks[f"{kind}_bytes_peak"] / 2**20
            for kind in ("host", "device")
            if f"{kind}_bytes_peak" in peaks
        }

    def stream_count(self) -> int:
        return 1 if self.setup.mode == "latency" else self.setup.streams or 2

    def _entry(self) -> Any:
        context = ireert.SystemContext(config=self.config)
        context.add_vm_module(self.module)
        return context.modules[self.module.name][self.function]


def _call(entry: Any, arrays: list[Any]) -> Any:
    """Call the synchronous entry point, which returns when the device has finished."""
    try:
        return entry(*arrays)
    except ValueError as error:
        if "buffer_view.assert" in str(error) or "mismatch" in str(error):
            raise BadInputs(str(error)) from error
        raise
