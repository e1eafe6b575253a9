"""`--jobs`: measures several models at once, each in its own lane."""

import contextlib
import math
import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path

from compare import redaction
from compare.errors import Error, Stopped
from compare.executors.executor import Finished, HostExecutor, HostSetup
from compare.executors.journal import Journal
from compare.executors.lane import Lane, LaneDied, Started
from compare.hosts import cleanup, info
from compare.hosts.cores import Core, cores_of, shares_of
from compare.measure.model import failed_record
from compare.measure.passes.context import OnProgress
from compare.measure.schedule.method import MEMORY_HEADROOM, guessed_peak_mib
from compare.measure.session import check_cpus
from compare.models.graphs import size_of
from compare.records.jobs import Build, Job, Role
from compare.records.samples import Record

log = redaction.logger(__name__)


class Lanes(HostExecutor):
    """`measure` may be called from as many threads as there are lanes."""

    def __init__(self, setup: HostSetup) -> None:
        builds, settings = setup.builds, setup.settings
        shares = cores_by_lane(builds, settings.jobs, setup.max_threads)
        # An `extra_cmd` may build something, so let it run once alone first.
        at_once = 1 if any(build.extra_cmd for build in builds.values()) else len(shares)
        self._changed, self._entry_lock = threading.Condition(), threading.Lock()
        self._idle: list[Lane] = []
        self._reserved_mib: dict[Lane, float] = {}  # for each busy lane
        self.count = settings.jobs
        self._ending: BaseException | None = None
        self._stack = contextlib.ExitStack()
        try:
            # Each lane has its own watchdog, but the folders for their unmasked logs are ours.
            self._stack.enter_context(cleanup.watched())
            self._idle.extend(Lane(cores, setup) for cores in shares[:at_once])
            started = self._idle[0].wait_until_started()
            self.started = {r: replace(s, config=builds[r]) for r, s in started.builds.items()}
            self.files = started.files
            if not any(build.error for build in self.started.values()):
                self._idle.extend(Lane(cores, setup) for cores in shares[at_once:])
                _require_builds([lane.wait_until_started() for lane in self._idle[1:]])
        except BaseException:
            self.close()
            raise
        self._room_mib = MEMORY_HEADROOM * info.free_memory_mib()

    def measure_all(self, jobs: Sequence[Job], journal: Journal) -> Finished:
        """Measure the jobs. Those that were running when the last run died go first, and alone."""
        suspects = {job.id: job for job in jobs if journal.folder.deaths(job.id)}
        yield from (journal.attempt(job, self.measure) for job in suspects.values())
        with ThreadPoolExecutor(self.count) as pool:
            try:
                rest = (job for job in jobs if job.id not in suspects)
                futures = [pool.submit(journal.attempt, job, self.measure) for job in rest]
                yield from (future.result() for future in as_completed(futures))
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
                self.close()

    def close(self) -> None:
        """Close every lane. Threads in `measure` raise Stopped, or the error that ended the run."""
        with self._changed:
            self._ending = self._ending or Stopped("the run has ended")
            lanes = [*self._idle, *self._reserved_mib]
            self._changed.notify_all()
        for lane in lanes:
            lane.interrupt()
        for lane in lanes:
            lane.close()
        self._stack.close()

    def measure(
        self,
        job: Job,
        folder: Path,
        on_progress: OnProgress,
        stored: Record | None,
    ) -> Record:
        """Measure one model, once a lane and its memory are free."""
        for needed_mib in (_needed_mib(job), math.inf):
            record = self._measure_in_lane(needed_mib, job, folder, on_progress, stored)
            if not any(failure.hit_limit for failure in record.failures):
                break
            if needed_mib < math.inf:
                log.info("%s ran out of time or memory, and is tried again alone", job.name)
        return replace(record, host=info.this_host())

    def _measure_in_lane(
        self, mib: float, job: Job, folder: Path, on_progress: OnProgress, stored: Record | None
    ) -> Record:
        with self._reserved(mib) as lane:
            try:
                return lane.measure(job, folder.absolute(), on_progress, stored)
            except LaneDied:
                self._raise_if_closed()
                lane.restart()
                _require_builds([lane.wait_until_started()])
                return failed_record(job, "the process that measured it was killed", "harness")

    @contextlib.contextmanager
    def _reserved(self, mib: float) -> Iterator[Lane]:
        def can_go() -> bool:
            fits = sum(self._reserved_mib.values()) + mib <= self._room_mib
            return bool(self._ending or (self._idle and (fits or not self._reserved_mib)))

        # The outer lock stops small models overtaking a large one.
        with self._entry_lock, self._changed:
            self._changed.wait_for(can_go)
            self._raise_if_closed()
            self._reserved_mib[lane := self._idle.pop()] = mib
        try:
            yield lane
        except BaseException as error:  # the lane's state is unknown, so end the run
            self._ending = self._ending or error
            self.close()
            raise
        with self._changed:
            del self._reserved_mib[lane]
            self._idle.append(lane)
            self._changed.notify_all()

    def _raise_if_closed(self) -> None:
        if self._ending:
            raise self._ending


def cores_by_lane(builds: Mapping[Role, Build], lanes: int, threads: int) -> list[list[Core]]:
    if not hasattr(os, "sched_setaffinity"):
        raise Error("--jobs needs Linux; remove it")
    check_cpus(builds)
    pools = {frozenset(build.cpus or info.usable_cpus()) for build in builds.values()}
    if len(pools) > 1:
        raise Error("--jobs shares out one set of CPUs; give both builds the same `cpus`")
    if (limit := info.cpu_limit()) and lanes * threads > limit:
        raise Error(
            f"--jobs {lanes}: needs {lanes * threads} CPUs, and this container's quota is "
            f"{info.this_host().quota:g}; lower --jobs or `threads`"
        )
    return shares_of(cores_of(pools.pop() if pools else info.usable_cpus())[:limit], lanes, threads)


def _require_builds(lanes: Sequence[Started]) -> None:
    for error in filter(None, (build.error for each in lanes for build in each.builds.values())):
        raise Stopped(f"a build started for one job and not for another; try fewer --jobs: {error}")


def _needed_mib(job: Job) -> float:
    needed = 0.0
    for model in job.models.values():
        with contextlib.suppress(OSError, Error):  # the load reports an unreadable model
            needed += guessed_peak_mib(size_of(model.path) / 2**20)
    return needed
