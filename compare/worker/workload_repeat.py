"""The workload that runs requests of one shape. Each has new objects, and new generated values."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .adapter import Adapter
from .messages import Begin, Series
from .pacing import Pacer
from .renewing import Spares
from .workload import Workload

# Requests are made ahead in batches, outside the timed part. Requests that run one at a time must
# not push the model out of the cache. Those that overlap need enough to keep every slot busy.
BATCH_BYTES = 2**18
PARALLEL_BATCH_BYTES = 2**22
MAX_BATCH = 256


class Steps(Workload):
    # A stateful model is reset at each turn and after this many inferences, so that a growing cache
    # costs both sides the same.
    reset_every = 16

    def __init__(self, runtime: Adapter, begin: Begin) -> None:
        super().__init__(runtime, begin)
        self._spares = {name: Spares(path) for name, path in begin.spares.items()}
        self._pacer: Pacer | None = None

    def run(self, steps: Sequence[int]) -> Series:
        pacer = None
        if self.rate:
            pacer = self._pacer = self._pacer or Pacer(self.rate, self.parallel)
        call_ms: list[float] = []
        self._calls = [0] * self.parallel
        for batch in self._batches(steps):
            with self.meter.running():
                call_ms += self._time_each(batch, pacer)
        return {"call_ms": call_ms, **(pacer.end_turn() if pacer else {})}

    def call(self, step: int) -> tuple[float, dict[str, Any]]:
        feed = self.runtime.converted(self.feed(step))
        return self.call_once(
            *(self.runtime.request(feed, slot) for slot in self.slots_for_one_call())
        )

    def feed(self, step: int) -> dict[str, Any]:
        spares = self._spares if step else {}
        return {
            name: spares[name].renewed(array, step) if name in spares else array.copy()
            for name, array in self.arrays(step).items()
        }

    def arrays(self, step: int) -> dict[str, Any]:
        """Return the arrays that a step's inputs are made from."""
        return self._first

    @functools.cached_property
    def _first(self) -> dict[str, Any]:
        return {name: np.load(path) for name, path in self.inputs.items()}

    def _time_each(self, batch: list[Any], pacer: Pacer | None) -> list[float]:
        shares, call_ms, clock = self.shares(len(batch)), [0.0] * len(batch), time.perf_counter_ns

        def serve(slot: int) -> None:
            for index in shares[slot]:
                request = self.runtime.request(batch[index], slot)
                if request.reset and self._calls[slot] % self.reset_every == 0:
                    request.reset()
                self._calls[slot] += 1
                if pacer:
                    pacer.wait_for(index, slot)
                infer, start = request.infer, clock()
                infer()
                ms = ((clock() - start) or 1) / 1e6  # a coarse clock can measure zero
                call_ms[index] = pacer.latency_ms(index, slot, ms) if pacer else ms

        if pacer:
            pacer.begin_batch()
        self.in_each_slot(serve)
        if pacer:
            pacer.end_batch(len(batch))
        return call_ms

    def _batches(self, steps: Sequence[int]) -> Iterator[list[Any]]:
        """Yield the steps' requests in batches. Each is emptied before the next is made."""
        is_parallel, size = self.parallel > 1, 0
        max_bytes = PARALLEL_BATCH_BYTES if is_parallel else BATCH_BYTES
        batch: list[Any] = []
        for step in steps:
            feed = self.feed(step)
            size += sum(getattr(value, "nbytes", 0) for value in feed.values())
            batch.append(self.runtime.converted(feed))
            del feed
            waves, rest = divmod(len(batch), self.parallel)
            if (size >= max_bytes or len(batch) >= MAX_BATCH) and waves > is_parallel and not rest:
                yield batch
                batch.clear()
                size = 0
        if batch:
            yield batch
