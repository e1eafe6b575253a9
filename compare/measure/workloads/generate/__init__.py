"""The workload of a language model: a pass over a prompt, and then one token at a time."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from compare.analysis.model import Judged
from compare.errors import Error
from compare.measure.workloads.base import Workload
from compare.measure.workloads.generate.laps import Laps
from compare.measure.workloads.generate.runner import GeneratingRunner
from compare.measure.workloads.generate.tokens import TokenCheck
from compare.models.decoders import folders
from compare.models.decoders.prompts import with_one_prompt
from compare.models.fetch import Companions
from compare.records.jobs import Build, Model, Role
from compare.records.metrics import phases
from compare.records.options import Settings
from compare.records.samples import Record


class Generating(Workload):
    worker_runner = GeneratingRunner
    turns = Laps
    output_check = TokenCheck
    calls_stand_alone = False  # each step needs the cache that the step before it left

    @classmethod
    def check_entry(cls, model: Model, build: Build, settings: Settings) -> None:
        for key in ("shapes", "inputs", "expected", "score", "rate"):
            if getattr(model, key):
                raise Error(f"`{key}` would do nothing beside `generate`; remove one of them")
        if settings.mode == "throughput":
            raise Error("`generate` runs one sequence at a time; remove --tput")

    @classmethod
    def companions(cls, model: Model) -> Companions:
        return folders.files_to_fetch

    @classmethod
    def with_files_checked(cls, model: Model) -> Model:
        assert model.generate
        files = folders.files_beside(Path(model.path))
        return replace(model, generate=replace(model.generate, files=files))

    @classmethod
    def settled(
        cls, sides: Mapping[Role, Model], builds: Mapping[Role, Build]
    ) -> dict[Role, Model]:
        return with_one_prompt(sides, builds)

    def focus(self, record: Record, judged: Judged | None) -> str:
        """Return the phase that got slowest."""
        metrics = judged.metrics if judged else {}
        ratios = {name: metrics[name].ratio or 1 for name in phases() if name in metrics}
        return max(ratios, key=ratios.__getitem__, default="")


WORKLOAD = Generating
