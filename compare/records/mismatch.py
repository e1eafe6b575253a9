"""A difference between two outputs that has no numeric size. It is part of the stored format."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Mismatch:
    """`found` and `wanted` are the two shapes, or the numbers of changed and of all strings."""

    kind: Literal["missing", "extra", "shape", "strings", "form", "lost infinity", "new NaN"]
    found: list[int] = field(default_factory=list)
    wanted: list[int] = field(default_factory=list)
    step: int = 0  # of the workload, where each step has outputs of its own
