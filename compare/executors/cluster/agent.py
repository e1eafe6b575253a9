"""What runs on a cluster's worker. It keeps one run's builds started between its models."""

import contextlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from compare.errors import Error, Stopped
from compare.executors.cluster.transfer import FileSet, moved_build, moved_record
from compare.executors.executor import HostExecutor, HostSetup
from compare.executors.local import on_this_host
from compare.hosts.cleanup import scratch_folder
from compare.measure.session import contents
from compare.records.jobs import Job, Role
from compare.records.samples import Record, StartedBuild
from compare.version import __version__

# Dask's nanny sets these variables, which would change how a build runs.
DASKS_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MALLOC_TRIM_THRESHOLD_",
)
IDLE_S = 600  # close idle builds after this long, since the client may have died


@dataclass(frozen=True)
class TaskInput:
    """A task for an agent. If `job` is None, the agent only starts the builds."""

    run: str
    setup: HostSetup
    file_sets: list[FileSet]
    job: Job | None = None
    stored: Record | None = None
    sent: dict[str, dict[str, bytes]] = field(default_factory=dict)  # by a file set's path
    version: str = __version__


@dataclass(frozen=True)
class TaskResult:
    started: dict[Role, StartedBuild] = field(default_factory=dict)
    missing: list[FileSet] = field(default_factory=list)  # files that the client must send first
    record: Record | None = None
    files: dict[str, bytes] = field(default_factory=dict)  # by name within the run's folder


class _Agent:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._users = 0  # tasks that are using the session
        self._run, self._dismissed = "", set[str]()
        self._session: HostExecutor | None = None
        self._idle: threading.Timer | None = None

    def work(self, given: TaskInput) -> TaskResult:
        if given.version != __version__:
            raise Error(f"it has compare-perf {__version__}; install {given.version} there")
        with self._changed:
            places = {p.path: p.found_here(given.sent.get(p.path)) or "" for p in given.file_sets}
        if missing := [file_set for file_set in given.file_sets if not places[file_set.path]]:
            return TaskResult(missing=missing)
        with self._using(given, places) as session:
            return self._result(given, session, places)

    def dismiss(self, run: str) -> None:
        """End a run on this worker. A model that is being measured stops at its next pair."""
        self._dismissed.add(run)
        if run == self._run:
            self._close_if_idle(wait_s=0)

    @contextlib.contextmanager
    def _using(self, given: TaskInput, places: dict[str, str]) -> Iterator[HostExecutor]:
        def has_room() -> bool:
            return self._users < (given.setup.settings.jobs if self._run == given.run else 1)

        with self._changed:
            self._changed.wait_for(has_room)
            session = self._session_for(given, places)
            self._users += 1
        try:
            yield session
        finally:
            with self._changed:
                self._users -= 1
                self._changed.notify_all()
                self._close_after(0 if given.run in self._dismissed else IDLE_S)

    def _result(
        self, given: TaskInput, session: HostExecutor, places: dict[str, str]
    ) -> TaskResult:
        def go_on(_: str) -> None:
            if given.run in self._dismissed:
                raise Stopped("the run has ended")

        if given.job is None or any(build.error for build in session.started.values()):
            return TaskResult(session.started, files=session.files)
        models = {role: model.with_files_moved(places) for role, model in given.job.models.items()}
        builds = given.job.builds | {role: each.config for role, each in session.started.items()}
        with scratch_folder() as folder:
            (folder / "logs").mkdir()
            job = replace(given.job, models=models, builds=builds)
            stored = given.stored and moved_record(given.stored, places)
            record = session.measure(job, folder, go_on, stored)
            return TaskResult(
                session.started, [], replace(record, models=given.job.models), contents(folder)
            )

    def _session_for(self, given: TaskInput, places: dict[str, str]) -> HostExecutor:
        if self._session is None or self._run != given.run:
            self._close()
            builds = {
                role: moved_build(build, places) for role, build in given.setup.builds.items()
            }
            hidden = {name: os.environ.pop(name) for name in DASKS_VARIABLES if name in os.environ}
            try:
                self._session = on_this_host(replace(given.setup, builds=builds))
            finally:
                os.environ.update(hidden)
            self._run = given.run
        return self._session

    def _close_after(self, seconds: float) -> None:
        if self._idle:
            self._idle.cancel()
        self._idle = threading.Timer(seconds, self._close_if_idle)
        self._idle.daemon = True
        self._idle.start()

    def _close_if_idle(self, wait_s: float = 1) -> None:
        if self._changed.acquire(timeout=wait_s):
            try:
                if not self._users:
                    self._close()
            finally:
                self._changed.release()

    def _close(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()


_AGENT = _Agent()


def work(given: TaskInput) -> TaskResult:
    if given.setup.settings.jobs > 1:
        from distributed import secede

        secede()  # free Dask's thread for the next task, since this one only waits for a lane
    return _AGENT.work(given)


def dismiss(run: str) -> None:
    _AGENT.dismiss(run)
