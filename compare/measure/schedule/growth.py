"""Tells a leak from a cache that is still filling, by running on until memory levels off."""

from collections.abc import Callable, Sequence

from compare.measure.runners.worker import Worker
from compare.records import series
from compare.records.jobs import Job
from compare.records.metrics import METRICS

# While memory rises, a pair runs on, this many times as long between one look and the next.
RUN_ON_FACTOR = 1.4
# It has not levelled off if it still rises after both of the first two, or has risen by the third.
RUN_ON_S, RUN_ON_CALLS, RUN_ON_MIB = 3.0, 40, 512


class Growth:
    def __init__(self, job: Job, is_stream: bool) -> None:
        self._is_stream, self._is_one_reading = is_stream, job.rule.is_about_answers
        self._least_rise = job.model_rule().threshold("rss_growth") / 2
        self._rises_alike = False  # a pair that ran on has shown both sides to do the same
        self.has_risen = False  # in any process so far

    def run_on(
        self, workers: Sequence[Worker], run_more: Callable[[], None], has_time: Callable[[], bool]
    ) -> None:
        watch_memory(workers)
        is_rising = not self._is_one_reading and self._is_rising(workers)
        self.has_risen |= is_rising
        if not is_rising:
            return
        if self._rises_alike and not self._are_apart(workers, series.recent_rise):
            for worker in workers:  # stopped short, it would read as growth
                worker.memory.clear()
            return
        while self._is_rising(workers) and has_time():
            if any(map(_has_run_long_enough, workers)):
                break
            calls = workers[0].calls * RUN_ON_FACTOR
            while workers[0].calls < calls and has_time():
                run_more()
            watch_memory(workers)
        is_paired = len(workers) == 2 and not self._is_stream
        self._rises_alike = is_paired and not self._are_apart(workers, series.lasting_growth)

    def _is_rising(self, workers: Sequence[Worker]) -> bool:
        if self._is_stream and len(workers) == 2:  # new shapes fill both sides' caches for long
            return self._are_apart(workers, series.recent_rise)
        return any(series.recent_rise(worker.memory) > self._least_rise for worker in workers)

    def _are_apart(self, workers: Sequence[Worker], rate: series.Reducer) -> bool:
        """Whether two sides' memory rises at rates that differ by half of what would matter."""
        slower, faster = sorted(rate(worker.memory) for worker in workers)
        share = METRICS["rss_growth"].floor_share / 2
        return faster - slower > max(self._least_rise, share * slower)


def watch_memory(workers: Sequence[Worker]) -> None:
    for worker in workers:
        worker.watch_memory()


def _has_run_long_enough(worker: Worker) -> bool:
    resident = worker.memory["resident_mib"]
    is_long = worker.timed_s + worker.feeding_s >= RUN_ON_S and worker.calls >= RUN_ON_CALLS
    return is_long or resident[-1] - resident[0] >= RUN_ON_MIB
