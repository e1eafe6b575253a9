"""Several targets against one ref."""

from dataclasses import dataclass

from compare.errors import Exit
from compare.records.results import Comparison, ModelResult


@dataclass(frozen=True)
class Column:
    """One target."""

    name: str
    folder: str  # of its own run, within the overview's
    comparison: Comparison | None  # None until it has been attempted

    @property
    def exit_code(self) -> Exit:
        return self.comparison.exit_code if self.comparison else Exit.NOT_MEASURED


@dataclass(frozen=True)
class OverviewRow:
    """One model."""

    id: str
    name: str
    results: list[ModelResult | None]  # by column
    best: int | None  # the column that is proven faster than every other


@dataclass(frozen=True)
class Overview:
    columns: list[Column]
    rows: list[OverviewRow]  # worst first
    exit_code: Exit

    @property
    def comparisons(self) -> list[Comparison]:
        return [column.comparison for column in self.columns if column.comparison]
