"""The result of parsing a tool's log, and helpers that all parsers share."""

import math
import re
from dataclasses import dataclass, field
from decimal import Decimal

from compare.records.samples import Node

NUMBER = r"(\d{1,20}(?:\.\d{1,20})?(?:[eE][-+]?\d{1,2})?)"
TIME = rf"{NUMBER}[ \t]*(ns|us|ms|sec|s)\b"
MS = {"ns": 1e-6, "us": 1e-3, "ms": 1.0, "s": 1e3, "sec": 1e3}
CUT_OFF = "the log ends before its result"


@dataclass
class Parsed:
    """One benchmark's result. If `error` is set, it has no figures."""

    format: str
    name: str | None = None  # set if a log holds several benchmarks
    metrics: dict[str, float] = field(default_factory=dict)
    resolution: dict[str, float] = field(default_factory=dict)  # each metric's last printed digit
    facts: dict[str, float | str] = field(default_factory=dict)  # `build`, `iterations`...
    effective: dict[str, str] = field(default_factory=dict)
    timing: dict[str, str] = field(default_factory=dict)  # settings that change what is timed
    streams: list[list[Node]] = field(default_factory=list)
    error: str | None = None
    is_timed: bool = True

    @property
    def calls(self) -> int:
        """The number of timed calls, or 0 if the log does not say."""
        return int(float(self.facts.get("iterations", 0)))

    def take(self, metric: str, pattern: str, text: str, scale: float = 1.0) -> None:
        """Store the first match as a metric. A second group in the pattern gives its unit."""
        if match := re.search(pattern, text, re.MULTILINE):
            self.put(metric, match[1], MS[match[2]] if match.re.groups > 1 else scale)

    def put(self, metric: str, printed: str, scale: float = 1.0) -> None:
        value = float(printed) * scale
        if 0 < value < math.inf:  # 0 means too short to print, and is not a reading
            self.metrics[metric] = value
            self.resolution[metric] = 10.0 ** int(Decimal(printed).as_tuple().exponent) * scale

    def note(self, fact: str, pattern: str, text: str) -> None:
        if match := re.search(pattern, text, re.MULTILINE):
            is_number = re.fullmatch(NUMBER, match[1])
            value = float(match[1]) if is_number else match[1].strip()
            is_time = isinstance(value, float) and match.re.groups > 1
            self.facts[fact] = float(value) * MS[match[2]] if is_time else value


def failed(format: str, error: str, name: str | None = None) -> Parsed:
    return Parsed(format, name, error=" ".join(error.split())[-1500:])


def clock_seconds(text: str) -> float:
    """Convert h:mm:ss or m:ss, with an optional fraction, to seconds."""
    return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))


def is_number(value: object) -> bool:
    """Whether a JSON value is a plausible time or count."""
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < 1e30
