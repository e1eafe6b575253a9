"""The workload of one request, again and again."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .adapter import Adapter, Request
from .messages import Files, Series
from .workload import Workload

# A stateful model starts afresh at each turn and after this many inferences, so that a growing
# cache costs both sides the same.
RESET_EVERY = 16


class Steps(Workload):
    def __init__(self, runtime: Adapter, inputs: Files) -> None:
        super().__init__(runtime, inputs)
        self.requests = runtime.requests({name: np.load(path) for name, path in inputs.items()})
        self.parallel = len(self.requests)
        # A thread a request, kept between turns. The runtimes release the GIL while they work.
        self.threads = [ThreadPoolExecutor(1) for _ in self.requests] if self.parallel > 1 else []

    def run(self, steps: Sequence[int]) -> Series:
        waiting = iter(steps)
        if not self.threads:
            return {"call_ms": _time_each(self.requests[0], waiting)}
        running = [
            thread.submit(_time_each, request, waiting)
            for thread, request in zip(self.threads, self.requests)
        ]
        return {"call_ms": list(itertools.chain.from_iterable(each.result() for each in running))}

    def answer(self, step: int) -> tuple[float, dict[str, Any]]:
        request = self.requests[0]
        if request.reset:
            request.reset()
        start = time.perf_counter()
        result = request.infer()
        return (time.perf_counter() - start) * 1000, self.runtime.outputs(result)


def _time_each(request: Request, steps: Iterator[int]) -> list[float]:
    infer, reset, clock = request.infer, request.reset, time.perf_counter_ns
    times: list[float] = []
    for _ in steps:
        if reset and len(times) % RESET_EVERY == 0:
            reset()
        start = clock()
        infer()
        times.append(((clock() - start) or 1) / 1e6)  # a coarse clock can read no time at all
    return times
