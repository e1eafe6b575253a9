"""Migrates a run of format 3 to format 4."""

import math
from typing import Any

from compare.records.metrics import with_sums
from compare.stats.intervals import critical_t

Json = dict[str, Any]


def migrated_run(run: Json) -> Json:
    """Drop the default threshold of `latency_p99`, which was meant for a gate that was named."""
    rule = run["rule"]
    if "latency_p99" not in (*rule["gates"], *rule.get("overridden", ())):
        rule.get("thresholds", {}).pop("latency_p99", None)
    return run


def migrated_record(record: Json) -> Json:
    """Add `first_result`, which follows from readings that format 3 had."""
    of_pairs = [pair[role] for pair in record.get("pairs", []) for role in ("ref", "target")]
    alone = [each for side in record.get("readings", {}).values() for each in side]
    for reading in (*of_pairs, *alone):
        reading["metrics"] = with_sums(reading["metrics"])
    return record


def standard_error(metric: Json) -> float | None:
    """Recover a log-ratio's error from an older report.json, whose intervals were never widened."""
    if not (metric.get("low") and metric.get("df")):
        return None
    return math.log(metric["high"] / metric["low"]) / 2 / critical_t(metric["df"], 0.025)
