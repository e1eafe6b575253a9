"""Reads run folders for a history. There is no other database."""

import contextlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from compare.errors import Error
from compare.history.events import ABSENT, State
from compare.history.records import PastRun, Point
from compare.records.checks import RUNS
from compare.records.metrics import METRICS, headline_metrics, phases
from compare.records.rule import Rule
from compare.redaction import VARIABLE
from compare.report.formats import json_report
from compare.store.folder import RunFolder
from compare.store.migration import migrated_report, outdated_metrics
from compare.worker.registry import KINDS
from compare.workflows.report import judge

Report = dict[str, Any]
# Any of these marks a run's folder, even one that has lost the others.
RUN_FILES = ("run.json", "report.json", "samples")


@dataclass(frozen=True, slots=True)
class ReadModel:
    id: str
    name: str
    work: tuple[str, ...]  # its source and its inputs' shapes, which a new name leaves alone
    state: State
    failed_gates: list[str]
    points: dict[str, Point]  # by metric
    min_changes: dict[str, float]


@dataclass(frozen=True)
class ReadRun:
    run: PastRun
    by_code: PastRun | None  # the same run, with its builds identified by content
    mode: str
    models: list[ReadModel]
    absent: State  # the state of a model that this run does not list
    has_geomean_failed: bool


def run_folders(paths: Sequence[Path]) -> list[RunFolder]:
    """Find the run folders. Each path is a run, or a folder of runs."""
    folders: dict[Path, RunFolder] = {}
    for path in paths:
        if not path.exists():
            raise Error(f"{path}: does not exist; give runs' folders, or a folder of them")
        inside = [path]
        if not RunFolder(path).holds_a_run:
            inside = sorted({each.parent for name in RUN_FILES for each in path.glob(f"*/{name}")})
        if not inside and not (path / "history.json").exists():
            inside = [path]  # probably a run that died at its start; it gets a note later
        folders |= {each.resolve(): RunFolder(each) for each in inside}
    if not folders:
        raise Error(f"{paths[0]}: is a history, and no run; give runs' folders")
    return list(folders.values())


def read(folder: RunFolder, thresholds: Mapping[str, float]) -> ReadRun:
    """Read a run, from report.json if that is complete. Judging a year of samples takes minutes."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, ArithmeticError):
        report = migrated_report(json.loads((folder.path / "report.json").read_bytes()))
        stored = {path.stem for path in folder.path.glob("samples/*.json")}
        if stored == {model["id"] for model in report["models"]}:
            return _from_report(folder.path, report, thresholds)
    return _from_report(folder.path, json_report.to_dict(judge(folder)), thresholds)


def _from_report(path: Path, report: Report, thresholds: Mapping[str, float]) -> ReadRun:
    absent = ABSENT
    if report["builds"]["ref"]["error"]:
        absent = "gap", "the ref does not start"
    elif report["builds"]["target"]["error"]:
        absent = "failed", "the target does not start"
    models = [_model(report, model, thresholds) for model in report["models"]]
    has_geomean_failed = "geomean" in _failed(report["checks"])
    return ReadRun(*_past_runs(path, report), report["mode"], models, absent, has_geomean_failed)


def _failed(checks: list[Report]) -> list[str]:
    return [check["name"] for check in checks if check["state"] == "failed"]


def _model(report: Report, model: Report, thresholds: Mapping[str, float]) -> ReadModel:
    """Read the metrics that have a column, and every gated one."""
    metrics, kinds = model["metrics"], [KINDS.get(b["runtime"]) for b in report["builds"].values()]
    through_binding = any(kind and not kind.is_tool for kind in kinds)
    stand_in = [] if metrics.keys() & {"latency", *phases()} else ["latency_avg"]
    gates = [*report["rule"]["gates"], *(check["name"] for check in model["checks"])]
    points, min_changes = {}, {}
    for name in dict.fromkeys([*headline_metrics(), *stand_in, *gates]):
        result = metrics.get(name)
        if result and (change := _change(name, result)) is not None:
            is_proven = result["verdict"] in ("regressed", "improved")
            is_outdated = name in outdated_metrics(model["metrics_version"])
            figures = result["df"] or 0.0, result["ref"], result["target"]
            points[name] = Point(0, change, result["error"], is_proven, is_outdated, *figures)
            min_changes[name] = _min_change(name, result, thresholds, through_binding)
    work = (model["source"], *(str(each["shape"]) for each in model["inputs"]))
    failed = [name for name in _failed(model["checks"]) if name not in (RUNS, "outputs")]
    return ReadModel(model["id"], model["name"], work, _state(model), failed, points, min_changes)


def _change(name: str, result: Report) -> float | None:
    metric = METRICS[name]
    figure = result.get(metric.scale)
    return None if figure is None else metric.scaled(figure)


def _min_change(
    name: str, result: Report, thresholds: Mapping[str, float], through_binding: bool
) -> float:
    """Return the smallest change to report: by `--threshold`, or else by the run's threshold."""
    metric, threshold = METRICS[name], result.get("threshold")
    if threshold is None or thresholds.keys() & {name, metric.threshold}:
        threshold = Rule().with_thresholds(thresholds).threshold(name)
    floor = metric.floor_at(result["ref"], through_binding)
    if metric.scale == "difference":
        return max(threshold, floor)
    return math.log1p(max(threshold, floor / result["ref"]))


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
        """Return the revision, unless it is a `${VAR}`, which looks the same every night."""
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
