"""The one pipeline for outputs: collect them from the first pair, then store or compare them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from compare.errors import ends_the_run
from compare.hosts.process import SideFailed
from compare.measure.budget import Budget
from compare.measure.outputs.saving import Archive, new_archive
from compare.measure.outputs.sources import LiveOutputs, OutputSource, StoredOutputs
from compare.measure.runners.runner import Runner
from compare.measure.runners.worker import Worker
from compare.measure.schedule.pairs import Collector, Schedule
from compare.records.jobs import ROLES, Job, Role, have_other_shapes, judging_model
from compare.records.outputs import Outputs, SavedOutputs
from compare.records.samples import Record
from compare.store.folder import outputs_file


class OutputCheck(ABC):
    """One model's check. A workload's subclass says which outputs to take and how to compare them.

    Either side may be live or stored, and a subclass sees both only as an OutputSource.
    """

    def __init__(self, job: Job, runners: Sequence[Runner], budget: Budget) -> None:
        self.job, self.runners, self.budget = job, runners, budget
        # A stored side's files may be gone, so a live side's model is preferred.
        self.model = job.models[runners[0].role if runners else "ref"]
        self.live: dict[Role, LiveOutputs] = {}
        is_asked_for = judging_model(job.models).check_outputs and not have_other_shapes(job.models)
        self.is_on = is_asked_for and all(runner.gives_outputs for runner in runners)

    @property
    def collector(self) -> Collector | None:
        return self.collect if self.is_on else None

    @abstractmethod
    def collect(self, workers: Sequence[Worker]) -> None:
        """Add each worker's side to `live`, once the first pair has taken its turns."""

    @abstractmethod
    def save(self, side: OutputSource, archive: Archive) -> SavedOutputs:
        """Store all that a later comparison may ask of a side."""

    @abstractmethod
    def compare(self, ref: OutputSource, target: OutputSource) -> Outputs: ...

    def store(self, record: Record, folder: Path) -> None:
        """Store the outputs of a build that is measured alone."""
        with new_archive(folder, outputs_file(self.job.id)) as archive:
            record.saved_outputs["ref"] = self.save(self.live["ref"], archive)

    def check(
        self, record: Record, folder: Path, schedule: Schedule, on_progress: Callable[[str], None]
    ) -> None:
        """Compare the two sides' outputs, and put the result in the record."""
        self.record, self.folder = record, folder
        self.schedule, self.on_progress = schedule, on_progress
        stored = {role: StoredOutputs(role, saved) for role, saved in record.saved_outputs.items()}
        sides: dict[Role, OutputSource] = {**self.live, **stored}
        record.saved_outputs = {}
        if why_not := _why_not_comparable(sides):
            record.outputs = Outputs([], problem=f"outputs were not checked: {why_not}")
            return
        try:
            record.outputs = self.compare(sides["ref"], sides["target"])
        except SideFailed as failed:
            if failed.side in self.live:
                raise
            record.failures.append(failed.failure)  # a stored side cannot be run again for blame
        except Exception as error:
            if ends_the_run(error):
                raise
            problem = f"the outputs could not be compared: {str(error) or repr(error)}"
            record.outputs = Outputs([], problem=problem)


def _why_not_comparable(sides: dict[Role, OutputSource]) -> str | None:
    for role in (role for role in ROLES if role not in sides):
        return f"the {role} was stored without them; measure it again"
    if len({side.inputs_digest for side in sides.values()} - {""}) > 1:
        return "the stored side had other inputs; measure it again"
    return None
