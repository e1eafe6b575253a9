"""Spreads jobs over a Dask cluster: one task per model, and `--jobs` at a time on each host."""

import contextlib
import functools
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, field, replace
from typing import Any

from compare import redaction
from compare.config.secrets import register_variables
from compare.errors import Error, Stopped
from compare.executors.cluster import agent
from compare.executors.cluster.agent import TaskInput, TaskResult
from compare.executors.cluster.transfer import file_sets_of
from compare.executors.executor import Executor, Finished, HostSetup
from compare.executors.journal import MAX_DEATHS, Journal
from compare.identity import build_changes
from compare.measure.model import failed_record
from compare.records.jobs import Job, Role
from compare.records.samples import StartedBuild

log = redaction.logger(__name__)

CONNECT_S = 15
POLL_S = 1.0


@dataclass(eq=False)
class _Task:
    given: TaskInput
    avoid: set[str] = field(default_factory=set)  # hosts that lack what the model requires
    deaths: int = 0
    fallback: TaskResult | None = None  # the result to use if no other host can run it


class Cluster(Executor):
    """Runs jobs on Dask workers. One host starts the builds at once, and the others on demand."""

    has_other_devices = True

    def __init__(self, address: str, setup: HostSetup) -> None:
        try:
            import distributed
        except ImportError:
            raise Error(
                "--scheduler needs Dask; install compare-perf with its `dask` extra"
            ) from None
        try:
            self._client = distributed.Client(address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise Error(
                f"--scheduler {address}: {error}; check that `dask scheduler` runs there"
            ) from None
        self._dask, self._dropped = distributed, set[str]()
        self._task_done = threading.Event()
        self._start = TaskInput(uuid.uuid4().hex, setup, file_sets_of(setup.builds.values(), ()))
        self.started: dict[Role, StartedBuild] = {}
        try:
            ((_, result),) = self._results(deque([_Task(self._start)]))
        except BaseException:
            self.close()
            raise
        self.started, self.files = result.started, result.files

    def close(self) -> None:
        with contextlib.suppress(Exception):  # unreachable workers close after a timeout
            if self._client.status == "running":
                self._client.run(agent.dismiss, self._start.run, on_error="ignore")
        self._client.close()

    def measure_all(self, jobs: Sequence[Job], journal: Journal) -> Finished:
        inputs = (replace(self._start, job=job, stored=journal.stored(job)) for job in jobs)
        for job, result in self._results(deque(map(_Task, inputs))):
            assert job and result.record
            journal.store(result.record, result.files)
            yield job, result.record

    def _results(self, waiting: deque[_Task]) -> Iterator[tuple[Job | None, TaskResult]]:
        # The future, worker and task in each (host, lane).
        running: dict[tuple[str, int], tuple[Any, str, _Task]] = {}
        last_busy = time.monotonic()
        while waiting or running:
            self._task_done.clear()
            workers = self._workers()
            for (host, lane), (future, worker, task) in list(running.items()):
                # A task is tied to its worker, so one whose worker has gone would wait for ever.
                if future.done() or worker not in workers:
                    del running[host, lane]
                    if result := self._settle(task, host, future):
                        yield task.given.job, result
                    else:
                        waiting.appendleft(task)
            # Use one worker per host, so that the host starts the builds only once.
            hosts = {host: worker for worker, host in workers.items() if host not in self._dropped}
            for task in [each for each in waiting if each.fallback and each.avoid >= hosts.keys()]:
                waiting.remove(task)
                yield task.given.job, task.fallback or TaskResult()
            places = (
                (host, lane) for lane in range(self._start.setup.settings.jobs) for host in hosts
            )
            for host, lane in (place for place in places if place not in running):
                if free := next((each for each in waiting if host not in each.avoid), None):
                    waiting.remove(free)
                    running[host, lane] = self._submit(free, hosts[host]), hosts[host], free
            if running:
                last_busy = time.monotonic()
                self._task_done.wait(POLL_S)
            elif waiting:
                self._wait_for_a_host(bool(workers), time.monotonic() - last_busy)

    def _workers(self) -> dict[str, str]:
        """Map each worker's address to its host."""
        try:
            if self._client.status != "running":
                raise OSError(self._client.status)
            addresses = sorted(self._client.nthreads())
        except (OSError, CancelledError) as error:
            raise Stopped(
                f"the scheduler is gone ({error}); start it again, and add --resume"
            ) from None
        return {each: self._dask.comm.get_address_host(each) for each in addresses}

    def _wait_for_a_host(self, has_workers: bool, waited_s: float) -> None:
        if has_workers or waited_s > self._start.setup.settings.timeout_s:
            raise Stopped(
                "the cluster has no usable host; start `dask worker` on one, and add --resume"
            )
        if waited_s < POLL_S:
            log.info("Waiting for a worker to join the cluster")
        time.sleep(POLL_S)

    def _submit(self, task: _Task, worker: str) -> Any:
        given, task.given = task.given, replace(task.given, sent={})
        models = given.job.models if given.job else {}
        live = (models[role] for role in given.setup.builds if role in models)
        file_sets = file_sets_of((), live, given.stored)
        # Wrap it in a partial, or Dask would search all of its data for nested tasks.
        call = functools.partial(agent.work, replace(given, file_sets=given.file_sets + file_sets))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._client.submit(
                call, key=f"compare-perf-{uuid.uuid4().hex}", workers=[worker]
            )
        future.add_done_callback(lambda _: self._task_done.set())
        return future

    def _settle(self, task: _Task, host: str, future: Any) -> TaskResult | None:
        """Return a finished task's result, or None if the task must be tried again."""
        job = task.given.job
        try:
            if not future.done():
                future.cancel()
            result: TaskResult = future.result()
        except (self._dask.KilledWorker, CancelledError):
            task.deaths += 1
            log.warning(
                "A worker on %s was lost, during %s", host, job.name if job else "the start"
            )
            return (
                self._failed(job, "the worker died under it twice")
                if task.deaths >= MAX_DEATHS
                else None
            )
        except (Error, OSError, ImportError) as error:
            if job is None:
                raise Error(f"on {host}: {error}") from None
            return self._drop(host, str(error))
        if result.missing:
            try:
                task.given = replace(task.given, sent={p.path: p.content() for p in result.missing})
            except Error as error:
                return self._failed(job, str(error))
            return None
        return self._accept_result(task, host, result) if job else result

    def _accept_result(self, task: _Task, host: str, result: TaskResult) -> TaskResult | None:
        for role, build in result.started.items():
            register_variables(build.variables)
            changed = build_changes(self.started[role], build, is_same_host=False)
            if build.error or changed:
                why = build.error or "; ".join(changed)
                return self._drop(host, f"its {role} is another build than the first host's: {why}")
        assert result.record
        if result.record.lost_its_device:
            task.deaths += 1
            self._drop(host, result.record.failures[0].message)
        if (result.record.skipped or result.record.lost_its_device) and task.deaths < MAX_DEATHS:
            task.avoid.add(host)
            task.fallback = result
            return None
        return result

    def _drop(self, host: str, why: str) -> TaskResult | None:
        log.warning("Going on without %s: %s", host, why)
        self._dropped.add(host)
        return None

    @staticmethod
    def _failed(job: Job | None, message: str) -> TaskResult:
        if job is None:
            raise Stopped(f"the builds could not be started on the cluster: {message}")
        return TaskResult(record=failed_record(job, message))
