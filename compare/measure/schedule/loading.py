"""Three ways to load a model on both sides. Each leaves the workers frozen."""

from collections.abc import Sequence
from typing import Any

from compare.measure.runners.worker import Worker
from compare.measure.schedule.slicing import in_slices
from compare.records.samples import Loading

SLICE_S = 0.005
Arguments = dict[str, Any]


def load(workers: Sequence[Worker], how: Loading, arguments: Sequence[Arguments]) -> None:
    for worker, given in zip(workers, arguments, strict=True):
        worker.process.send("load", "load", **given)
    if how == "sliced":
        for worker, (_, seconds) in in_slices(workers, SLICE_S).items():
            worker.load_s = seconds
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
