"""The definition of a pass, and the context that it receives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from compare.analysis.model import Judged, judge_metrics
from compare.measure.outputs.check import OutputCheck
from compare.measure.runners.launchers import Launchers
from compare.measure.runners.runner import Runner
from compare.measure.schedule.pairs import Schedule
from compare.measure.workloads.base import Workload
from compare.records.jobs import Job
from compare.records.samples import Record

OnProgress = Callable[[str], None]


@dataclass
class Context:
    """A model that has been sampled. A pass adds what it finds to `record`."""

    job: Job
    workload: Workload
    launchers: Launchers
    schedule: Schedule
    outputs: OutputCheck
    record: Record
    folder: Path  # the run's
    on_progress: OnProgress

    @property
    def runners(self) -> Sequence[Runner]:
        return self.schedule.runners

    @property
    def captures(self) -> Path:
        return self.folder / "captures" / self.job.id

    @cached_property
    def judged(self) -> Judged | None:
        """The metrics' verdicts, or None for one build alone."""
        return judge_metrics(self.record, self.job.rule) if len(self.job.builds) == 2 else None


class Pass(NamedTuple):
    name: str
    is_wanted: Callable[[Context], bool]
    run: Callable[[Context], None]
    if_it_fails: str  # how the note begins
    needs_no_build: bool = False  # it also runs when both sides are stored
    takes_time: bool = True  # it is skipped when the budget has no room for a pair
