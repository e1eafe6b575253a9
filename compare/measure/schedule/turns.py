"""In which order the sides get their turns, and how many rounds make a pair."""

import itertools
import math
import random
from collections.abc import Mapping, Sequence
from typing import TypeVar

from compare.measure.budget import Budget
from compare.measure.disturbance import undisturbed
from compare.measure.effort import effort_for
from compare.measure.readings import Observed, change_by_round, make_pair
from compare.measure.runners.runner import Processes, Runner
from compare.measure.runners.worker import Worker
from compare.measure.schedule.growth import Growth, sample_memory
from compare.measure.schedule.pace import LAUNCH_S, Pace
from compare.measure.schedule.slicing import in_slices
from compare.records.jobs import Job, Role
from compare.records.metrics import METRICS
from compare.records.rule import MIN_PAIRS
from compare.records.samples import Pair
from compare.records.work import Work

MIN_ROUNDS = 6
# A slow model gets fewer rounds and calls, down to two rounds, to stay within this time a side.
MIN_WORK_LIMIT_S = 0.5
PACED_WORK_LIMIT_S = 2.0  # likewise at a low rate, where a call after a gap is noisier
# A model is fast if a call takes less than this. The limit has room for a slow spell of the host.
FAST_MS = 5.0
# A fast model can afford enough calls to meet one stall in fifty.
FAST_MIN_CALLS = 60
# A pair that looks for a rare stall may spend this long a side on more rounds.
STALL_SEARCH_S = 0.4
# A pair aims for a standard error of this part of the threshold, or of the change if that is more.
PRECISION_OF_THRESHOLD = 1 / 3
PRECISION_OF_CHANGE = 1 / 20
# ONNX Runtime logs 1 kB for each node and call, so a profiled turn is kept short.
MAX_PROFILED_CALLS = {"latency": 8, "throughput": 40}

AnyWorker = TypeVar("AnyWorker", bound=Worker)


class Turns:
    """The turns of a workload whose calls are all alike. Other workloads extend this class."""

    usual_calls = 10  # enough to see one slow call in ten, unless the model is too slow for that
    min_calls = 0  # however slow the model is
    max_calls_in_a_turn = math.inf
    # What a noisy pair may spend on more rounds, for each side and on top of its load's time.
    extra_s = 0.2
    growth_class = Growth

    def __init__(self, job: Job, runners: Sequence[Runner], budget: Budget) -> None:
        self._settings, self._budget = job.settings, budget
        self._effort, self._rule = effort_for(job.rule), job.model_rule()
        self._growth = self.growth_class(job)
        self._pace = Pace(job.settings, runners, self.max_calls_in_a_turn)
        self._random = random.Random(job.id)
        self._may_slice = True

    def take(self, processes: Processes, work: Work, earlier: Sequence[Observed]) -> None:
        """Time the processes, until their ratio is precise enough or costs too much.

        `earlier` holds the other side's process, where the two sides are not alive together.
        """
        for launch in processes.launches:
            is_paced = launch.runner.inference_s is not None
            launch.take_turn(self.launch_size(work) if is_paced else None)
        if processes.workers:
            self._take_rounds(processes.workers, work)

    def take_profiled(self, processes: Processes) -> None:
        """Run the processes for long enough to give node times."""
        for launch in processes.launches:
            launch.take_turn(self._pace.launch_size())
        if processes.workers:
            self._take_profiled_rounds(processes.workers)

    def launch_size(self, work: Work, seconds: float = LAUNCH_S) -> int | None:
        """Return the number of calls in a tool's launch, or None while its pace is not known."""
        return self._pace.launch_size(work.calls, seconds)

    def make_pair(self, sides: Mapping[Role, Observed], work: Work) -> Pair:
        return make_pair(sides, work)

    def _take_rounds(self, workers: Sequence[Worker], work: Work) -> None:
        self._pace.warm_up(workers)
        count = self._pace.turn_size()
        wanted = max(MIN_ROUNDS, math.ceil(self.usual_calls / count))
        limit_s = PACED_WORK_LIMIT_S if self._pace.has_a_rate else MIN_WORK_LIMIT_S
        min_rounds = self._rounds_within(wanted, count, limit_s)
        self._may_slice = not work.unsliced
        self._two_rounds(workers)
        while self._has_time(workers) and (
            len(workers[0].turns) < min_rounds or self._needs_more_calls(workers, work.calls)
        ):
            self._two_rounds(workers)
        due = max(MIN_ROUNDS, len(workers[0].turns))
        while self._has_time(workers) and self._is_noisy(workers, self._settings.mode, work, due):
            self._two_rounds(workers)
        self._follow_growth(workers)

    def _take_profiled_rounds(self, workers: Sequence[Worker]) -> None:
        for worker in workers:
            worker.warm_up(worker.runner.parallel)
        parallel = max(worker.runner.parallel for worker in workers)
        limit = max(MAX_PROFILED_CALLS[self._settings.mode], 2 * parallel)
        count = min(self._pace.turn_size(), limit)
        for _ in range(self._rounds_within(MIN_ROUNDS, count, MIN_WORK_LIMIT_S / 2) // 2):
            for order in self._orders(workers):
                for worker in order:
                    worker.take_turn(count)

    def _orders(self, workers: Sequence[AnyWorker]) -> tuple[list[AnyWorker], list[AnyWorker]]:
        """Order two rounds as ABBA or BAAB at random. A steady drift cancels in either."""
        order = self._random.sample(list(workers), len(workers))
        return order, order[::-1]

    def _two_rounds(self, workers: Sequence[Worker]) -> None:
        slice_s = self._pace.slice_s(workers) if self._may_slice else None
        count = self._pace.turn_size()
        for order in self._orders(workers):
            if slice_s:
                sliced_round(order, slice_s)
            else:
                for worker in order:
                    worker.take_turn(count)
            # A memory sample can take a millisecond, so only rounds 1, 2, 4, 8... get one.
            if len(workers[0].turns).bit_count() == 1:
                sample_memory(workers)

    def _has_time(self, workers: Sequence[Worker]) -> bool:
        """Whether two more rounds fit in the budget."""
        return self._budget.allows(2 * sum(w.timed_s / len(w.turns) for w in workers))

    def _rounds_within(self, rounds: int, count: int, seconds: float) -> int:
        """Return the even number nearest to `rounds` that fits in `seconds`, and at least 2."""
        fit = int(seconds / (count * self._pace.slowest_s))
        return 2 * max(1, min(math.ceil(rounds / 2), fit // 2))

    def _needs_more_calls(self, workers: Sequence[Worker], min_calls: int) -> bool:
        """Whether a metric, a fast model, `--iterations` or `-t` asks for more calls."""
        settings, min_calls = self._settings, max(min_calls, self.min_calls)
        has_long_gaps = self._pace.has_a_rate and self._pace.slowest_s > FAST_MS / 1000
        if not has_long_gaps and all(self._call_ms(worker) < FAST_MS for worker in workers):
            min_calls = max(min_calls, FAST_MIN_CALLS)
        pairs = min(MIN_PAIRS, settings.max_pairs)  # the two options are spread over these
        return any(
            worker.calls < max(min_calls, settings.min_iterations / pairs)
            or worker.timed_s < settings.min_time_s / pairs
            for worker in workers
        )

    def _call_ms(self, worker: Worker) -> float:
        """Return the time of the shortest early call, which a noisy host disturbs least."""
        calls = (turn["call_ms"] for turn in worker.turns if "call_ms" in turn)
        return min(map(min, itertools.islice(calls, MIN_ROUNDS)))

    def _is_noisy(self, workers: Sequence[Worker], metric: str, work: Work, due: int = 0) -> bool:
        """Whether more rounds would help. They cost less than more processes do.

        `due` is the number of rounds that should count, so disturbed rounds are made up for.
        """
        extra_s = STALL_SEARCH_S if work.is_long else self.extra_s
        is_spent = any(each.timed_s + each.feeding_s > extra_s + each.load_s for each in workers)
        if len(workers) < 2 or is_spent or not self._effort.refines_readings:
            return False
        reduce, (one, other) = METRICS[metric].reduce, undisturbed(*(w.turns for w in workers))
        assert reduce
        if work.is_long or len(one) < due:
            return True
        found, threshold = change_by_round(reduce, one, other), self._rule.threshold(metric)
        wanted = max(PRECISION_OF_THRESHOLD * threshold, PRECISION_OF_CHANGE * abs(found.change))
        return (found.error or 0) > wanted

    def _follow_growth(self, workers: Sequence[Worker]) -> None:
        sample_memory(workers)
        if self._effort.refines_readings:
            self._growth.follow(
                workers, lambda: self._two_rounds(workers), lambda: self._has_time(workers)
            )


def sliced_round(workers: Sequence[Worker], slice_s: float) -> None:
    sent = {worker: worker.send_sliced_turn() for worker in workers}
    for worker, (taken, seconds) in in_slices(sent, slice_s).items():
        worker.add_sliced_turn(taken, seconds)
