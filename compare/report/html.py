"""report.html: one file that needs no network. The table reads without scripts, too."""

import math
from typing import Any

from compare.records.jobs import ROLES
from compare.records.metrics import METRICS, PHASES, threshold_text
from compare.records.results import (
    BySize,
    Comparison,
    FunctionChange,
    MetricResult,
    ModelResult,
    NodeDiff,
)
from compare.report import answers, figures, functions, operators, sentences, text
from compare.report.templating import fill

BARS = 8
LONGEST_LABEL, LONGEST_NOTE = 70, 400
TICKS = (1.01, 1.02, 1.05, 1.1, 1.2, 1.3, 1.5, 2, 4, 8)
SYMBOLS = {"regressed": "▲", "improved": "▼", "unchanged": "●", "inconclusive": "◇", "failed": "✕"}


class Axis:
    """Ratios on a log scale, as percentages of the forest plot's width."""

    def __init__(self, results: list[MetricResult], threshold: float) -> None:
        # The estimates set the range: one vague interval must not squeeze all the others.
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
            if 5 < place < 95 and all(abs(place - other) > 14 for other, _ in ticks):
                ticks.append((place, f"{ratio - 1:+.0%}"))
        return ticks


def render(comparison: Comparison) -> str:
    main, models = comparison.main, comparison.models
    results = [model.metrics[main] for model in models if main in model.metrics]
    axis = Axis(results, comparison.rule.threshold(main))
    mean, others = comparison.geomean.get(main), sentences.other_metrics(comparison)
    columns = [main, *others]
    return fill(
        "report.html",
        comparison=comparison,
        headline=sentences.headline(comparison),
        closing=sentences.closing(comparison),
        builds={role: sentences.build_line(comparison, role) for role in ROLES},
        differences=sentences.differences(comparison),
        causes=sentences.shared_causes(comparison),
        main=main,
        threshold=threshold_text(main, comparison.rule.threshold(main)),
        others=others,
        cause_of=sentences.cause,
        calls=sentences.calls(comparison),
        answers=[answers.HEADER, *map(answers.row, models)]
        if comparison.rule.is_about_answers
        else [],
        operators_header=operators.HEADER,
        operators=operators.rows(comparison),
        operators_summary=operators.summary(comparison),
        axis=axis,
        symbols=SYMBOLS,
        verdicts=list(dict.fromkeys(model.verdict for model in models)),
        rows=[
            _row(model.name, sentences.verdict(model, main), model.metrics, columns, axis)
            for model in models
        ],
        mean=mean
        and _row(f"geomean of {mean.count:,}", mean.verdict, comparison.geomean, columns, axis),
        details=[_details(comparison, model) for model in models],
    )


def _row(
    name: str, verdict: str, metrics: dict[str, MetricResult], columns: list[str], axis: Axis
) -> dict[str, Any]:
    """A cell is its text, its value to sort by, and its verdict."""
    changes = [metrics.get(each) for each in columns]
    result, unit = changes[0], METRICS[columns[0]].unit
    cells = [
        (figures.change(each), f"{each.ratio or 1:.5g}", each.verdict) if each else ("", "", "")
        for each in changes
    ]
    row = {"name": name, "verdict": verdict, "kind": verdict.split()[0], "changes": cells}
    if result is None or result.ratio is None:
        return row | {"times": [("", "")] * 2, "mark": None}
    ends = (result.low or result.ratio, result.ratio, result.high or result.ratio)
    return row | {
        "times": [
            (text.amount(v, unit, result.ref), f"{v:.5g}") for v in (result.ref, result.target)
        ],
        "mark": [axis.place(end) for end in ends],
        "mark_kind": result.verdict,
        "interval": text.interval(result.low, result.high),
    }


def _details(comparison: Comparison, model: ModelResult) -> dict[str, Any]:
    shown = [name for name in PHASES if name in model.metrics] or [model.main or comparison.main]
    phases = (model.nodes.phases or {"": model.nodes}) if model.nodes else {}
    facts = [sentences.failure(model)] if model.error else []
    if model.metrics:
        count = text.counted(model.record.count, "pair" if model.record.pairs else "reading")
        calls = f", {model.calls.total:,} calls a side" if model.calls else ""
        facts.append(f"{count}{calls}, {model.record.method}; outputs: {model.outputs.verdict}")
        facts += sentences.beyond_the_table(comparison, model)
    facts += [sentences.explained(model.nodes)] if model.nodes else []
    return {
        "facts": [_short(fact, LONGEST_NOTE) for fact in [*facts, *model.notes] if fact],
        "samples": [[name, METRICS[name].unit, *_samples(model, name)] for name in shown],
        "nodes": [[phase, _bars(diff)] for phase, diff in phases.items()],
        "functions": _function_bars(model.functions),
        "sizes": model.sizes and _sizes(model.sizes),
    }


def _samples(model: ModelResult, name: str) -> list[list[float]]:
    sides = (model.record.readings_of(role) for role in ROLES)
    return [[_rounded(r.metrics[name]) for r in side if name in r.metrics] for side in sides]


def _sizes(sizes: BySize) -> dict[str, Any]:
    return {
        "name": _short(sizes.name, LONGEST_LABEL),
        "bands": [[each.least, each.most, _rounded(each.ratio)] for each in sizes.bands],
        "slower": sizes.slower and [sizes.slower.least, sizes.slower.most],
    }


def _bars(diff: NodeDiff) -> list[list[object]]:
    """The largest changes, and then all the other nodes as one."""
    by_size = sorted(diff.groups, key=lambda group: -abs(group.added_us))
    bars: list[list[object]] = [
        [
            _short(sentences.node_title(group), LONGEST_LABEL),
            _rounded(group.ref_us),
            _rounded(group.target_us),
            _short(sentences.node_cause(group), LONGEST_LABEL),
        ]
        for group in sorted(by_size[:BARS], key=lambda group: -group.added_us)
    ]
    if rest := by_size[BARS:]:
        totals = sum(g.ref_us for g in rest), sum(g.target_us for g in rest)
        bars.append([f"the other {len(rest):,}", *map(_rounded, totals), ""])
    return bars


def _function_bars(changes: list[FunctionChange]) -> list[list[object]]:
    """Those that changed most, and then those that take longest."""
    ranked = sorted(changes, key=lambda e: (not e.change, -max(e.ref_us, e.target_us)))[:BARS]
    return [
        [
            _short(functions.label(each.function), 2 * LONGEST_LABEL),
            _rounded(each.ref_us),
            _rounded(each.target_us),
            each.change or "",
        ]
        for each in changes
        if each in ranked
    ]


def _short(words: str, limit: int) -> str:
    return text.shortened(text.one_line(words), limit)


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
