"""history.html: the findings, and the data from which its script draws a chart for each trend."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from compare.history import report as words
from compare.history.records import Event, History, MetricHistory, PastRun, Trend
from compare.records.metrics import METRICS
from compare.report.formats.templating import fill
from compare.report.wording import figures, text

MAX_EVENTS = 2000
HEIGHT = 100  # of a plot, in SVG units
UNEXPLAINED_WORTH_SAYING = 1 / 3  # of the smallest change to report
KINDS = {"worse": "regressed", "better": "improved", "unknown": "note", "over": "note"}  # in CSS


def render(history: History, folder: Path) -> str:
    """Render the page for `folder`. Its links to the runs are relative to that folder."""
    by_model = defaultdict(list)
    for event in history.events:
        by_model[event.id].append(event)
    plots = [_plot(history, series, trend, by_model[series.id]) for series, trend in history.trends]
    measured = {series.metric for series, _ in history.trends}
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
        metrics=[name for name in METRICS if name in measured],
        ends=[words.dated(run) for run in (history.runs[0], history.runs[-1])],
        data={
            "runs": [
                [text.printable(words.dated(run)), _address(run, folder), run.former_ids]
                for run in history.runs
            ],
            "plots": [plot["data"] for plot in plots],
        },
    )


def _described(history: History, event: Event) -> dict[str, Any]:
    label = words.label_of(event)
    return {"label": label, "kind": KINDS[label], "words": words.sentence(history, event)}


def _event(history: History, event: Event, folder: Path) -> dict[str, Any]:
    run = words.run_to_see(history, event)
    address = _address(run, folder)
    return _described(history, event) | {
        "id": event.id,
        "name": event.name,
        "metric": event.metric or "",
        "link": address and f"{address}#model={run.former_ids.get(event.id, event.id)}",
    }


def _address(run: PastRun, folder: Path) -> str:
    """Return the link to a run's report. Symbolic links stay, as they do in a browser's address."""
    if not run.has_page:
        return ""
    try:
        return quote(os.fsencode(Path(os.path.relpath(words.page_of(run), folder)).as_posix()))
    except ValueError:  # on another drive
        return words.page_of(run).absolute().as_uri()


def _plot(
    history: History, series: MetricHistory, trend: Trend, events: list[Event]
) -> dict[str, Any]:
    margins, reach = [trend.reach * error for error in trend.errors], words.min_reach(series)
    bottom = min(-reach, *(level - each for level, each in zip(trend.levels, margins, strict=True)))
    top = max(reach, *(level + each for level, each in zip(trend.levels, margins, strict=True)))
    scale = HEIGHT / (top - bottom)
    own = [event for event in events if event.metric == series.metric]
    shaded = [e for e in events if e.trouble or (e in own and e.kind != "standing")]
    return {
        "id": series.id,
        "name": series.name,
        "metric": series.metric,
        "now": _now(history, series, trend),
        "is_quiet": not own,
        "scale": [figures.of_change(series.metric, end) for end in (top, bottom)],
        "events": [_described(history, each) for each in own],
        # A year of a large suite has half a million points, so each is stored in a few digits.
        "data": {
            "unit": METRICS[series.metric].unit.replace("1/", "per "),
            "runs": trend.runs if len(trend.runs) < len(history.runs) else None,
            "zero": round(scale * top),
            "ys": [round(scale * (top - level)) for level in trend.levels],
            "margins": [round(scale * each) for each in margins],
            "refs": [_rounded(point.ref) for point in series.points],
            "targets": [_rounded(point.target) for point in series.points],
            "shades": [[KINDS[each.direction], each.first, each.last] for each in shaded],
        },
    }


def _rounded(value: float) -> float:
    return round(value) if abs(value) >= 100 else float(f"{value:.3g}")


def _now(history: History, series: MetricHistory, trend: Trend) -> str:
    """Describe the latest level, and explain any difference from the sum of the findings."""
    level, interval = words.latest(series, trend)
    stale = words.stale_since(history, trend)
    said = f"{f'last measured at {stale}:' if stale else 'now'} {level} ({interval})"
    said += " against the first ref"
    found = [*trend.findings, *trend.open_findings]
    explained = sum(each.change for each in found)
    if (
        not found
        or abs(trend.levels[-1] - explained) <= UNEXPLAINED_WORTH_SAYING * series.min_change
    ):
        return said
    rest = (
        "small changes and noise, added up from run to run"
        if trend.is_chained
        else "where it began, and noise"
    )
    made = figures.of_change(series.metric, explained)
    return f"{said}. The findings make {made}, and the rest is {rest}"
