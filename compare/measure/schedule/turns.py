"""In which order the sides get their turns, and how many rounds make a pair."""

import itertools
import math
import random
from collections.abc import Sequence
from typing import TypeVar

from compare.measure.budget import Budget
from compare.measure.readings import Observed, change_by_round
from compare.measure.runners.runner import Instance, Runner
from compare.measure.runners.worker import Worker, workers_among
from compare.measure.schedule.growth import Growth, watch_memory
from compare.measure.schedule.pace import Pace
from compare.measure.schedule.slicing import in_slices
from compare.records.jobs import Job
from compare.records.metrics import METRICS
from compare.records.rule import looks

LEAST_ROUNDS, LEAST_CALLS = 6, 10  # ten, so that one slow call in ten is seen
STREAM_CALLS = 24  # likewise, so that every twentieth part of the sizes is
LEAST_WITHIN_S = 0.5  # per side; those give way to this, down to two rounds
LEAST_STREAM_CALLS = 6  # and for a stream, down to this: one from each quarter of its sizes
# A fast model can afford enough calls to meet one stall in fifty. The limit has room for a host
# that is slow for a while.
FAST_MS, FAST_CALLS = 5.0, 60
# What a noisy pair may spend on more rounds, a side and beside its load's time. A proof needs many
# pairs anyway, so only one that looks for a rare stall takes the second figure.
EXTRA_S, LONGEST_EXTRA_S = 0.2, 0.4

MOST_PROFILED = {"latency": 8, "throughput": 40}  # a turn; ONNX Runtime logs 1 kB a node and call

AnyWorker = TypeVar("AnyWorker", bound=Worker)


class Turns:
    extra_s = EXTRA_S

    def __init__(self, job: Job, runners: Sequence[Runner], budget: Budget) -> None:
        self._settings, self._budget = job.settings, budget
        self._is_stream = any(runner.stream for runner in runners)
        self._is_one_reading = job.rule.is_about_answers
        self._growth = Growth(job, self._is_stream)
        self._pace = Pace(job.settings, runners)
        self._random = random.Random(job.id)

    def take(self, instances: list[Instance], least_calls: int, precision: float) -> None:
        """Time the processes, until their ratio has this standard error or costs too much."""
        workers = workers_among(instances)
        for launch in (each for each in instances if each not in workers):
            is_paced = launch.runner.inference_s is not None
            launch.take_turn(self._pace.launch_size(least_calls) if is_paced else None)
        if not workers:
            return
        self._pace.warm_up(workers)
        calls, count = STREAM_CALLS if self._is_stream else LEAST_CALLS, self._pace.turn_size()
        wanted = max(LEAST_ROUNDS, math.ceil(calls / count))
        least_rounds = self._fitting(wanted, count, LEAST_WITHIN_S)
        self._two_rounds(workers)
        while self._has_time(workers) and (
            len(workers[0].turns) < least_rounds
            or self._owes_calls(workers, least_calls)
            or self._is_noisy(workers, self._settings.mode, precision)
        ):
            self._two_rounds(workers)
        self._run_on(workers)

    def repeat(self, worker: Worker, like: Observed) -> None:
        """Give a side that runs alone the turns that the other had, and so the same requests."""
        self._pace.warm_up([worker])
        for turn in like.turns:
            worker.take_turn(len(turn["call_ms"]))
            if worker.calls in like.memory["memory_at"]:
                worker.watch_memory()

    def take_profiled(self, instances: list[Instance]) -> None:
        """Run the processes for long enough to give node times."""
        workers = workers_among(instances)
        for launch in (each for each in instances if each not in workers):
            launch.take_turn(self._pace.launch_size())
        if not workers:
            return
        for worker in workers:
            worker.warm_up(worker.runner.parallel)
        parallel = max(worker.runner.parallel for worker in workers)
        count = min(self._pace.turn_size(), max(MOST_PROFILED[self._settings.mode], 2 * parallel))
        for _ in range(self._fitting(LEAST_ROUNDS, count, LEAST_WITHIN_S / 2) // 2):
            for order in self._orders(workers):
                for worker in order:
                    worker.take_turn(count)

    def _orders(self, workers: Sequence[AnyWorker]) -> tuple[list[AnyWorker], list[AnyWorker]]:
        """The orders of two rounds, ABBA or BAAB: random, and yet a steady drift cancels."""
        order = self._random.sample(list(workers), len(workers))
        return order, order[::-1]

    def _two_rounds(self, workers: Sequence[Worker]) -> None:
        slice_s, count = self._pace.slice_s(workers), self._pace.turn_size()
        for order in self._orders(workers):
            if slice_s:
                sliced_round(order, slice_s)
            else:
                for worker in order:
                    worker.take_turn(count)
            # After rounds 1, 2, 4, 8...: a look walks the heap, which can take a millisecond.
            if len(workers[0].turns).bit_count() == 1:
                watch_memory(workers)

    def _has_time(self, workers: Sequence[Worker]) -> bool:
        """Whether two more rounds fit in the budget."""
        return self._budget.allows(2 * sum(w.timed_s / len(w.turns) for w in workers))

    def _fitting(self, rounds: int, count: int, seconds: float) -> int:
        """The even number of rounds nearest to `rounds` that fits in `seconds`, and at least 2."""
        fit = int(seconds / (count * self._pace.slowest_s))
        return 2 * max(1, min(math.ceil(rounds / 2), fit // 2))

    def _owes_calls(self, workers: Sequence[Worker], least_calls: int) -> bool:
        """Whether a metric, a fast model, `--iterations` or `-t` asks for more calls."""
        settings = self._settings
        if self._is_stream:
            least_calls = max(least_calls, LEAST_STREAM_CALLS)
        if all(_fastest_ms(worker) < FAST_MS for worker in workers):
            least_calls = max(least_calls, FAST_CALLS)
        pairs = looks(settings.max_pairs)[0]  # the options are spread over those before a look
        return any(
            worker.calls < max(least_calls, settings.min_iterations / pairs)
            or worker.timed_s < settings.min_time_s / pairs
            for worker in workers
        )

    def _is_noisy(self, workers: Sequence[Worker], metric: str, precision: float) -> bool:
        """Whether more rounds would help. They cost less than more processes."""
        extra_s = self.extra_s if precision else LONGEST_EXTRA_S
        is_spent = any(each.timed_s + each.feeding_s > extra_s + each.load_s for each in workers)
        if len(workers) < 2 or is_spent or self._is_one_reading:
            return False
        reduce = METRICS[metric].reduce
        assert reduce
        found = change_by_round(reduce, workers[0].turns, workers[1].turns)
        return (found.error or 0) > max(precision, abs(found.change) / 20)

    def _run_on(self, workers: Sequence[Worker]) -> None:
        self._growth.run_on(
            workers, lambda: self._two_rounds(workers), lambda: self._has_time(workers)
        )


def sliced_round(workers: Sequence[Worker], slice_s: float) -> None:
    sent = {worker: worker.send_step() for worker in workers}
    for worker, (taken, seconds) in in_slices(sent, slice_s).items():
        worker.add_sliced_turn(taken, seconds)


def _fastest_ms(worker: Worker) -> float:
    """Its shortest early call, which a noisy host disturbs least. A stream's is no guide."""
    if worker.runner.stream:
        return 1000 * worker.timed_s / worker.calls
    early = itertools.islice((t["call_ms"] for t in worker.turns if "call_ms" in t), LEAST_ROUNDS)
    return min(map(min, early))
