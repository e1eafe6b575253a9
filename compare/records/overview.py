"""Several targets against one ref."""

from dataclasses import dataclass, field

from compare.errors import Exit
from compare.records.results import Comparison, MetricResult, ModelResult
from compare.records.rule import Stage


@dataclass(frozen=True)
class Column:
    """One target."""

    name: str
    folder: str  # of its own run, within the overview's
    comparison: Comparison | None  # None until it has been attempted

    @property
    def exit_code(self) -> Exit:
        return self.comparison.exit_code if self.comparison else Exit.NOT_MEASURED

    @property
    def stage(self) -> Stage | None:
        return self.comparison.rule.stage if self.comparison else None

    @property
    def confirmation_folder(self) -> str:
        return f"{self.folder}-again"


@dataclass(frozen=True)
class OverviewRow:
    """One model."""

    id: str
    name: str
    results: list[ModelResult | None]  # by column
    best: int | None  # the column that is proven faster than every other


@dataclass(frozen=True)
class Advice:
    """What a sweep ends with. Its columns are confirmations, and so rest on new pairs."""

    winner: Column | None
    rejected: list[Column]  # they looked better than the winner, or than the ref, the first time
    ref_misses_limits: bool
    is_unfinished: bool  # a target has not been measured, or a likely winner has not been confirmed


@dataclass(frozen=True)
class Overview:
    columns: list[Column]
    rows: list[OverviewRow]  # worst first
    exit_code: Exit
    # By column, over the models that every target ran.
    geomeans: list[dict[str, MetricResult]] = field(default_factory=list)
    best: int | None = None  # the best column over all models
    advice: Advice | None = None

    @property
    def comparisons(self) -> list[Comparison]:
        return [column.comparison for column in self.columns if column.comparison]
