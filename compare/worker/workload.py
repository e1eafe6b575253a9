"""The interface that each workload implements, and the timing of one turn."""

from __future__ import annotations

import gc
import importlib
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable

from .adapter import Adapter, Request
from .messages import Begin, Files, Series, TurnTaken
from .meter import Meter


class Workload(ABC):
    """What a process does with a loaded model, as numbered steps.

    Step N must be the same work in every process, whatever ran before it.
    """

    def __init__(self, runtime: Adapter, begin: Begin) -> None:
        self.runtime, self.inputs, self.keys = runtime, begin.inputs, begin.keys
        self.supplied: dict[int, Files] = {}  # the coming steps' own inputs, where they have any
        self.rate: float | None = None  # of the coming steps
        self.parallel = runtime.parallel()  # how many steps `run` keeps in flight
        # A thread a slot, kept between turns. The runtimes release the GIL while they work.
        self._threads = [ThreadPoolExecutor(1) for _ in range(self.parallel)]

    @abstractmethod
    def run(self, steps: Sequence[int]) -> Series:
        """Run the steps under `meter`, until none is in flight. `call_ms` has each one's time."""

    @abstractmethod
    def call(self, step: int) -> tuple[float, dict[str, Any]]:
        """Run one step on its own. Returns its milliseconds, and its outputs by name."""

    def take_turn(self, steps: Sequence[int]) -> TurnTaken:
        """Run the steps. The turn's wall time and what it used are added to their series."""
        gc.disable()
        self.meter = Meter()
        taken = self.meter.turn_with(self.run(steps))
        gc.enable()
        return taken

    def feed(self, step: int) -> dict[str, Any]:
        """Return a step's inputs, as new objects."""
        raise NotImplementedError("this workload's steps do not stand alone")

    def in_each_slot(self, work: Callable[[int], Any]) -> list[Any]:
        """Call `work` with each slot's number, side by side."""
        if self.parallel == 1:
            return [work(0)]
        running = [thread.submit(work, slot) for slot, thread in enumerate(self._threads)]
        return [each.result() for each in running]

    def shares(self, count: int) -> list[Iterator[int]]:
        """For each slot, its places among `count` steps. A free slot takes the next one.

        Where a part-filled batch would wait, every slot runs as many, and some steps run twice.
        """
        if not self.runtime.fills_batches:
            return [iter(range(count))] * self.parallel
        whole = [place % count for place in range(count + -count % self.parallel)]
        return [iter(whole[slot :: self.parallel]) for slot in range(self.parallel)]

    def slots_for_one_call(self) -> range:
        """Return the slots that one call needs: the first, or all if the device fills batches."""
        return range(self.parallel if self.runtime.fills_batches else 1)

    def call_once(self, request: Request, *others: Request) -> tuple[float, dict[str, Any]]:
        """Time one request. `others` only run to fill its batch."""
        if request.reset:
            request.reset()
        start = time.perf_counter()
        filling = [thread.submit(each.infer) for thread, each in zip(self._threads[1:], others)]
        result = request.infer()
        for each in filling:
            each.result()
        return (time.perf_counter() - start) * 1000, self.runtime.outputs(result)


def create(runtime: Adapter, begin: Begin) -> Workload:
    return importlib.import_module(f".workload_{begin.workload}", __package__).Steps(runtime, begin)
