"""What runs on a cluster's worker. It keeps one run's builds started between its models."""

import os
import threading
from dataclasses import dataclass, field, replace

from compare.errors import Error
from compare.measure.leftovers import scratch_folder
from compare.measure.parcels import Parcel, moved_build, moved_model
from compare.measure.station import Station, contents
from compare.records.jobs import Build, Job, Role, Settings
from compare.records.samples import Record, StartedBuild
from compare.version import __version__

# Dask's nanny sets these, and a build would follow them.
DASKS_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MALLOC_TRIM_THRESHOLD_",
)
IDLE_S = 600  # after which the builds are closed, since the client may be dead


@dataclass(frozen=True)
class Order:
    """With no `job`, it only starts the builds."""

    run: str
    builds: dict[Role, Build]
    settings: Settings
    parcels: list[Parcel]
    job: Job | None = None
    stored: Record | None = None
    sent: dict[str, dict[str, bytes]] = field(default_factory=dict)  # by a parcel's path
    version: str = __version__


@dataclass(frozen=True)
class Answer:
    started: dict[Role, StartedBuild] = field(default_factory=dict)
    missing: list[Parcel] = field(default_factory=list)  # to be sent
    record: Record | None = None
    files: dict[str, bytes] = field(default_factory=dict)  # by name within the run's folder


class _Desk:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._run, self._dismissed = "", set[str]()
        self._station: Station | None = None
        self._idle: threading.Timer | None = None

    def work(self, order: Order) -> Answer:
        if order.version != __version__:
            raise Error(f"it has compare-perf {__version__}; install {order.version} there")
        places = {p.path: p.found_here(order.sent.get(p.path)) or "" for p in order.parcels}
        if missing := [parcel for parcel in order.parcels if not places[parcel.path]]:
            return Answer(missing=missing)
        with self._lock:
            if self._idle:
                self._idle.cancel()
            hidden = {name: os.environ.pop(name) for name in DASKS_VARIABLES if name in os.environ}
            try:
                return self._answer(order, self._station_for(order, places), places)
            finally:
                os.environ.update(hidden)
                self._idle = threading.Timer(
                    0 if order.run in self._dismissed else IDLE_S, self._close_if_idle
                )
                self._idle.daemon = True
                self._idle.start()

    def dismiss(self, run: str) -> None:
        """A model that is being measured stops at its next pair."""
        self._dismissed.add(run)
        if run == self._run:
            self._close_if_idle(wait_s=0)

    def _answer(self, order: Order, station: Station, places: dict[str, str]) -> Answer:
        def go_on(_: str) -> None:
            if order.run in self._dismissed:
                raise Error("the run has ended")

        if order.job is None or any(build.error for build in station.started.values()):
            return Answer(station.started, files=station.files)
        models = {role: moved_model(model, places) for role, model in order.job.models.items()}
        builds = order.job.builds | {role: each.build for role, each in station.launchers.items()}
        with scratch_folder() as folder:
            (folder / "logs").mkdir()
            record = station.measure(
                replace(order.job, models=models, builds=builds), folder, go_on, order.stored
            )
            return Answer(
                station.started, [], replace(record, models=order.job.models), contents(folder)
            )

    def _station_for(self, order: Order, places: dict[str, str]) -> Station:
        if self._station is None or self._run != order.run:
            self._close()
            builds = {role: moved_build(build, places) for role, build in order.builds.items()}
            self._run, self._station = order.run, Station(builds, order.settings)
        return self._station

    def _close_if_idle(self, wait_s: float = 1) -> None:
        if self._lock.acquire(timeout=wait_s):
            try:
                self._close()
            finally:
                self._lock.release()

    def _close(self) -> None:
        station, self._station = self._station, None
        if station:
            station.close()


_DESK = _Desk()


def work(order: Order) -> Answer:
    return _DESK.work(order)


def dismiss(run: str) -> None:
    _DESK.dismiss(run)
