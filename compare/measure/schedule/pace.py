"""Chooses the number of calls in a turn, from what warm-up shows of each side.

A machine's speed varies within tens of milliseconds, so shorter turns cancel more noise. But the
first call after a switch finds cold caches, and is left out if it is slower.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from compare.hosts.threads import CAN_SEE_WAITS
from compare.measure.runners.runner import Runner
from compare.measure.runners.worker import Worker
from compare.records.options import Settings
from compare.records.rule import MIN_PAIRS
from compare.records.series import Series

TURN_S = {"latency": 0.005, "throughput": 0.05}
MAX_TURN_S = 0.2  # for the slower side
THROUGHPUT_CALLS = 20  # so that filling and draining the queue is a small part of a turn
LAUNCH_S = 0.4  # the time of the calls in a whole launch of a tool; shorter ones pair better
# A turn can be a single call from the first time if caches stay warm, and always from the second.
MAY_RUN_ALONE_S = 0.002
RUNS_ALONE_S = 0.02
COLD = 1.04
# A side has no cold start if 2 of its 4 probes show none.
COLD_TRIES = 4
WARM_TRIES = 2
CALIBRATION_S = 0.005
# A long call is cut into about ten slices within these limits, which adds up to 4% to both sides'
# times. Several threads take longer to stop, so their calls are sliced only from 50 ms.
SLICE_S = (0.01, 0.04)
THREADS_SLICED_FROM_S = 0.05
SLOW_S = 0.25  # a call this long warms itself up


@dataclass
class _Calibration:
    """What a side's first process showed."""

    needs_warm_up: bool
    can_slice: bool  # its call is long, and keeps the CPU busy
    feeding_s: float  # the time that it takes to make a request
    starts_cold: bool = False  # its first call after a switch is plainly slow


class Pace:
    def __init__(self, settings: Settings, runners: Sequence[Runner], max_calls: float) -> None:
        """Set up the pace. `max_calls` is the workload's own limit on the calls in a turn."""
        self._settings, self._runners, self._max_calls = settings, runners, max_calls
        self._calibrations: dict[Runner, _Calibration] = {}
        self.has_a_rate = any(runner.side.model.rate for runner in runners)

    @property
    def slowest_s(self) -> float:
        return max(self._call_times())

    def warm_up(self, workers: Sequence[Worker]) -> None:
        """Warm the workers up, and calibrate each side on its first process."""
        new = [worker for worker in workers if worker.runner not in self._calibrations]
        for worker in workers:
            if worker in new:
                self._calibrations[worker.runner] = _calibrate(worker)
            elif self._calibrations[worker.runner].needs_warm_up:
                worker.warm_up(max(self.turn_size() // 2, worker.runner.parallel))
        is_in_doubt = (
            not self.has_a_rate and MAY_RUN_ALONE_S <= min(self._call_times()) < RUNS_ALONE_S
        )
        if new and is_in_doubt and self._settings.mode == "latency":
            self._find_cold_starts(workers)

    def turn_size(self) -> int:
        """Return the number of calls in a turn, which is the same on both sides."""
        mode, fastest = self._settings.mode, min(self._call_times())
        feeding_s = min(each.feeding_s for each in self._calibrations.values())
        wanted = math.ceil(TURN_S[mode] / (fastest + feeding_s))
        most = int(MAX_TURN_S / self.slowest_s)
        wanted = int(min(wanted, self._max_calls))
        if mode == "throughput":
            wave = max(runner.parallel for runner in self._runners)
            return wave * max(2, round(min(max(wanted, THROUGHPUT_CALLS), most) / wave))
        is_cold = any(calibration.starts_cold for calibration in self._calibrations.values())
        if fastest >= RUNS_ALONE_S or (fastest >= MAY_RUN_ALONE_S and not is_cold):
            return 1
        return max(1, min(max(wanted, 2), most))

    def slice_s(self, workers: Sequence[Worker]) -> float | None:
        """Return the length of a slice, or None if calls should run whole."""
        can_slice = all(self._calibrations[worker.runner].can_slice for worker in workers)
        if self.has_a_rate or not (can_slice and len(workers) == 2 and self.turn_size() == 1):
            return None
        return slice_of(min(self._call_times()))

    def launch_size(self, min_calls: int = 0, seconds: float = LAUNCH_S) -> int | None:
        """Return the number of calls in a tool's launch, or None while no call time is known."""
        settings = self._settings
        rates = [1 / runner.inference_s for runner in self._runners if runner.inference_s]
        if not rates:
            return None
        # `-t` is spread over the launches after the first, up to the fewest that can pass.
        launches = max(1, min(MIN_PAIRS, settings.max_pairs) - 1)
        owed = max(settings.min_time_s * max(rates), settings.min_iterations) / launches
        usual = seconds * min(max(rates), 5 * min(rates))
        return math.ceil(max(2, min_calls, owed, usual))

    def _call_times(self) -> list[float]:
        return [runner.call_s for runner in self._calibrations]

    def _find_cold_starts(self, workers: Sequence[Worker]) -> None:
        warm = dict.fromkeys(workers, 0)
        for _ in range(COLD_TRIES):
            for worker in workers:
                first, second = worker.warm_up(2)["call_ms"]
                warm[worker] += first <= COLD * second
            if min(warm.values()) >= WARM_TRIES:
                return
        for worker, count in warm.items():
            self._calibrations[worker.runner].starts_cold = count < WARM_TRIES


def is_worth_slicing(turn: Series, runner: Runner) -> bool:
    """Whether a turn's calls are long, and keep the CPU busy."""
    (wall_ms,), (cpu_ms,) = turn["wall_ms"], turn["cpu_ms"]
    seconds, busy_cpus = wall_ms / 1000 / len(turn["call_ms"]), cpu_ms / wall_ms
    is_long = seconds >= (RUNS_ALONE_S if busy_cpus < 1.1 else THREADS_SLICED_FROM_S)
    return is_long and busy_cpus > 0.8 and runner.traits.cpu_only and CAN_SEE_WAITS


def slice_of(call_s: float) -> float:
    return min(max(call_s / 10, SLICE_S[0]), SLICE_S[1])


def _calibrate(worker: Worker) -> _Calibration:
    """Probe how a side behaves, and set its runner's `inference_s`."""
    runner, count = worker.runner, worker.runner.parallel
    series = worker.warm_up(count)
    seconds = (series["wall_ms"][0] + series["feeding_ms"][0]) / 1000 / count
    can_slice = is_worth_slicing(series, runner)
    if seconds < CALIBRATION_S:  # a fast model's first few calls are much slower than the rest
        count *= math.ceil(CALIBRATION_S / seconds / count)
        series = worker.warm_up(count)
    runner.inference_s, feeding_s = (series[n][0] / 1000 / count for n in ("wall_ms", "feeding_ms"))
    return _Calibration(runner.inference_s < SLOW_S, can_slice, feeding_s)
