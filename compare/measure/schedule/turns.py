"""How long a turn is, in which order the sides get one, and how many make a pair.

A machine's speed wanders within tens of milliseconds, so the shorter the turns, the more of that
cancels. But the first inference after a switch finds cold caches, and is left out if that shows.
"""

import math
import random
import statistics
from collections.abc import Sequence

from compare.measure.runners.worker import Side, Worker
from compare.measure.schedule.slicing import in_slices
from compare.records.jobs import Job
from compare.stats.stopping import looks

TURN_S = {"latency": 0.01, "throughput": 0.05}
LONGEST_TURN_S = 0.2  # for the slower side
THROUGHPUT_REQUESTS = 20  # so that filling and draining the queue is a small part of a turn
# One inference is a whole turn: above the first figure if it starts warm, above the second always.
MAY_RUN_ALONE_S, RUNS_ALONE_S = 0.005, 0.02
COLD = 1.04
# A long inference is cut into about ten slices within these limits, which adds up to 4% to both
# sides' times. Several threads do not stop at once, so they gain from it only on longer ones.
SLICE_S = (0.01, 0.04)
THREADS_SLICED_FROM_S = 0.05
SLOW_S = 0.25  # an inference this long warms itself up
SETTLED_FAULTS = 50  # a second inference with more page faults than this is still allocating

LEAST_ROUNDS, LEAST_INFERENCES = 6, 10  # ten, so that one slow call in ten is seen
LEAST_WITHIN_S = 0.5  # per side; those two give way to this, down to two rounds
EXTRA_S = 0.4  # per side, plus the load's time: what a noisy pair may spend on more rounds


class Pace:
    def __init__(self, job: Job, sides: Sequence[Side]) -> None:
        self.job, self.sides, self.mode = job, sides, job.settings.mode
        self._random = random.Random(job.id)

    def warm_up(self, workers: Sequence[Worker]) -> None:
        new = [worker for worker in workers if worker.side.inference_s is None]
        for worker in workers:
            if worker in new:
                _calibrate(worker)
            elif worker.side.needs_warm_up:
                worker.infer(max(self.turn_size() // 2, worker.side.requests), "warm-up")
        if new and self.mode == "latency" and MAY_RUN_ALONE_S <= min(self._times()) < RUNS_ALONE_S:
            self._find_cold_starts(workers)

    def turn_size(self) -> int:
        """Inferences a turn: the same on both sides, so that each runs the same schedule."""
        fastest, slowest = min(self._times()), max(self._times())
        wanted, most = math.ceil(TURN_S[self.mode] / fastest), int(LONGEST_TURN_S / slowest)
        if self.mode == "throughput":
            wave = max(side.requests for side in self.sides)
            return wave * max(2, round(min(max(wanted, THROUGHPUT_REQUESTS), most) / wave))
        is_cold = any(side.starts_cold for side in self.sides)
        if fastest >= RUNS_ALONE_S or (fastest >= MAY_RUN_ALONE_S and not is_cold):
            return 1
        return max(1, min(max(wanted, 2), most))

    def two_rounds(self, workers: Sequence[Worker]) -> list[Worker]:
        """ABBA or BAAB: random, and yet a steady drift cancels."""
        order = self._random.sample(list(workers), len(workers))
        return order + order[::-1]

    def profiled_rounds(self, count: int) -> int:
        return self._fitting(LEAST_ROUNDS, count, LEAST_WITHIN_S / 2)

    def take_turns(self, workers: Sequence[Worker], index: int) -> None:
        count = self.turn_size()
        # Two rough pairs clear most models. One that needs more is worth measuring closely.
        precision = self.job.rule.threshold(self.mode) / (2 if index < 2 else 4)
        wanted = max(LEAST_ROUNDS, math.ceil(LEAST_INFERENCES / count))
        least_rounds = self._fitting(wanted, count, LEAST_WITHIN_S)
        while (
            len(workers[0].turns) < least_rounds
            or self._owed(workers)
            or self._noisy(workers, precision)
        ):
            order = self.two_rounds(workers)
            if self._can_slice(workers, count):
                _sliced_round(order[:2])
                _sliced_round(order[2:])
                continue
            for worker in order:
                worker.add_turn(worker.infer(count), count > 1 and self.mode == "latency")

    def _can_slice(self, workers: Sequence[Worker], count: int) -> bool:
        return count == 1 and len(workers) == 2 and all(side.can_slice for side in self.sides)

    def _times(self) -> list[float]:
        return [side.inference_s for side in self.sides if side.inference_s]

    def _fitting(self, rounds: int, count: int, seconds: float) -> int:
        fit = int(seconds / (count * max(self._times())))
        return 2 * max(1, min(math.ceil(rounds / 2), fit // 2))

    def _owed(self, workers: Sequence[Worker]) -> bool:
        """`--iterations` and `-t`, spread over the pairs before the first look."""
        settings = self.job.settings
        pairs = looks(settings.max_pairs)[0]
        return any(
            count * pairs < settings.min_iterations or seconds * pairs < settings.min_time_s
            for count, seconds in (worker.measured for worker in workers)
        )

    def _noisy(self, workers: Sequence[Worker], precision: float) -> bool:
        """More rounds are cheaper than more processes, for as long as the rounds are the noise."""
        if len(workers) < 2:
            return False
        if any(worker.measured[1] > EXTRA_S + worker.load_s for worker in workers):
            return False
        field = "median_ms" if self.mode == "latency" else "wall_ms"
        logs = [
            math.log(getattr(b, field) / getattr(a, field))
            for a, b in zip(workers[0].turns, workers[1].turns, strict=True)
        ]
        centre = statistics.median(logs)
        deviation = 1.48 * statistics.median(abs(log - centre) for log in logs)
        error = 1.25 * deviation / math.sqrt(len(logs))  # of a median
        return error > max(precision, abs(centre) / 25)

    def _find_cold_starts(self, workers: Sequence[Worker]) -> None:
        ratios: dict[Worker, list[float]] = {worker: [] for worker in workers}
        for worker in list(workers) * 4:
            first, second = worker.infer(2, "warm-up")["ns"]
            ratios[worker].append(first / second)
        for worker, each in ratios.items():
            worker.side.starts_cold = sorted(each)[1] > COLD


def _sliced_round(workers: Sequence[Worker]) -> None:
    for worker in workers:
        worker.process.send("inference", "turn", count=1)
    tenth = min(worker.side.inference_s or 0 for worker in workers) / 10
    for worker, (reply, seconds) in in_slices(
        workers, min(max(tenth, SLICE_S[0]), SLICE_S[1])
    ).items():
        worker.add_turn(reply | {"ns": [seconds * 1e9], "wall_ms": seconds * 1000}, False)


def _calibrate(worker: Worker) -> None:
    side, count = worker.side, worker.side.requests
    reply = worker.infer(count, "warm-up")
    seconds, faults = reply["wall_ms"] / 1000 / count, reply["used"]["page_faults"]
    busy_cpus = reply["used"]["cpu_ms"] / reply["wall_ms"]
    is_long = seconds >= (RUNS_ALONE_S if busy_cpus < 1.1 else THREADS_SLICED_FROM_S)
    side.can_slice = is_long and busy_cpus > 0.8 and side.effective.get("device") == "CPU"
    if seconds < MAY_RUN_ALONE_S:  # a fast model's first few calls are far from its pace
        count *= math.ceil(MAY_RUN_ALONE_S / seconds / count)
        seconds = worker.infer(count, "warm-up")["wall_ms"] / 1000 / count
    side.inference_s = seconds
    is_settled = seconds >= RUNS_ALONE_S and faults <= SETTLED_FAULTS and side.requests == 1
    side.needs_warm_up = seconds < SLOW_S and not is_settled
