"""Brings processes from their start to a model that has run once."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from compare.measure.runners.runner import Instance, Processes, Runner, StartOptions
from compare.measure.runners.worker import Worker
from compare.measure.schedule.pinning import share_a_cpu
from compare.measure.schedule.slicing import in_slices
from compare.records.work import Loading

LOAD_SLICE_S = 0.005
BRIEF_CALLS = 3


def may_load_together(runners: Iterable[Runner]) -> bool:
    """Whether loads may overlap, which is safe only on the CPU.

    A device keeps working for a frozen process, and a load there may choose kernels by timing.
    """
    return all(runner.side.build.is_on_the_cpu for runner in runners)


@contextlib.contextmanager
def started(options: Mapping[Runner, StartOptions], loading: Loading) -> Iterator[Processes]:
    """Start a process for each runner, in order. Workers are frozen after their first call."""
    for runner in options:  # before any process is there to disturb the compiler
        runner.prepare()
    loading = loading if may_load_together(options) else "alone"
    processes, began = Processes(), time.monotonic()
    try:
        for batch in [[runner] for runner in options] if loading == "alone" else [list(options)]:
            ready = len(processes.workers)
            for runner in batch:
                runner.start(options[runner], processes)
            for worker in processes.workers[ready:]:
                worker.wait_until_ready()
        _load(processes.workers, loading)
        for worker in processes.workers:
            worker.make_first_call()
        share_a_cpu(processes.workers)
        for runner in options:
            runner.start_s = (time.monotonic() - began) / len(options)
        yield processes
    finally:
        for instance in processes.all:
            instance.kill()
        for instance in processes.all:
            instance.close()


@contextlib.contextmanager
def briefly_run(runner: Runner, fresh: bool = False) -> Iterator[Instance]:
    """Start one process, and have it make a few calls."""
    with started({runner: StartOptions(fresh)}, "alone") as processes:
        (instance,) = processes.all
        instance.take_turn(BRIEF_CALLS * runner.parallel)
        yield instance


def _load(workers: Sequence[Worker], loading: Loading) -> None:
    sent = {worker: worker.send_load() for worker in workers}
    if loading == "sliced":
        for worker, (_, seconds) in in_slices(sent, LOAD_SLICE_S).items():
            worker.load_s = seconds
    else:
        if loading == "together":
            for worker in workers:
                worker.process.thaw()
        for worker in workers:
            worker.process.thaw()
            span = sent[worker].wait(worker.timeout_s)
            worker.process.freeze()
            worker.load_s = span.end - span.start
    for worker in workers:
        worker.values["load"] = worker.load_s * 1000
