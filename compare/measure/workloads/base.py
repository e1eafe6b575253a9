"""What a workload decides for the harness. The defaults suit one request that is repeated."""

import importlib
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from compare.analysis.model import Judged
from compare.errors import Error
from compare.measure.outputs.check import OutputCheck
from compare.measure.outputs.tensors import TensorCheck
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.launchers import Launcher, Launchers, runner_for
from compare.measure.runners.runner import Runner
from compare.measure.runners.worker import WorkerRunner
from compare.measure.schedule.turns import Turns
from compare.models.checking import with_inputs_checked
from compare.models.decoders.layout import AS_A_FUNCTION, looks_like_a_decoder, needs_an_encoder
from compare.models.fetch import Companions, no_companions
from compare.records.jobs import ROLES, Build, Job, Model, Role, have_other_shapes, judging_model
from compare.records.options import Settings
from compare.records.samples import Record
from compare.worker.registry import KINDS

DECODER_HINT = "this is a decoder, timed on one fixed call; --generate 128,32 times its generation"
ENCODER_DECODER_HINT = f"this is half of an encoder-decoder, timed on one call; {AS_A_FUNCTION}"


class Workload:
    """One model's workload. Its class methods serve planning, before there is a job."""

    worker_runner: type[WorkerRunner] = WorkerRunner  # owns its inputs, its series and its phases
    turns: type[Turns] = Turns  # owns its turns and its least number of calls
    output_check: type[OutputCheck] = TensorCheck  # owns the cases whose outputs are compared
    runs_one_graph = True  # the model's file is a graph, and a call runs nothing else
    calls_stand_alone = True  # a call can be replayed by itself, and so on a part of the model

    def __init__(self, job: Job) -> None:
        self.job = job

    @classmethod
    def check_entry(cls, model: Model, build: Build, settings: Settings) -> None:
        """Raise Error if the entry's keys are wrong, or do not suit the build or the options."""
        if KINDS[build.runtime].only_generates:
            raise Error(f"{build.runtime} only generates; add --generate 128,32")
        if model.max_kl is not None:
            raise Error("`tolerance` has kl, which only a generation has; remove it")

    @classmethod
    def companions(cls, model: Model) -> Companions:
        """Return what lists the files to download with a model, where its source has them."""
        return no_companions

    @classmethod
    def with_files_checked(cls, model: Model) -> Model:
        """Raise Error if the model's files do not fit its entry. Return it with what they show."""
        return with_inputs_checked(model, [model])

    @classmethod
    def settled(
        cls, sides: Mapping[Role, Model], builds: Mapping[Role, Build]
    ) -> dict[Role, Model]:
        """Settle whatever the live sides must agree on, once their files have been checked."""
        return dict(sides)

    def runners(self, launchers: Launchers, logs: Path, scratch: Path) -> list[Runner]:
        """Return a runner for each launcher. They share their inputs, and log to a file each."""
        inputs = dict.fromkeys(ROLES, Inputs(scratch))
        if have_other_shapes(self.job.models):
            inputs["target"] = Inputs(Path(tempfile.mkdtemp(dir=scratch)))
        return [
            self.runner(launcher, logs / f"{self.job.id}.{role}.log", inputs[role])
            for role, launcher in launchers.items()
        ]

    def runner(self, launcher: Launcher, log: Path, inputs: Inputs) -> Runner:
        return runner_for(self.job, launcher, log, inputs, self.worker_runner)

    def narrow_profile(self, record: Record, judged: Judged) -> None:
        """Note in the record which calls are worth profiling, if only some of them got slower."""

    def focus(self, record: Record, judged: Judged | None) -> Any:
        """Return the part of the workload to examine, for its workers' `StartOptions.focus`."""
        return None

    def unprofiled_ms(self, record: Record, role: Role) -> float | None:
        """Return the time of the profiled calls in the pairs, if that is not a metric's value."""
        return None

    def annotate(self, record: Record, runners: Sequence[Runner]) -> None:
        """Add what the reports need to know about the workload."""
        names = [each.name for each in record.inputs]
        if looks_like_a_decoder(names) and not judging_model(self.job.models).share:
            record.notes.append(ENCODER_DECODER_HINT if needs_an_encoder(names) else DECODER_HINT)


def workload_class(model: Model) -> type[Workload]:
    return importlib.import_module(f"compare.measure.workloads.{model.workload}").WORKLOAD


def workload_of(job: Job) -> Workload:
    """Return the job's workload. Planning has given both sides the same one."""
    return workload_class(next(iter(job.models.values())))(job)
