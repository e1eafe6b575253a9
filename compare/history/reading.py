"""Reads run folders and builds their history. There is no other database."""

import contextlib
import itertools
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from compare.errors import Error
from compare.history import page
from compare.history import report as render
from compare.history.events import State, events_of
from compare.history.records import History, MetricHistory, PastRun, Point, Trend
from compare.history.trends import trend
from compare.records.metrics import METRICS, headline_metrics, phases
from compare.records.rule import Rule
from compare.redaction import VARIABLE
from compare.report.formats import json_report
from compare.store.folder import RunFolder
from compare.store.migration import migrated_report, outdated_metrics
from compare.store.ownership import HISTORY, refuse_foreign_files
from compare.worker.registry import KINDS
from compare.workflows.report import judge

Report = dict[str, Any]
Points = dict[tuple[str, str, str], Point]  # by a model's id, its name and the metric


class _Read(NamedTuple):
    run: PastRun
    by_code: PastRun | None  # the same run, with its builds identified by content
    mode: str
    points: Points
    states: dict[tuple[str, str], State]  # by a model's id and name
    absent: State  # the state of a model that this run does not list


def history(
    paths: Sequence[Path], thresholds: dict[str, float], output: Path | None
) -> tuple[History, Path]:
    refuse_foreign_files(output, HISTORY)
    read, left_out = [], []
    for folder in _run_folders(paths):
        try:
            read.append(_read(folder))
        except Error as error:
            left_out.append(str(error))
    if not read:
        raise Error(left_out[0])
    if len({each.mode for each in read}) > 1:
        raise Error("these runs are of both modes, whose figures differ; give those of one")
    read.sort(key=lambda each: each.run.started)
    runs = [each.run for each in read]
    if all(each.by_code for each in read):
        runs = [each.by_code for each in read if each.by_code]
    rule = Rule().with_thresholds(thresholds)
    series: dict[tuple[str, str], MetricHistory] = {}
    states: dict[tuple[str, str], dict[int, State]] = {}
    for position, one in enumerate(read):
        for model in {*states, *one.states}:  # a model counts from its first run on
            states.setdefault(model, {})[position] = one.states.get(model, one.absent)
        for (model_id, name, metric), point in one.points.items():
            threshold = max(rule.threshold(metric), point.floor)
            each = series.setdefault(
                (model_id, metric), MetricHistory(model_id, name, metric, threshold)
            )
            each.points.append(replace(point, run=position))
    trends = [(each, trend(each.points, runs, each.threshold)) for each in series.values()]
    notes = [f"left out: {why}" for why in left_out]
    notes += [*_gap_notes(runs), *_meaning_notes(runs, series.values())]
    trends.sort(key=_worst_first)
    result = History(runs, trends, events_of(trends, states, len(runs)), len(states), notes)
    with RunFolder.locked(output) as folder:
        folder.write("history.json", render.to_json(result))
        folder.write("history.html", page.render(result, folder.path))
    return result, folder.path


def _run_folders(paths: Sequence[Path]) -> list[RunFolder]:
    """Find the run folders. Each path is a run, or a folder of runs."""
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
            inside = [path]  # probably a run that died at its start; it gets a note later
        folders |= {each.resolve(): RunFolder(each) for each in inside}
    if not folders:
        raise Error(f"{paths[0]}: is a history, and no run; give runs' folders")
    return list(folders.values())


def _read(folder: RunFolder) -> _Read:
    """Read a run, from report.json if that is complete. Judging a year of samples takes minutes."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, ArithmeticError):
        report = migrated_report(json.loads((folder.path / "report.json").read_bytes()))
        stored = {path.stem for path in folder.path.glob("samples/*.json")}
        if stored == {model["id"] for model in report["models"]}:
            return _from_report(folder.path, report)
    return _from_report(folder.path, json_report.to_dict(judge(folder)))


def _from_report(path: Path, report: Report) -> _Read:
    states = {(model["id"], model["name"]): _state(model) for model in report["models"]}
    absent: State = ("gap", "it was not in the run")
    if report["builds"]["ref"]["error"]:
        absent = "gap", "the ref does not start"
    elif report["builds"]["target"]["error"]:
        absent = "failed", "the target does not start"
    return _Read(*_past_runs(path, report), report["mode"], _points(report), states, absent)


def _state(model: Report) -> State:
    if model["verdict"] == "failed":
        error = model["error"]
        who = "both sides" if error["side"] == "both" else f"the {error['side']}"
        words = f"{who} failed at {error['stage']}: {error['cause']}"
        return "gap" if error["side"] == "ref" else "failed", words
    if model["outputs"]["verdict"] == "differ":
        return "outputs", model["outputs"]["detail"]
    for check in (each for each in model["checks"] if each["state"] == "not made"):
        return "gap", f"its {check['name']} was not checked: {check['why']}"
    is_usual = model["metrics"] or model["skipped"] in ("same", "unimplemented")
    return None if is_usual else ("gap", f"it was {model['verdict']}")


def _past_runs(path: Path, report: Report) -> tuple[PastRun, PastRun | None]:
    def revision(build: Report) -> str | None:
        # Return the build's revision, unless it is a `${VAR}`, which looks the same every night.
        return None if VARIABLE.search(build["revision"] or "") else build["revision"]

    ref, target = builds = report["builds"]["ref"], report["builds"]["target"]
    label = revision(target) or (target["version"] if target["version"] != ref["version"] else None)
    label, has_page = label or path.absolute().name, (path / "report.html").is_file()
    names = (revision(b) or f"{b['version']} {b['fingerprint']}" for b in builds)
    run = PastRun(str(path), report["started"], label, next(names), next(names), has_page)
    if not all(build["code"] or build["error"] for build in builds):
        return run, None
    ref_code, target_code = (revision(build) or build["code"] or "" for build in builds)
    return run, replace(run, ref=ref_code, target=target_code)


def _points(report: Report) -> Points:
    points, kinds = {}, [KINDS.get(build["runtime"]) for build in report["builds"].values()]
    through_binding = any(kind and not kind.is_tool for kind in kinds)
    for model in report["models"]:
        metrics = model["metrics"]
        stand_in = [] if metrics.keys() & {"latency", *phases()} else ["latency_avg"]
        for name in (*headline_metrics(), *stand_in):
            if (result := metrics.get(name)) and result["ratio"]:
                df = result["df"] or 0.0
                error = result["error"]
                is_proven = result["verdict"] in ("regressed", "improved")
                floor = METRICS[name].floor_at(result["ref"], through_binding) / result["ref"]
                is_outdated = name in outdated_metrics(model["metrics_version"])
                points[model["id"], model["name"], name] = Point(
                    0, math.log(result["ratio"]), error, is_proven, floor, is_outdated, df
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
