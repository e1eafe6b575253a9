"""What `selftest` found."""

import math
from dataclasses import dataclass, field

from compare.errors import Exit
from compare.records.samples import Host


@dataclass(frozen=True)
class Assumption:
    """One assumption that verdicts rest on."""

    claim: str
    holds: bool | None  # None where the build cannot show it
    evidence: str


@dataclass(frozen=True)
class Planted:
    """The trials of one planted slowdown. A size of 0 means identical builds."""

    size: float
    is_twin: bool  # the target was an unlike twin of the ref
    threshold: float
    trials: int
    flagged: int
    undecided: int
    error: float  # root mean square, as a fraction
    seconds: float  # per trial


@dataclass(frozen=True)
class Selftest:
    """The result of a selftest. `planted` is empty if the build could not run the first model."""

    build: str
    device: str
    host: Host
    mode: str
    checks: list[Assumption]
    noise: list[str]
    planted: list[Planted] = field(default_factory=list)
    spread: float = math.inf  # between pairs
    min_threshold: float = math.inf
    twin: list[str] = field(default_factory=list)  # how the twin differed

    @property
    def exit_code(self) -> Exit:
        return Exit.NOT_MEASURED if any(each.holds is False for each in self.checks) else Exit.OK
