"""Stores each model in the run's folder as it ends, and counts the attempts that never ended."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from compare.hosts.cleanup import scratch_folder
from compare.measure.model import failed_record
from compare.measure.passes.context import OnProgress
from compare.records.jobs import Job
from compare.records.samples import Record
from compare.store.folder import RunFolder

# A model is given up once the run, a cluster's worker or a device has died this often during it.
MAX_DEATHS = 2

Measure = Callable[[Job, Path, OnProgress, Record | None], Record]


@dataclass(frozen=True)
class Journal:
    folder: RunFolder
    stored: Callable[[Job], Record | None]  # returns a model's record from the stored sides
    on_progress: Callable[[str, str], None]  # takes a model's name, and what is being done

    def attempt(self, job: Job, measure: Measure) -> tuple[Job, Record]:
        """Measure and store one model, unless the run has died during it too often."""
        folder = self.folder
        folder.require_run()
        try:
            if (deaths := folder.begin_attempt(job.id)) < MAX_DEATHS:
                on_progress = functools.partial(self.on_progress, job.name)
                with self._staging() as scratch:
                    record = measure(job, scratch, on_progress, self.stored(job))
            else:
                message = f"the run or its device died {deaths} times in a row during it"
                record = failed_record(job, message)
            self.store(record, {})
            if not record.lost_its_device:
                folder.end_attempt(job.id)
        except BaseException:  # an interrupt or a full disk does not count as a death
            folder.end_attempt(job.id)
            raise
        return job, record

    def store(self, record: Record, files: dict[str, bytes]) -> None:
        self.folder.require_run()
        self.folder.write_all(files)
        self.folder.write_record(record)

    @contextlib.contextmanager
    def _staging(self) -> Iterator[Path]:
        """Give a model a folder for its logs, so that none reaches the run's folder unmasked."""
        with scratch_folder() as scratch:
            try:
                yield scratch
            finally:
                if self.folder.holds_a_run:
                    self.folder.copy_from(scratch)
