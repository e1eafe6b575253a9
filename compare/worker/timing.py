"""The timed loops."""

from __future__ import annotations

import gc
import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import system
from .adapter import Request

# A stateful model starts afresh at each turn and after this many inferences, so that a growing
# cache costs both sides the same.
RESET_EVERY = 16


class Timer:
    def __init__(self, requests: list[Request]) -> None:
        self.requests = requests
        # A thread a request, kept between turns. The runtimes release the GIL while they work.
        self.threads = [ThreadPoolExecutor(1) for _ in requests] if len(requests) > 1 else []

    def turn(self, count: int) -> dict[str, Any]:
        """Run `count` inferences, and return when none is in flight."""
        tickets = iter(range(count))
        gc.disable()
        before = system.counters()
        span = {"start": system.shared_clock()}
        start = time.perf_counter()
        if self.threads:
            running = [t.submit(_run, r, tickets) for t, r in zip(self.threads, self.requests)]
            times = list(itertools.chain.from_iterable(each.result() for each in running))
        else:
            times = _run(self.requests[0], tickets)
        wall = time.perf_counter() - start
        span["end"] = system.shared_clock()
        used = {name: value - before[name] for name, value in system.counters().items()}
        gc.enable()
        return {"ns": times, "wall_ms": wall * 1000, "used": used, **span}


def _run(request: Request, tickets: Iterator[int]) -> list[int]:
    infer, reset, clock = request.infer, request.reset, time.perf_counter_ns
    times: list[int] = []
    for _ in tickets:
        if reset and len(times) % RESET_EVERY == 0:
            reset()
        start = clock()
        infer()
        times.append(clock() - start)
    return times
