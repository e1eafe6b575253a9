"""Tells a leak from a cache that is still filling, by running on until memory levels off."""

from collections.abc import Callable, Sequence

from compare.measure.runners.worker import Worker
from compare.records import series
from compare.records.jobs import Job
from compare.records.metrics import METRICS

# While memory rises, each memory sample comes after this many times the calls of the last one.
SAMPLE_SPACING = 1.4
# Memory counts as leaking if it is still rising after both this time and this many calls.
LEAK_AFTER_S = 3.0
LEAK_AFTER_CALLS = 40
# It also counts as leaking once it has risen by this much.
LEAK_MIB = 512


class Growth:
    """Follows one model's memory, from pair to pair."""

    def __init__(self, job: Job) -> None:
        self._min_rise = job.model_rule().threshold("rss_growth") / 2
        self._sides_rise_alike = False  # an earlier pair ran on, and showed that they do
        self.has_risen = False  # in any process so far

    def follow(
        self, workers: Sequence[Worker], run_more: Callable[[], None], has_time: Callable[[], bool]
    ) -> None:
        """Run the workers on for as long as their memory rises."""
        if not self._is_rising(workers):
            return
        self.has_risen = True
        if self._sides_rise_alike and not self._differ(workers, series.recent_rise):
            for worker in workers:  # samples that stop short of the plateau would read as growth
                worker.memory.clear()
            return
        while self._is_rising(workers) and has_time() and not any(map(_is_leaking, workers)):
            calls = workers[0].calls * SAMPLE_SPACING
            while workers[0].calls < calls and has_time():
                run_more()
            sample_memory(workers)
        self._sides_rise_alike = self._rose_alike(workers)

    def _is_rising(self, workers: Sequence[Worker]) -> bool:
        return any(series.recent_rise(worker.memory) > self._min_rise for worker in workers)

    def _rose_alike(self, workers: Sequence[Worker]) -> bool:
        return len(workers) == 2 and not self._differ(workers, series.lasting_growth)

    def _differ(self, workers: Sequence[Worker], rate: series.Reducer) -> bool:
        """Whether the two sides' memory rises at rates that differ by half of what would matter."""
        slower, faster = sorted(rate(worker.memory) for worker in workers)
        share = METRICS["rss_growth"].floor_share / 2
        return faster - slower > max(self._min_rise, share * slower)


def sample_memory(workers: Sequence[Worker]) -> None:
    for worker in workers:
        worker.sample_memory()


def _is_leaking(worker: Worker) -> bool:
    resident = worker.memory["resident_mib"]
    is_long = worker.timed_s + worker.feeding_s >= LEAK_AFTER_S and worker.calls >= LEAK_AFTER_CALLS
    return is_long or resident[-1] - resident[0] >= LEAK_MIB
