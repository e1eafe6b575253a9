"""The figures of one build that was measured alone."""

from dataclasses import dataclass

from compare.errors import Exit
from compare.records.checks import Check, exit_code_of
from compare.records.samples import Record, Run


@dataclass(frozen=True)
class Figure:
    """The median, minimum and maximum over a build's processes."""

    value: float
    least: float
    most: float


@dataclass(frozen=True)
class Measured:
    record: Record
    figures: dict[str, Figure]


@dataclass(frozen=True)
class Measurement:
    """The result of measuring one build alone."""

    run: Run
    models: list[Measured]
    effective: dict[str, str]
    checks: list[Check]

    @property
    def exit_code(self) -> Exit:
        return exit_code_of(self.checks)
