"""history.html: the findings, and then a chart for each trend."""

import math
import os
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from compare.history import report as words
from compare.history.records import Event, History, MetricHistory, Trend
from compare.report.commands.bisection import short
from compare.report.formats.templating import fill
from compare.report.wording import text

# The size of a plot, in SVG units.
WIDTH = 1000
HEIGHT = 100
MAX_EVENTS = 2000
KINDS = {"worse": "regressed", "better": "improved", "unknown": "note"}  # CSS classes


def render(history: History, folder: Path) -> str:
    """Render the page for `folder`. Its links to the runs are relative to that folder."""
    by_model = defaultdict(list)
    for event in history.events:
        by_model[event.id].append(event)
    plots = [_plot(history, series, trend, by_model[series.id]) for series, trend in history.trends]
    return fill(
        "history.html",
        headline="History",
        closing=words.closing(history),
        span=words.span(history),
        notes=history.notes,
        events=[_event(history, each, folder) for each in history.events[:MAX_EVENTS]],
        more_events=len(history.events[MAX_EVENTS:]),
        plots=plots,
        quiet=sum(plot["is_quiet"] for plot in plots),
        ends=[
            f"{short(run.label)} ({run.started[:10]})"
            for run in (history.runs[0], history.runs[-1])
        ],
        width=WIDTH,
        height=HEIGHT,
    )


def _event(history: History, event: Event, folder: Path) -> dict[str, Any]:
    run = words.run_to_see(history, event)
    return {
        "id": event.id,
        "name": event.name,
        "direction": event.direction,
        "kind": KINDS[event.direction],
        "words": words.sentence(history, event),
        "link": run.has_page and f"{_address(words.page_of(run), folder)}#model={event.id}",
    }


def _address(page: Path, folder: Path) -> str:
    try:
        return quote(
            os.fsencode(Path(os.path.relpath(page.resolve(), folder.resolve())).as_posix())
        )
    except ValueError:  # on another drive
        return page.resolve().as_uri()


def _plot(
    history: History, series: MetricHistory, trend: Trend, events: list[Event]
) -> dict[str, Any]:
    lows, highs = (
        [level + z * error for level, error in zip(trend.levels, trend.errors, strict=True)]
        for z in (-trend.reach, trend.reach)
    )
    min_change = math.log1p(series.threshold)
    bottom, top = min(-min_change, *lows), max(min_change, *highs)
    half = max(2, round(WIDTH / 2 / len(history.runs)))  # half the width of a run

    def x(run: int) -> int:
        return round(WIDTH * (run + 0.5) / len(history.runs))

    def y(level: float) -> int:
        return round(HEIGHT * (top - level) / (top - bottom))

    def places(levels: list[float]) -> list[str]:
        return [f"{x(run)},{y(level)}" for run, level in zip(trend.runs, levels, strict=True)]

    own = [event for event in events if event.metric == series.metric]
    shaded = [e for e in events if e.trouble or (e in own and e.kind != "standing")]
    return {
        "id": series.id,
        "name": series.name,
        "metric": series.metric,
        "now": _now(trend),
        "is_quiet": not own,
        "scale": [text.change(math.exp(end)) for end in (top, bottom)],
        "zero": y(0),
        "line": " ".join(places(trend.levels) * (2 if len(trend.levels) == 1 else 1)),
        "band": " ".join(places(lows) + places(highs)[::-1]),
        "shades": [
            (KINDS[each.direction], x(each.first) - half, x(each.last) - x(each.first) + 2 * half)
            for each in shaded
        ],
        "events": [(KINDS[e.direction], e.direction, words.sentence(history, e)) for e in own],
    }


def _now(trend: Trend) -> str:
    """Describe the current level, and explain any difference from the sum of the findings."""
    ratio, low, high = words.now(trend)
    said = f"now {text.change(ratio)} ({text.interval(low, high)}) against the first ref"
    found = [each for each in (*trend.findings, *trend.open_findings) if each.kind != "standing"]
    explained = math.prod(each.ratio for each in found)
    if not found or abs(math.log(ratio / explained)) < 0.01:
        return said
    rest = (
        "small changes and noise, added up from run to run"
        if trend.is_chained
        else "where it began, and noise"
    )
    return f"{said}. The findings make {text.change(explained)}, and the rest is {rest}"
