"""The comparison as a pandas table, and tables as CSV."""

from typing import TYPE_CHECKING

from compare.records.results import Comparison, ModelResult
from compare.report import text

if TYPE_CHECKING:
    import pandas

Row = dict[str, object]


def model_rows(comparison: Comparison) -> list[Row]:
    return [_row(model) for model in comparison.models]


def frame(rows: list[Row]) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(rows)


def csv(rows: list[Row]) -> str:
    safe = [
        {key: text.spreadsheet(v) if isinstance(v, str) else v for key, v in row.items()}
        for row in rows
    ]
    return frame(safe).to_csv(index=False, float_format="%.6g", lineterminator="\n")


def _row(model: ModelResult) -> Row:
    row: Row = {
        "id": model.id,
        "name": model.name,
        "verdict": model.verdict,
        "method": model.record.method,
        "pairs": len(model.record.pairs),
        "outputs": model.outputs.verdict,
        "error": model.error and text.one_line(model.error.message),
    }
    for name, result in model.metrics.items():
        for key in ("ref", "target", "ratio", "low", "high", "verdict"):
            row[f"{name}_{key}"] = getattr(result, key)
    return row
