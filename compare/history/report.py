"""Describes a history for the terminal and as JSON. Callers must escape the sentences."""

import itertools
import json
import math
import statistics
from pathlib import Path
from typing import Any

from colorama import Fore, Style

from compare.history.records import Event, Finding, History, MetricHistory, PastRun, Trend
from compare.records.metrics import METRICS, headline_metrics
from compare.report.commands.bisection import short
from compare.report.formats.json_report import FORMAT
from compare.report.formats.screen import INDENT, Cell, Screen, wrapped
from compare.report.wording import figures, text

BLOCKS, SPARK = "▁▂▃▄▅▆▇█", 30
MAX_EVENTS = 40
MAX_ROWS = 40
MAX_DETAIL_LENGTH = 200
COLOURS = {"worse": Fore.RED, "better": Fore.GREEN, "unknown": Fore.YELLOW}
TROUBLES = {
    "failed": "failed",
    "outputs": "gave other outputs",
    "gate": "failed a gate",
    "gap": "was not compared",
}
# The closing line's phrase for each kind of event that still holds, other than improvements.
COUNTED = {
    "failed": "failed",
    "outputs": "gave other outputs",
    "gate": "failed a gate",
    "step": "stayed worse after a step or a creep",
    "creep": "stayed worse after a step or a creep",
    "last run": "got worse in the last run",
    "standing": "stayed worse than the ref",
    "gap": "missed the last run",
}
COUNTED_WHEN_OVER = TROUBLES | {"gap": "missed some runs"}


def render(history: History, folder: str, colour: bool) -> str:
    screen = Screen(colour)
    setting = wrapped(span(history), "runs    ")
    setting += [line for note in history.notes for line in wrapped(note, "note    ")]
    events = []
    for event in history.events[:MAX_EVENTS]:
        words, run = f"{event.name}: {sentence(history, event)}", run_to_see(history, event)
        style = COLOURS[event.direction] if event.is_current else Style.DIM
        events += screen.paragraph(words, f"{label_of(event):<8}", style)
        events += [INDENT * 2 + text.printable(str(page_of(run)))] if run.has_page else []
    if rest := history.events[MAX_EVENTS:]:
        events.append(f"and {len(rest):,} more")
    end = [*wrapped(closing(history)), f"The page is {text.printable(folder)}/history.html"]
    sections = [setting, events, _trends(history, screen), end]
    return "\n\n".join("\n".join(lines) for lines in sections if lines) + "\n"


def _trends(history: History, screen: Screen) -> list[str]:
    """Tabulate the trends that have events, or the first few trends if none has."""
    telling = {(event.id, event.metric) for event in history.events}
    shown = [(s, trend) for s, trend in history.trends if (s.id, s.metric) in telling]
    usual = [each for each in history.trends if each[0].metric in headline_metrics()]
    shown = (shown or usual)[:MAX_ROWS]
    rows = [
        [Cell(series.name), Cell(series.metric), Cell(_spark(series, trend))]
        + [Cell(words) for words in (*latest(series, trend), stale_since(history, trend))]
        for series, trend in shown
    ]
    header = ["model", "metric", "trend", "since the first ref", "95% interval", "last measured"]
    if not any(row[-1].text for row in rows):
        header, rows = header[:-1], [row[:-1] for row in rows]
    lines = screen.table(header, rows, left=(0, 1, 2), spare=(2, 4)) if rows else []
    rest = len(history.trends) - len(shown)
    return [*lines, f"and {text.counted(rest, 'more trend')}"] if rest else lines


def to_json(history: History) -> str:
    runs = [{"folder": n.folder, "started": n.started, "revision": n.label} for n in history.runs]
    series = [_series_fields(history, *each) for each in history.trends]
    keys = ("id", "name", "kind", "direction", "metric", "first", "last")
    findings = [
        {key: getattr(event, key) for key in keys}
        | {"current": event.is_current, "ratio": None, "words": sentence(history, event)}
        | (_finding_fields(event.metric, event.finding) if event.metric and event.finding else {})
        for event in history.events
    ]
    whole = {"format": FORMAT, "runs": runs, "notes": history.notes, "summary": closing(history)}
    return json.dumps(whole | {"findings": findings, "series": series}) + "\n"


def _series_fields(history: History, series: MetricHistory, trend: Trend) -> dict[str, Any]:
    metric = series.metric
    return {
        "id": series.id,
        "name": series.name,
        "metric": metric,
        "chained": trend.is_chained,
        "runs": trend.runs,
        f"{METRICS[metric].scale}s": [_figure(metric, point.change) for point in series.points],
        "levels": [_figure(metric, level) for level in trend.levels],
        "findings": [
            _finding_fields(metric, each) | {"revision": history.runs[each.first].label}
            for each in trend.findings
        ],
    }


def _finding_fields(metric: str, found: Finding) -> dict[str, Any]:
    size, low, high = (_figure(metric, found.change + z * found.margin) for z in (0, -1, 1))
    places = {key: getattr(found, key) for key in ("kind", "first", "last", "after", "undone")}
    return places | {"ratio": None, METRICS[metric].scale: size, "low": low, "high": high}


def _figure(metric: str, change: float) -> float:
    return round(math.exp(change) if METRICS[metric].scale == "ratio" else change, 5)


def amount(metric: str, change: float) -> str:
    unit = "" if METRICS[metric].scale == "ratio" else f" {METRICS[metric].unit}"
    return figures.of_change(metric, change) + unit


def _interval(metric: str, change: float, margin: float) -> str:
    return " .. ".join(figures.of_change(metric, change + z * margin) for z in (-1, 1))


def latest(series: MetricHistory, trend: Trend) -> tuple[str, str]:
    """Describe the latest change against the first ref, and its interval."""
    level, margin = trend.levels[-1], trend.reach * trend.errors[-1]
    return figures.of_change(series.metric, level), _interval(series.metric, level, margin)


def stale_since(history: History, trend: Trend) -> str:
    """Name the last run that measured a trend, unless that is the last run of all."""
    return "" if trend.runs[-1] == len(history.runs) - 1 else dated(history.runs[trend.runs[-1]])


def _spark(series: MetricHistory, trend: Trend) -> str:
    """Draw a sparkline. Its scale spans at least the threshold, so that noise looks flat."""
    count = min(SPARK, len(trend.levels))
    edges = [index * len(trend.levels) // count for index in range(count + 1)]
    means = [statistics.fmean(trend.levels[a:b]) for a, b in itertools.pairwise(edges)]
    reach = min_reach(series)
    bottom, top = min(*means, -reach), max(*means, reach)
    return "".join(BLOCKS[round(7 * (mean - bottom) / (top - bottom))] for mean in means)


def min_reach(series: MetricHistory) -> float:
    """Return how far a chart must reach each way. A count's threshold can be zero."""
    return max(series.min_change, 0.01)


def run_to_see(history: History, event: Event) -> PastRun:
    """Choose the run whose report best shows the event: where it began, or where it is largest."""
    return history.runs[event.last if event.kind in ("creep", "standing") else event.first]


def page_of(run: PastRun) -> Path:
    return Path(run.folder, "report.html")


def label_of(event: Event) -> str:
    return event.direction if event.is_current else "over"


def sentence(history: History, event: Event) -> str:
    first, last = (history.runs[index] for index in (event.first, event.last))
    count, at = event.last - event.first + 1, f"at {short(first.label)}, on {first.started[:10]}"
    stretch = f"{count:,} runs, from {dated(first)} to {dated(last)}"
    if (found := event.finding) and (metric := event.metric):
        size = f"{amount(metric, found.change)} ({_interval(metric, found.change, found.margin)})"
        if found.after is not None and found.after < found.first - 1:
            at = f"after {dated(history.runs[found.after])} and by {dated(first)}"
        words = {
            "step": f"had a step of {size} {at}",
            "creep": f"had a creep of {size} over {stretch}",
            "last run": f"moved by {size} in the last run, {at}; it is not yet confirmed",
            "standing": f"{'is' if event.level_now is None else 'was'} {size} against the ref, "
            "and no run among these brought that in",
        }[found.kind]
        if found.undone is not None:
            words += f"; it was undone by {dated(history.runs[found.undone])}"
        elif event.level_now is not None:
            words += f"; it is now {amount(metric, event.level_now)} against the first ref"
        return f"{metric} {words}"
    if event.is_current:
        when = f"in the last run, {at}" if count == 1 else f"in the last {stretch}"
    else:
        when = at if count == 1 else f"in {stretch}"
    detail = text.shortened(text.one_line(event.detail), MAX_DETAIL_LENGTH)
    return ": ".join(filter(None, [f"{TROUBLES[event.kind]} {when}", detail]))


def dated(run: PastRun) -> str:
    return f"{short(run.label)} ({run.started[:10]})"


def span(history: History) -> str:
    return f"{len(history.runs):,}, from {dated(history.runs[0])} to {dated(history.runs[-1])}"


def closing(history: History) -> str:
    """Say what is worse or broken in the last run, and then count what is over."""
    total = text.counted(history.models, "model")
    now, over = dict[str, dict[str, str]](), dict[str, set[str]]()
    for event in history.events:
        if event.is_current:
            label = "got better" if event.direction == "better" else COUNTED[event.kind]
            now.setdefault(label, {})[event.id] = text.shortened(event.name, 80)
        elif event.direction != "better":
            over.setdefault(COUNTED_WHEN_OVER.get(event.kind, "got worse"), set()).add(event.id)
    parts = [
        f"{len(each):,}{'' if rank else f' of {total}'} {label}: {text.names(list(each.values()))}."
        for rank, (label, each) in enumerate(now.items())
    ]
    if history.has_geomean_failed:
        parts.append("The last run's geomean regressed.")
    elif not history.events:
        return f"Nothing changed in {total}."
    elif now.keys() <= {"got better"}:
        parts.insert(0, "Nothing is worse or broken in the last run.")
    if over:
        counts = ", ".join(f"{len(ids):,} {label}" for label, ids in over.items())
        parts.append(f"Earlier, and now over: {counts}.")
    return " ".join(parts)
