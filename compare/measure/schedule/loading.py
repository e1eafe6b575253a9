"""Brings processes from their start to a model that has run once."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

from compare.measure.runners.runner import Instance, Runner, StartOptions
from compare.measure.runners.worker import Worker, workers_among
from compare.measure.schedule.pinning import share_a_cpu
from compare.measure.schedule.slicing import in_slices
from compare.measure.workloads.generate.runner import GeneratingRunner
from compare.records.work import Loading, Work

SLICE_S = 0.005
BRIEF_CALLS = 3


def may_load_together(runners: Iterable[Runner]) -> bool:
    """Not on a device: it works on for a frozen process, and a load may pick kernels by timing."""
    return all(runner.side.build.is_on_the_cpu for runner in runners)


@contextlib.contextmanager
def started(options: Mapping[Runner, StartOptions], loading: Loading) -> Iterator[list[Instance]]:
    """Start a process for each runner, in order. Workers come frozen, after their first call."""
    for runner in options:  # before any process is there to disturb the compiler
        runner.prepare()
    loading = loading if may_load_together(options) else "alone"
    instances: list[Instance] = []
    began = time.monotonic()
    try:
        for batch in [[runner] for runner in options] if loading == "alone" else [list(options)]:
            instances.extend(runner.start(options[runner]) for runner in batch)
            for worker in workers_among(instances[-len(batch) :]):
                worker.wait_until_ready()
        workers = workers_among(instances)
        _load(workers, loading)
        for worker in workers:
            worker.make_first_call()
        share_a_cpu(workers)
        for runner in options:
            runner.start_s = (time.monotonic() - began) / len(options)
        yield instances
    finally:
        for instance in instances:
            instance.kill()
        for instance in instances:
            instance.close()


class SharedLoads:
    """Lends one pair of loaded processes to each row of a decoder in turn, until it is closed."""

    def __init__(self) -> None:
        self._stack = contextlib.ExitStack()
        self._held: dict[str, Worker] = {}
        self._work = Work()

    @contextlib.contextmanager
    def started(
        self, options: Mapping[Runner, StartOptions], loading: Loading
    ) -> Iterator[list[Instance]]:
        """As the function, but in the processes that it holds, if those were loaded well enough."""
        work = Work(any(each.fresh for each in options.values()), loading)
        if self._held and self._work.covers(work):
            runners = (each for each in options if isinstance(each, GeneratingRunner))
            yield [runner.take_over(self._held[runner.role], options[runner]) for runner in runners]
            return
        self.close()
        instances = self._stack.enter_context(started(options, loading))
        self._held, self._work = {w.runner.role: w for w in workers_among(instances)}, work
        yield instances

    def close(self) -> None:
        self._held = {}
        self._stack.close()


@contextlib.contextmanager
def briefly_run(runner: Runner, fresh: bool = False) -> Iterator[Instance]:
    """Start one process, and have it make a few calls."""
    with started({runner: StartOptions(fresh)}, "alone") as (instance,):
        instance.take_turn(BRIEF_CALLS * runner.parallel)
        yield instance


def _load(workers: Sequence[Worker], loading: Loading) -> None:
    sent = {worker: worker.send_load() for worker in workers}
    if loading == "sliced":
        for worker, (_, seconds) in in_slices(sent, SLICE_S).items():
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
