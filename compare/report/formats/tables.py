"""The comparison as a pandas table, and tables as CSV."""

import csv
import io
from typing import TYPE_CHECKING

from compare.records.metrics import METRICS
from compare.records.results import Comparison, MetricResult, ModelResult
from compare.report.wording import sentences, text, tokens, unchecked
from compare.report.wording.description import describe

if TYPE_CHECKING:
    import pandas

TableRow = dict[str, object]


def model_rows(comparison: Comparison) -> list[TableRow]:
    return [
        _row(row.model) | {"because": ",".join(row.model.because), "why": " | ".join(row.said)}
        for row in describe(comparison).rows
        if row.model
    ]


def metric_figures(name: str, result: MetricResult) -> dict[str, float | None]:
    """Return a metric's numbers, by their names in report.json and report.csv."""
    keys = ["ref", "target", "ratio", "low", "high"]
    if METRICS[name].scale == "difference":
        keys += ["difference", "difference_low", "difference_high"]
    return {key: getattr(result, key) for key in keys}


def frame(rows: list[TableRow]) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(rows)


def to_csv(rows: list[TableRow]) -> str:
    """Write CSV without pandas, whose import would add half a second to every run."""
    written = io.StringIO()
    columns = list(dict.fromkeys(key for row in rows for key in row))
    writer = csv.DictWriter(written, columns, lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    return written.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}"
    return text.spreadsheet(value) if isinstance(value, str) else value


def _row(model: ModelResult) -> TableRow:
    row: TableRow = {
        "id": model.id,
        "name": model.name,
        "verdict": model.verdict,
        "accepted": model.accepted,
        "method": model.record.method,
        "pairs": model.record.count,
        "outputs": model.outputs.verdict,
        "error": model.error and text.one_line(sentences.failure_message(model.error)),
    }
    for name, result in model.metrics.items():
        fields = {**metric_figures(name, result), "verdict": result.verdict}
        row |= {f"{name}_{key}": value for key, value in fields.items()}
    row["calls"] = model.calls.total if model.calls else None
    measures = ("requests", "matching", "max_error", "cosine", "top1", "worst_request")
    outputs = {key: getattr(model.outputs, key) for key in measures} | tokens.csv_fields(model)
    row |= {f"outputs_{key}": value for key, value in outputs.items()}
    skipped = (f"{c.name}: {unchecked.why(c, model)}" for c in model.checks if c.reason)
    return row | {"not_checked": text.one_line(" | ".join(skipped)) or None}
