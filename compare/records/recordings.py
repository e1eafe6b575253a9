"""What was recorded of a program's models. `record` imports this, so it must stay light."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

RECORDING = "recording.yaml"  # the list of models in a folder that `record` wrote


@dataclass
class RecordedModel:
    """One model, with one set of settings and of inputs, over all of a program's processes."""

    name: str
    runtime: str
    file: Path | None  # None if it could not be saved
    settings: dict[str, Any]  # keys of an entry
    calls: int = 0
    seconds: float = 0.0
    requests: list[Path] = field(default_factory=list)  # the smallest first

    @property
    def can_be_replayed(self) -> bool:
        return bool(self.file and self.requests)


@dataclass(frozen=True)
class Recording:
    models: list[RecordedModel]  # in the order that they were loaded
    missed: list[str]  # what was seen, and could not be recorded

    def share_of(self, model: RecordedModel) -> float:
        return model.seconds / (sum(each.seconds for each in self.models) or 1)
