"""The workload that runs a different request at each step, holding few of them in memory."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .adapter import Request
from .messages import Series, TurnTaken
from .workload import Workload

READ_AHEAD_BYTES = 2**20  # parallel requests are read ahead, so that they do not wait for files


class Steps(Workload):
    def take_turn(self, steps: Sequence[int]) -> TurnTaken:
        """Time only the calls: the turn is the sum of its batches."""
        parts = []
        for batch in self._batches(steps):
            self._feeds = [feed for _, feed in batch]
            self._ready = self._request(0, 0) if self.parallel == 1 else None
            parts.append(super().take_turn([step for step, _ in batch]))
        series = {name: [sum(p.series[name][0] for p in parts)] for name in parts[0].series}
        series["call_ms"] = [ms for part in parts for ms in part.series["call_ms"]]
        return TurnTaken(parts[0].start, parts[-1].end, series)

    def run(self, steps: Sequence[int]) -> Series:
        shares, call_ms = self.shares(len(steps)), [0.0] * len(steps)

        def serve(slot: int) -> None:
            for index in shares[slot]:
                infer = (self._ready or self._request(index, slot)).infer
                start = time.perf_counter_ns()
                infer()
                call_ms[index] = ((time.perf_counter_ns() - start) or 1) / 1e6

        self.in_each_slot(serve)
        return {"call_ms": call_ms}

    def call(self, step: int) -> tuple[float, dict[str, Any]]:
        feed = self._read(step)
        return self.call_once(
            *(self.runtime.request(feed, slot) for slot in self.slots_for_one_call())
        )

    def _request(self, index: int, slot: int) -> Request:
        request = self.runtime.request(self._feeds[index], slot)
        if request.reset:  # requests are independent, so no state carries over
            request.reset()
        return request

    def _read(self, step: int) -> dict[str, Any]:
        return {name: np.load(path) for name, path in self.supplied.get(step, self.inputs).items()}

    def _bytes_of(self, feed: dict[str, Any]) -> int:
        return sum(array.nbytes for array in feed.values())

    def _batches(self, steps: Sequence[int]) -> Iterator[list[tuple[int, dict[str, Any]]]]:
        batch, size = [], 0
        for step in steps:
            batch.append((step, self._read(step)))
            size += self._bytes_of(batch[-1][1])
            is_full = len(batch) >= 2 * self.parallel and size >= READ_AHEAD_BYTES
            if self.parallel == 1 or (is_full and len(batch) % self.parallel == 0):
                yield batch
                batch, size = [], 0
        if batch:
            yield batch
