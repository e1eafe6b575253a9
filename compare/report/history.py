"""A history, for the terminal, as JSON and as one page."""

import itertools
import json
import math
import statistics
from dataclasses import asdict
from typing import Any

from colorama import Fore, Style

from compare.records.history import Finding, History, MetricHistory, Trend
from compare.records.metrics import METRICS
from compare.report import text
from compare.report.bisection import short
from compare.report.json_report import FORMAT
from compare.report.templating import fill
from compare.report.terminal import INDENT, Cell, Terminal, wrapped

BLOCKS, SPARK = "▁▂▃▄▅▆▇█", 30
MOST_ROWS = 40
WIDTH, HEIGHT = 1000, 100  # of a plot, in its own units


def render(history: History, folder: str, colour: bool) -> str:
    terminal = Terminal(colour)
    lines = wrapped(_span(history), "runs    ")
    lines += [line for note in history.notes for line in wrapped(note, "note    ")]
    changed = sum(bool(trend.findings) for _, trend in history.trends)
    shown = history.trends[: max(changed, MOST_ROWS)]
    rows = [
        [
            Cell(label, Style.BRIGHT)
            for label in ("model", "metric", "trend", "last", "95% interval")
        ]
    ]
    for series, trend in shown:
        name = text.shortened(text.printable(series.name), 26)
        ratio, low, high = _last(trend)
        cells = (
            name,
            series.metric,
            _spark(series, trend),
            text.change(ratio),
            text.interval(low, high),
        )
        rows.append([*map(Cell, cells)])
    header, *table = terminal.table(rows, left=(0, 1, 2))
    lines += ["", header]
    for line, (series, trend) in zip(table, shown, strict=True):
        lines.append(line)
        for finding in trend.findings:
            style = Fore.RED if _is_worse(series, finding) else Fore.GREEN
            lines += [
                terminal.paint(each, style) for each in wrapped(_sentence(history, finding), INDENT)
            ]
    if rest := len(history.trends) - len(shown):
        lines.append(f"and {rest:,} more with no step or creep")
    lines += ["", _closing(history), f"The page is {text.printable(folder)}/history.html"]
    return "\n".join(lines) + "\n"


def to_json(history: History) -> str:
    runs = [{"folder": n.folder, "started": n.started, "revision": n.label} for n in history.runs]
    series = [
        {
            "id": series.id,
            "name": series.name,
            "metric": series.metric,
            "chained": trend.is_chained,
            "runs": trend.runs,
            "ratios": [round(math.exp(point.log_ratio), 5) for point in series.points],
            "levels": [round(math.exp(level), 5) for level in trend.levels],
            "findings": [
                asdict(each) | {"revision": history.runs[each.first].label}
                for each in trend.findings
            ],
        }
        for series, trend in history.trends
    ]
    return (
        json.dumps({"format": FORMAT, "runs": runs, "notes": history.notes, "series": series})
        + "\n"
    )


def to_html(history: History) -> str:
    plots = [_plot(history, series, trend) for series, trend in history.trends]
    ends = [short(history.runs[index].label) for index in (0, -1)]
    return fill(
        "history.html",
        closing=_closing(history),
        span=_span(history),
        notes=history.notes,
        plots=plots,
        ends=ends,
        width=WIDTH,
        height=HEIGHT,
    )


def _plot(history: History, series: MetricHistory, trend: Trend) -> dict[str, Any]:
    lows, highs = (
        [level + z * error for level, error in zip(trend.levels, trend.errors, strict=True)]
        for z in (-1.96, 1.96)
    )
    least = math.log1p(series.threshold)
    bottom, top = min(-least, *lows), max(least, *highs)

    def x(run: int) -> int:
        return round(WIDTH * (run + 0.5) / len(history.runs))

    def y(level: float) -> int:
        return round(HEIGHT * (top - level) / (top - bottom))

    def places(levels: list[float]) -> list[str]:
        return [f"{x(run)},{y(level)}" for run, level in zip(trend.runs, levels, strict=True)]

    ratio, low, high = _last(trend)
    return {
        "name": series.name,
        "metric": f"{series.metric}, chained" if trend.is_chained else series.metric,
        "last": f"{text.change(ratio)} ({text.interval(low, high)})",
        "scale": [text.change(math.exp(end)) for end in (top, bottom)],
        "zero": y(0),
        "line": " ".join(places(trend.levels) * (2 if len(trend.levels) == 1 else 1)),
        "band": " ".join(places(lows) + places(highs)[::-1]),
        "findings": [
            {
                "kind": "regressed" if _is_worse(series, each) else "improved",
                "x": x(each.first) - 2,
                "width": x(each.last) - x(each.first) + 4,
                "words": _sentence(history, each),
            }
            for each in trend.findings
        ],
    }


def _last(trend: Trend) -> list[float]:
    return [math.exp(trend.levels[-1] + z * trend.errors[-1]) for z in (0, -1.96, 1.96)]


def _spark(series: MetricHistory, trend: Trend) -> str:
    """Never on a scale finer than the threshold, on which noise would look like news."""
    count = min(SPARK, len(trend.levels))
    edges = [index * len(trend.levels) // count for index in range(count + 1)]
    means = [statistics.fmean(trend.levels[a:b]) for a, b in itertools.pairwise(edges)]
    bottom, top = min(*means, -series.threshold), max(*means, series.threshold)
    return "".join(BLOCKS[round(7 * (mean - bottom) / (top - bottom))] for mean in means)


def _is_worse(series: MetricHistory, finding: Finding) -> bool:
    return METRICS[series.metric].worsening(math.log(finding.ratio)) > 0


def _sentence(history: History, finding: Finding) -> str:
    first, last = (history.runs[index] for index in (finding.first, finding.last))
    bounds = text.interval(finding.low, finding.high)
    size = f"{finding.kind} of {text.change(finding.ratio)} ({bounds})"
    if finding.kind == "step":
        return f"{size} at {short(first.label)}, on {first.started[:10]}"
    count = finding.last - finding.first + 1
    return f"{size} over {count} runs, from {short(first.label)} to {short(last.label)}"


def _span(history: History) -> str:
    first, last = (
        f"{short(n.label)} ({n.started[:10]})" for n in (history.runs[0], history.runs[-1])
    )
    return f"{len(history.runs):,}, from {first} to {last}"


def _closing(history: History) -> str:
    worse = {
        s.id for s, trend in history.trends if any(_is_worse(s, each) for each in trend.findings)
    }
    total = text.counted(len({series.id for series, _ in history.trends}), "model")
    return f"{len(worse):,} of {total} had a step or a creep for the worse."
