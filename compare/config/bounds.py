"""`--limit METRIC=VALUE`."""

import re
from collections.abc import Sequence

from compare.errors import Error, suggest
from compare.records.metrics import METRICS

_SIZES = {"kib": 1 / 1024, "mib": 1.0, "gib": 1024.0}
_SIZES |= {"kb": 1e3 / 2**20, "mb": 1e6 / 2**20, "gb": 1e9 / 2**20}
# By a metric's unit: what each way to write a value is worth in that unit.
UNITS = {
    "ms": {"us": 0.001, "\N{MICRO SIGN}s": 0.001, "ms": 1.0, "s": 1000.0},
    "MiB": _SIZES,
    "MiB per 1,000 inferences": _SIZES,
    "1/s": {"/s": 1.0},
    "%": {"%": 1.0},
}


def read_bounds(terms: Sequence[str]) -> dict[str, float]:
    """Parse the limits by metric. A bare number is in the metric's own unit."""
    bounds = {}
    for term in terms:
        name, _, text = (part.strip() for part in term.lower().rpartition("="))
        if not name:
            raise Error(f"--limit {term}: expected METRIC=VALUE, as in latency_p99=20ms")
        if name not in METRICS:
            raise Error(f"--limit: no metric '{name}'; {suggest(name, METRICS)}")
        unit = METRICS[name].unit
        factors = {"": 1.0, **UNITS.get(unit, {})}
        match = re.fullmatch(r"(\d{1,15}\.?\d*|\.\d+)\s*(.*)", text)
        if not match or match[2] not in factors or not float(match[1]):
            raise Error(
                f"--limit {term}: {name} is in {unit}; give a number above zero, in that unit"
            )
        bounds[name] = float(match[1]) * factors[match[2]]
    return bounds
