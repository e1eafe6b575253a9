"""Describes a history for the terminal and as JSON. Callers must escape the sentences."""

import itertools
import json
import math
import statistics
from dataclasses import asdict
from pathlib import Path

from colorama import Fore

from compare.history.records import Event, History, MetricHistory, PastRun, Trend
from compare.report.commands.bisection import short
from compare.report.formats.json_report import FORMAT
from compare.report.formats.screen import INDENT, Cell, Screen, wrapped
from compare.report.wording import text

BLOCKS, SPARK = "▁▂▃▄▅▆▇█", 30
MAX_EVENTS = 40
MAX_ROWS = 40
MAX_DETAIL_LENGTH = 200
COLOURS = {"worse": Fore.RED, "better": Fore.GREEN, "unknown": Fore.YELLOW}
TROUBLES = {"failed": "failed", "outputs": "gave other outputs", "gap": "was not compared"}
# The closing line's phrase for each kind of event, other than improvements.
COUNTED = {
    "failed": "failed",
    "outputs": "gave other outputs",
    "step": "had a step or a creep for the worse",
    "creep": "had a step or a creep for the worse",
    "last run": "got worse in the last run",
    "standing": "stayed worse than the ref",
    "gap": "missed some runs",
}


def render(history: History, folder: str, colour: bool) -> str:
    screen = Screen(colour)
    setting = wrapped(span(history), "runs    ")
    setting += [line for note in history.notes for line in wrapped(note, "note    ")]
    events = []
    for event in history.events[:MAX_EVENTS]:
        words, run = f"{event.name}: {sentence(history, event)}", run_to_see(history, event)
        events += screen.paragraph(words, f"{event.direction:<8}", COLOURS[event.direction])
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
    shown = (shown or history.trends)[:MAX_ROWS]
    rows = []
    for series, trend in shown:
        ratio, low, high = now(trend)
        cells = (
            series.name,
            series.metric,
            _spark(series, trend),
            text.change(ratio),
            text.interval(low, high),
        )
        rows.append(list(map(Cell, cells)))
    header = ("model", "metric", "trend", "since the first ref", "95% interval")
    lines = screen.table(header, rows, left=(0, 1, 2), spare=(2, 4)) if rows else []
    rest = len(history.trends) - len(shown)
    return [*lines, f"and {text.counted(rest, 'more trend')}"] if rest else lines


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
    keys = ("id", "name", "kind", "direction", "metric", "first", "last")
    findings = [
        {key: getattr(event, key) for key in keys}
        | {"ratio": event.finding and event.finding.ratio, "words": sentence(history, event)}
        for event in history.events
    ]
    whole = {"format": FORMAT, "runs": runs, "notes": history.notes, "summary": closing(history)}
    return json.dumps(whole | {"findings": findings, "series": series}) + "\n"


def now(trend: Trend) -> list[float]:
    """Return the latest ratio against the first ref, and the ends of its interval."""
    return [math.exp(trend.levels[-1] + z * trend.reach * trend.errors[-1]) for z in (0, -1, 1)]


def _spark(series: MetricHistory, trend: Trend) -> str:
    """Draw a sparkline. Its scale spans at least the threshold, so that noise looks flat."""
    count = min(SPARK, len(trend.levels))
    edges = [index * len(trend.levels) // count for index in range(count + 1)]
    means = [statistics.fmean(trend.levels[a:b]) for a, b in itertools.pairwise(edges)]
    bottom, top = min(*means, -series.threshold), max(*means, series.threshold)
    return "".join(BLOCKS[round(7 * (mean - bottom) / (top - bottom))] for mean in means)


def run_to_see(history: History, event: Event) -> PastRun:
    """Choose the run whose report best shows the event."""
    return history.runs[event.first if event.kind == "step" else event.last]


def page_of(run: PastRun) -> Path:
    return Path(run.folder, "report.html")


def sentence(history: History, event: Event) -> str:
    first, last = (history.runs[index] for index in (event.first, event.last))
    count, is_current = event.last - event.first + 1, last is history.runs[-1]
    at = f"at {short(first.label)}, on {first.started[:10]}"
    stretch = f"{count:,} runs, from {_dated(first)} to {_dated(last)}"
    if found := event.finding:
        size = f"{text.change(found.ratio)} ({text.interval(found.low, found.high)})"
        return (
            f"{event.metric} "
            + {
                "step": f"had a step of {size} {at}",
                "creep": f"had a creep of {size} over {stretch}",
                "last run": f"moved by {size} in the last run, {at}; it is not yet confirmed",
                "standing": f"is {size} against the ref, and no run among these brought that in",
            }[found.kind]
        )
    if is_current:
        when = f"in the last run, {at}" if count == 1 else f"in the last {stretch}"
    else:
        when = at if count == 1 else f"in {stretch}"
    detail = text.shortened(text.one_line(event.detail), MAX_DETAIL_LENGTH)
    return ": ".join(filter(None, [f"{TROUBLES[event.kind]} {when}", detail]))


def _dated(run: PastRun) -> str:
    return f"{short(run.label)} ({run.started[:10]})"


def span(history: History) -> str:
    return f"{len(history.runs):,}, from {_dated(history.runs[0])} to {_dated(history.runs[-1])}"


def closing(history: History) -> str:
    total, names = text.counted(history.models, "model"), dict[str, dict[str, str]]()
    for event in history.events:
        label = "got better" if event.direction == "better" else COUNTED[event.kind]
        names.setdefault(label, {})[event.id] = text.shortened(event.name, 80)
    parts: list[str] = []
    for label, each in names.items():
        count = f"{len(each):,}" if parts else f"{len(each):,} of {total}"
        parts.append(f"{count} {label}: {text.names(list(each.values()))}.")
    return " ".join(parts) or f"Nothing changed in {total}."
