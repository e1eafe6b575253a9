"""The one interface behind a local run, `--jobs` and a Dask cluster."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Generator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from compare.executors.journal import Journal
from compare.measure.passes.context import OnProgress
from compare.records.jobs import Build, Job, Role
from compare.records.options import Settings
from compare.records.samples import Record, StartedBuild

Finished = Generator[tuple[Job, Record], None, None]


@dataclass(frozen=True)
class HostSetup:
    """What a host needs in order to start a run's builds."""

    builds: dict[Role, Build]
    settings: Settings
    unchecked_options: Collection[str]  # ONNX Runtime option names that some build must know
    max_threads: int  # the largest thread count that any model asks for


class Executor(ABC):
    """Starts the builds on construction, and measures jobs until it is closed."""

    started: dict[Role, StartedBuild]
    files: dict[str, bytes]  # the builds' start-up logs, by name in the run's folder
    has_other_devices = False  # whether the run can continue after a device has died

    @abstractmethod
    def measure_all(self, jobs: Sequence[Job], journal: Journal) -> Finished:
        """Measure the jobs, and yield each with its record once the journal has stored it."""

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class HostExecutor(Executor):
    """An executor on this host, which a cluster's agent can also ask for one job at a time."""

    @abstractmethod
    def measure(
        self, job: Job, folder: Path, on_progress: OnProgress, stored: Record | None
    ) -> Record:
        """Measure one model, with its logs and captures under `folder`."""
