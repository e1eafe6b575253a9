"""report.html: one file that needs no network. The table reads without scripts, too."""

import math
from typing import Any

from compare.records.metrics import METRICS, threshold_text
from compare.records.results import Comparison, MetricResult, ModelResult
from compare.report.formats.html_details import MAX_LABEL_LENGTH, details
from compare.report.formats.templating import fill
from compare.report.wording import figures, operators, sentences, text
from compare.report.wording.description import ABSOLUTE, Change, Row, describe

MAX_FINDINGS = 3
FILES = ("report.md", "report.json", "report.csv", "junit.xml")
TICKS = (1.01, 1.02, 1.05, 1.1, 1.2, 1.3, 1.5, 2, 4, 8)
TICK_WIDTH = 24  # a label's width, in percent of the narrowest plot
SYMBOLS = {"regressed": "▲", "improved": "▼", "unchanged": "●", "inconclusive": "◇", "failed": "✕"}


class Axis:
    """Ratios on a log scale, as percentages of the forest plot's width."""

    def __init__(self, results: list[MetricResult], threshold: float) -> None:
        # The estimates set the range, so that one wide interval does not squeeze the others.
        logs = [math.log(each.ratio) for each in results if each.ratio]
        least, most = 2 * math.log1p(threshold), math.log(TICKS[-1]) * 1.1
        self.low = -min(most, max(least, -1.35 * min(logs, default=0)))
        self.high = min(most, max(least, 1.35 * max(logs, default=0)))
        self.band = [self.place(max(1 - threshold, 1e-3)), self.place(1 + threshold)]

    def place(self, ratio: float) -> float:
        fraction = (math.log(ratio) - self.low) / (self.high - self.low)
        return round(2 + 96 * min(max(fraction, 0), 1), 1)

    def ticks(self) -> list[tuple[float, str]]:
        ticks = [(self.place(1), "0")]
        for ratio in [
            *TICKS,
            *(max(2 - tick, 1 / tick) if tick > 1.5 else 2 - tick for tick in TICKS),
        ]:
            place = self.place(ratio)
            is_inside = TICK_WIDTH / 2 <= place <= 100 - TICK_WIDTH / 2
            if is_inside and all(abs(place - other) >= TICK_WIDTH for other, _ in ticks):
                ticks.append((place, f"{ratio - 1:+.0%}"))
        return ticks


def render(comparison: Comparison) -> str:
    said, main, models = describe(comparison), comparison.main, comparison.models
    results = [model.metrics[main] for model in models if main in model.metrics]
    axis = Axis(results, comparison.rule.threshold(main))
    rows = [_row(row, said.columns, axis) for row in said.rows]
    is_one_of_several = comparison.rule.targets > 1 or bool(comparison.rule.stage)
    return fill(
        "report.html",
        said=said,
        headline=said.headline,
        run=comparison.run,
        files=FILES,
        has_overview=is_one_of_several and not comparison.run.is_merged,  # or it is a copy
        absolute=ABSOLUTE,
        worst=[row for row, m in zip(rows, models, strict=True) if m.exit_code][:MAX_FINDINGS],
        threshold=threshold_text(main, comparison.rule.threshold(main)),
        outputs=said.view.outputs_table(models),
        operators_header=operators.HEADER,
        operators=operators.rows(comparison),
        axis=axis,
        symbols=SYMBOLS,
        verdicts=list(dict.fromkeys(model.verdict for model in models)),
        rows=rows,
        mean=said.geomean and _row(said.geomean, said.columns, axis),
        details=details(said),
    )


def _row(row: Row, columns: list[str], axis: Axis) -> dict[str, Any]:
    model, result, unit = row.model, row.changes[0].result, METRICS[columns[0]].unit
    guilty = model.guilty if model and model.verdict == "regressed" else []
    causes = (fact.words for fact in row.facts if fact.kind in ("cause", "node"))
    cells = {
        "id": model and model.id,
        "name": row.name,
        "verdict": row.verdict,
        "kind": row.kind,
        "blamed": text.shortened(sentences.node_title(guilty[0]), MAX_LABEL_LENGTH)
        if guilty
        else "",
        "quoted": _quoted(model) if model else "",
        "cause": text.shortened(text.one_line(next(causes, "")), MAX_LABEL_LENGTH),
        "changes": [
            _cell(name, each, name == columns[0])
            for name, each in zip(columns, row.changes, strict=True)
        ],
    }
    if result is None or result.ratio is None:
        return cells | {"times": [("", "", "")] * 2, "mark": None}
    ends = (result.low or result.ratio, result.ratio, result.high or result.ratio)
    times = {"ref": result.ref, "target": result.target}
    return cells | {
        "times": [(k, text.amount(v, unit, result.ref), f"{v:.5g}") for k, v in times.items()],
        "mark": [axis.place(end) for end in ends],
        "mark_kind": result.verdict,
    }


def _quoted(model: ModelResult) -> str:
    """Give the changes that the verdict rests on."""
    names = [name for name in sentences.gates_behind(model, model.main) if name in model.metrics]
    return ", ".join(f"{name} {figures.marked_change(name, model.metrics[name])}" for name in names)


def _cell(metric: str, change: Change, is_main: bool) -> dict[str, str]:
    """Return a table cell's fields. The table is sorted by `value`, or by `amount`."""
    cell = {"metric": metric, "words": "", "value": "", "kind": "", "below": "", "amount": ""}
    if result := change.result:
        cell |= {"words": change.words, "value": f"{result.ratio or 1:.5g}"}
        cell["kind"] = result.verdict if figures.mark(result) else ""
        if is_main and result.low:
            cell["below"] = figures.interval(result)
        elif metric in ABSOLUTE:
            cell["amount"] = f"{result.target:.5g}"
            cell["below"] = figures.before_and_after(metric, result).replace("->", "→")
    return cell
