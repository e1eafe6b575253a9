"""Trends over many runs. Their folders are the only store."""

import contextlib
import importlib.util
import itertools
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from compare.errors import Error
from compare.records.history import History, MetricHistory, PastRun, Point, Trend
from compare.records.metrics import METRICS, PHASES, headline_metrics
from compare.records.rule import Rule
from compare.report import history as render
from compare.report import json_report
from compare.stats.trends import trend
from compare.store.folder import RunFolder
from compare.worker.registry import KINDS
from compare.workflows.report import judge

Report = dict[str, Any]
Points = dict[tuple[str, str, str], Point]  # by a model's id, its name and the metric
WIDTHS = 2 * 2.5  # a run's interval, in standard errors, at the few pairs that most models get


def history(
    paths: Sequence[Path], thresholds: dict[str, float], output: Path | None
) -> tuple[History, Path]:
    if not importlib.util.find_spec("ruptures"):
        raise Error(
            "history needs ruptures, which has no release for this Python; use 3.13 or older"
        )
    runs, found, modes, left_out = [], [], set(), []
    for folder in _run_folders(paths):
        try:
            run, points, mode = _read(folder)
        except Error as error:
            left_out.append(str(error))
            continue
        runs.append(run)
        found.append(points)
        modes.add(mode)
    if not runs:
        raise Error(left_out[0])
    if len(modes) > 1:
        raise Error("these runs are of both modes, whose figures differ; give those of one")
    order = sorted(range(len(runs)), key=lambda index: runs[index].started)
    runs = [runs[index] for index in order]
    rule = Rule().with_thresholds(thresholds)
    series: dict[tuple[str, str], MetricHistory] = {}
    for position, index in enumerate(order):
        for (model_id, name, metric), point in found[index].items():
            threshold = max(rule.threshold(metric), point.floor)
            each = series.setdefault(
                (model_id, metric), MetricHistory(model_id, name, metric, threshold)
            )
            each.points.append(replace(point, run=position))
    trends = [(each, trend(each.points, runs, each.threshold)) for each in series.values()]
    notes = [f"left out: {why}" for why in left_out]
    notes += [*_gap_notes(runs), *_meaning_notes(runs, series.values())]
    result = History(runs, sorted(trends, key=_worst_first), notes)
    with RunFolder.locked(output) as folder:
        folder.write("history.json", render.to_json(result))
        folder.write("history.html", render.to_html(result))
    return result, folder.path


def _run_folders(paths: Sequence[Path]) -> list[RunFolder]:
    """Each path is a run, or a folder of runs."""
    folders: dict[Path, RunFolder] = {}
    for path in paths:
        inside = (
            [path]
            if RunFolder(path).holds_a_run
            else sorted(p.parent for p in path.glob("*/run.json"))
        )
        if not path.exists():
            raise Error(f"{path}: does not exist; give runs' folders, or a folder of them")
        if not inside and not (path / "history.json").exists():
            inside = [path]  # to be left out with a note, as a run that died at its start
        folders |= {each.resolve(): RunFolder(each) for each in inside}
    if not folders:
        raise Error(f"{paths[0]}: is a history, and no run; give runs' folders")
    return list(folders.values())


def _read(folder: RunFolder) -> tuple[PastRun, Points, str]:
    """A run, its points and its mode. They come from report.json, if that is whole.

    Judging a year of samples would take minutes.
    """
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, ArithmeticError):
        report = json.loads((folder.path / "report.json").read_bytes())
        stored = {path.stem for path in folder.path.glob("samples/*.json")}
        if stored == {model["id"] for model in report["models"]}:
            return _past_run(folder.path, report), _points(report), report["mode"]
    report = json_report.to_dict(judge(folder))
    return _past_run(folder.path, report), _points(report), report["mode"]


def _past_run(path: Path, report: Report) -> PastRun:
    def identity(build: Report) -> str:
        return build["revision"] or f"{build['version']} {build.get('fingerprint')}"

    ref, target = report["builds"]["ref"], report["builds"]["target"]
    label = target["revision"] or (
        target["version"] if target["version"] != ref["version"] else None
    )
    return PastRun(
        str(path), report["started"], label or path.absolute().name, identity(ref), identity(target)
    )


def _points(report: Report) -> Points:
    points, kinds = {}, [KINDS.get(build["runtime"]) for build in report["builds"].values()]
    through_binding = any(kind and not kind.is_tool for kind in kinds)
    for model in report["models"]:
        metrics = model["metrics"]
        stand_in = [] if metrics.keys() & {"latency", *PHASES} else ["latency_avg"]
        for name in (*headline_metrics(), *stand_in):
            if (result := metrics.get(name)) and result["ratio"]:
                error = math.log(result["high"] / result["low"]) / WIDTHS if result["low"] else None
                is_proven = result["verdict"] in ("regressed", "improved")
                floor = METRICS[name].floor_at(result["ref"], through_binding) / result["ref"]
                is_outdated = model.get("metrics_version", 1) < METRICS[name].since
                points[model["id"], model["name"], name] = Point(
                    0, math.log(result["ratio"]), error, is_proven, floor, is_outdated
                )
    return points


def _worst_first(item: tuple[MetricHistory, Trend]) -> tuple[bool, float, str]:
    series, found = item
    return (
        not found.findings,
        -METRICS[series.metric].sign * sum(math.log(each.ratio) for each in found.findings),
        series.name,
    )


def _meaning_notes(runs: list[PastRun], series: Iterable[MetricHistory]) -> list[str]:
    """Say where a metric's meaning changed, since that alone can look like a step."""
    changes = {
        each.metric: runs[point.run].label
        for each in series
        for before, point in itertools.pairwise(each.points)
        if before.is_outdated and not point.is_outdated
    }
    return [
        f"compare-perf measures {metric} in another way from {label} on, which may show as a step"
        for metric, label in changes.items()
    ]


def _gap_notes(runs: list[PastRun]) -> list[str]:
    targets, gaps = set(), 0
    for before, run in itertools.pairwise(runs):
        targets.add(before.target)
        gaps += run.ref != before.ref and run.ref not in targets
    if not gaps:
        return []
    return [
        f"in {gaps:,} of the runs the ref moved to a build that was never a target, so the "
        "chain misses whatever changed in between"
    ]
