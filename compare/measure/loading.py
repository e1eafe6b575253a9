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
    else:
        _whole(workers, at_once=how == "together")
    if how != "together":  # side by side, two equal loads differ by 10 to 40%
        for worker in workers:
            worker.metrics["load"] = worker.load_s * 1000


def _whole(workers: Sequence[Worker], at_once: bool) -> None:
    for worker in workers if at_once else ():
        worker.process.thaw()
    for worker in workers:
        worker.process.thaw()
        reply = worker.process.reply(worker.side.timeout_s)
        worker.process.freeze()
        worker.load_s = reply["end"] - reply["start"]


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
                worker.load_s = sum(seconds for seconds in overlaps if seconds > 0)
            elif spent[worker] > worker.side.timeout_s:
                raise worker.process.timed_out(worker.side.timeout_s)
