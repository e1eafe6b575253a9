"""Where a change in speed went: by node, and by sums of nodes."""

import math
from dataclasses import dataclass, field
from typing import Literal

from compare.records.checks import Verdict
from compare.records.jobs import Role
from compare.records.samples import Node


@dataclass(frozen=True, slots=True)
class NodeGroup:
    """The nodes of each side that do the same part of the user's model."""

    op: str
    ref: list[str]
    target: list[str]
    sources: list[str]
    ref_us: float
    target_us: float
    ref_kernel: str
    target_kernel: str
    verdict: Verdict
    share: float | None  # its share of the model's change
    low: float | None = None
    high: float | None = None
    cause: str | None = None
    evidence: str = ""
    stream_us: dict[Role, list[float]] = field(default_factory=dict)
    # the nodes that `--debug` logged
    debugged: dict[Role, list[Node]] = field(default_factory=dict)
    phase: str | None = None  # the phase of the workload, if it has phases
    repeats: int = 1  # the number of layers that are summed in it
    pattern: str | None = None  # those layers' name, with * for the number

    @property
    def label(self) -> str:
        return self.op if self.repeats == 1 else f"{self.op} x{self.repeats}"

    @property
    def added_us(self) -> float:
        return self.target_us - self.ref_us


@dataclass(frozen=True, slots=True)
class Total:
    label: str
    groups: int
    ref_us: float
    target_us: float
    share: float | None
    phase: str | None = None

    @property
    def added_us(self) -> float:
        return self.target_us - self.ref_us


@dataclass(frozen=True)
class SharedCause:
    """An operator or a kernel change, over all the regressed models that it was blamed in."""

    kind: Literal["operator", "kernel"]
    label: str
    cause: str
    models: list[str]
    added_us: float
    slowdown: float  # the median fraction that it adds to those models

    @property
    def weight(self) -> float:
        """Its approximate contribution to the suite's geomean."""
        return math.log1p(self.slowdown) * len(self.models)


@dataclass(frozen=True)
class NodeDiff:
    groups: list[NodeGroup]  # by time added, most first
    change_us: float | None  # the model's own, from the unprofiled pairs, if it changed
    explained: float | None  # the fraction of that change that the nodes account for
    by_operator: list[Total]
    by_kernel_change: list[Total]
    by_outcome: list[Total]  # regressed, gained, new, gone and the rest
    is_too_fine: bool = False  # the profiler's own cost hides which nodes changed
    # The diff of each phase, worst first. The lists above combine all phases, and the other fields
    # are those of the worst phase.
    phases: "dict[str, NodeDiff]" = field(default_factory=dict)
    blameless: tuple[str, ...] = ()  # the phases that got no slower

    @property
    def gains(self) -> list[NodeGroup]:
        """The groups that got faster or went away, most first."""
        return self._having("improved")[::-1]

    @property
    def guilty(self) -> list[NodeGroup]:
        return self._having("regressed")

    def _having(self, verdict: Verdict) -> list[NodeGroup]:
        return [g for g in self.groups if g.verdict == verdict and g.phase not in self.blameless]
