"""Three ways to load a model on both sides. Each leaves the workers frozen."""

import time
from collections.abc import Sequence
from typing import Any

from compare.measure.side import Worker
from compare.records.samples import Loading

SLICE_S = 0.005
Arguments = dict[str, Any]


def load(workers: Sequence[Worker], how: Loading, arguments: Sequence[Arguments]) -> None:
    for worker, given in zip(workers, arguments, strict=True):
        worker.process.send("load", "load", path=worker.side.model.path, **given)
    if how == "sliced":
        _in_slices(workers)
        return
    if how == "together":
        for worker in workers:
            worker.process.thaw()
    for worker in workers:
        worker.process.thaw()
        reply = worker.process.reply(worker.side.timeout_s)
        worker.process.freeze()
        worker.metrics["load"] = (reply["end"] - reply["start"]) * 1000


def _in_slices(workers: Sequence[Worker]) -> None:
    """Alternate short slices, so that whatever the machine does falls on both loads alike."""
    slices: dict[Worker, list[tuple[float, float]]] = {worker: [] for worker in workers}
    spent = dict.fromkeys(workers, 0.0)
    while slices:
        for worker in list(slices):
            begin = time.monotonic()
            worker.process.thaw()
            reply = worker.process.poll(SLICE_S)
            worker.process.freeze()
            end = time.monotonic()
            slices[worker].append((begin, end))
            spent[worker] += end - begin
            if reply:
                overlaps = (
                    min(end, reply["end"]) - max(begin, reply["start"])
                    for begin, end in slices.pop(worker)
                )
                worker.metrics["load"] = sum(s for s in overlaps if s > 0) * 1000
            elif spent[worker] > worker.side.timeout_s:
                raise worker.process.timed_out(worker.side.timeout_s)
