"""Brings what older releases stored up to today's form, in memory. Files are never rewritten.

No module outside store/ needs to know that older releases exist.
"""

from collections.abc import Callable
from typing import Any

from compare.records.samples import FORMAT
from compare.store import format_1, format_2, format_3

Json = dict[str, Any]
Migration = Callable[[Json], Json]

# Each migration, by the format that it starts from.
RUN_MIGRATIONS: dict[int, Migration] = {
    1: format_1.migrated_run,
    2: format_2.migrated_run,
    3: format_3.migrated_run,
}
RECORD_MIGRATIONS: dict[int, Migration] = {
    1: format_1.migrated_record,
    2: format_2.migrated_record,
    3: format_3.migrated_record,
}
# The METRICS_VERSION from which each of these metrics has meant what it means now.
MEANING_SINCE = {"rss": 2, "rss_growth": 2}


def format_of(data: Json) -> int:
    return data.get("format", 1)  # the samples of format 1 did not say


def migrated(data: Json, migrations: dict[int, Migration]) -> Json:
    for version in range(format_of(data), FORMAT):
        data = migrations[version](data) | {"format": version + 1}
    return data


def outdated_metrics(metrics_version: int) -> list[str]:
    """List the metrics that meant something else in samples of that version."""
    return [name for name, since in MEANING_SINCE.items() if since > metrics_version]


def migrated_report(report: Json) -> Json:
    """Add the fields that an older report.json lacks, and that a history needs."""
    skips = {format_2.SAME: "same", format_2.UNIMPLEMENTED: "unimplemented"}
    report.setdefault("checks", [])
    for build in report["builds"].values():
        build |= {key: build.get(key) for key in ("fingerprint", "code")}
    for model in report["models"]:
        model.setdefault("metrics_version", 1)
        model.setdefault("checks", [])
        model.setdefault("skipped", next((skips[n] for n in model["notes"] if n in skips), None))
        if model["error"]:
            model["error"].setdefault("cause", model["error"]["message"])
        for metric in model["metrics"].values():
            metric.setdefault("df", format_1.likely_df(model["pairs"]))
            metric.setdefault("error", format_3.standard_error(metric))
    return report
