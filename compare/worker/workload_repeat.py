"""The workload that runs the same request repeatedly."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .adapter import Adapter, Request
from .messages import Files, Series
from .workload import Workload

# A stateful model is reset at each turn and after this many inferences, so that a growing cache
# costs both sides the same.
RESET_EVERY = 16


class Steps(Workload):
    def __init__(self, runtime: Adapter, inputs: Files, keys: dict[str, Any]) -> None:
        super().__init__(runtime, inputs, keys)
        feed = {name: np.load(path) for name, path in inputs.items()}
        self.requests = [runtime.request(feed, slot) for slot in range(self.parallel)]

    def run(self, steps: Sequence[int]) -> Series:
        shares = self.shares(len(steps))
        times = self.in_each_slot(lambda slot: _time_each(self.requests[slot], shares[slot]))
        return {"call_ms": list(itertools.chain.from_iterable(times))}

    def call(self, step: int) -> tuple[float, dict[str, Any]]:
        return self.call_once(*(self.requests[slot] for slot in self.slots_for_one_call()))


def _time_each(request: Request, steps: Iterator[int]) -> list[float]:
    infer, reset, clock = request.infer, request.reset, time.perf_counter_ns
    times: list[float] = []
    for _ in steps:
        if reset and len(times) % RESET_EVERY == 0:
            reset()
        start = clock()
        infer()
        times.append(((clock() - start) or 1) / 1e6)  # a coarse clock can measure zero
    return times
