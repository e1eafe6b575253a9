"""Measures on this host: one model at a time in this process, or several in lanes."""

from collections.abc import Sequence
from pathlib import Path

from compare.executors.executor import Finished, HostExecutor, HostSetup
from compare.executors.journal import Journal
from compare.executors.lanes import Lanes
from compare.measure.passes.context import OnProgress
from compare.measure.session import Session
from compare.records.jobs import Job
from compare.records.samples import Record


class OneAtATime(HostExecutor):
    def __init__(self, setup: HostSetup) -> None:
        self._session = Session(setup.builds, setup.settings, setup.unchecked_options)
        self.started, self.files = self._session.started, self._session.files

    def measure_all(self, jobs: Sequence[Job], journal: Journal) -> Finished:
        return (journal.attempt(job, self.measure) for job in jobs)

    def measure(
        self, job: Job, folder: Path, on_progress: OnProgress, stored: Record | None
    ) -> Record:
        return self._session.measure(job, folder, on_progress, stored)

    def close(self) -> None:
        self._session.close()


def on_this_host(setup: HostSetup) -> HostExecutor:
    return OneAtATime(setup) if setup.settings.jobs == 1 else Lanes(setup)
