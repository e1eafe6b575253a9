"""Joins runs into a history, and writes its files."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from compare.errors import Error
from compare.history import page, reading, report
from compare.history.events import ModelHistory, events_of
from compare.history.reading import ReadRun
from compare.history.records import History, MetricHistory, PastRun
from compare.history.trends import trend
from compare.store.folder import RunFolder
from compare.store.ownership import HISTORY, refuse_foreign_files


def history(
    paths: Sequence[Path], thresholds: Mapping[str, float], output: Path | None
) -> tuple[History, Path]:
    refuse_foreign_files(output, HISTORY)
    read, left_out = [], []
    for folder in reading.run_folders(paths):
        try:
            read.append(reading.read(folder, thresholds))
        except Error as error:
            left_out.append(str(error))
    if not read:
        raise Error(left_out[0])
    if len({each.mode for each in read}) > 1:
        raise Error("these runs are of both modes, whose figures differ; give those of one")
    read.sort(key=lambda each: each.run.started)
    result = _joined(_with_todays_ids(read), [f"left out: {why}" for why in left_out])
    with RunFolder.locked(output) as folder:
        folder.write("history.json", report.to_json(result))
        folder.write("history.html", page.render(result, folder.path))
    return result, folder.path


def _with_todays_ids(read: list[ReadRun]) -> list[ReadRun]:
    """Give a model that was renamed, and does the same work, the id that it has now."""
    known: dict[str, tuple[str, ...]] = {}  # the work of each model in the later runs
    renamed: dict[str, str] = {}
    runs = []
    for one in reversed(read):
        ids = {renamed.get(model.id, model.id) for model in one.models}
        strangers = [m for m in one.models if renamed.get(m.id, m.id) not in known]
        counts = Counter(model.work for model in strangers)
        for model in strangers:
            heirs = [key for key, work in known.items() if work == model.work and key not in ids]
            if len(heirs) == counts[model.work] == 1:
                renamed[model.id] = heirs[0]
        listed = {model.id for model in one.models}
        former = {new: old for old, new in renamed.items() if old in listed and new not in listed}
        today = {old: new for new, old in former.items()}
        models = [replace(m, id=today[m.id]) if m.id in today else m for m in one.models]
        known = {model.id: model.work for model in models} | known
        by_code = one.by_code and replace(one.by_code, former_ids=former)
        run = replace(one.run, former_ids=former)
        runs.append(replace(one, models=models, run=run, by_code=by_code))
    return runs[::-1]


def _joined(read: list[ReadRun], notes: list[str]) -> History:
    runs = [each.run for each in read]
    if all(each.by_code for each in read):
        runs = [each.by_code for each in read if each.by_code]
    names = {model.id: model.name for one in read for model in one.models}  # the latest of each
    models: dict[str, ModelHistory] = {}
    series: dict[tuple[str, str], MetricHistory] = {}
    for position, one in enumerate(read):
        for model in models.values():
            model.states[position] = one.absent
        for seen in one.models:
            model = models.setdefault(seen.id, ModelHistory(seen.id, names[seen.id]))
            model.states[position], model.failed_gates[position] = seen.state, seen.failed_gates
            for metric, point in seen.points.items():
                new = MetricHistory(model.id, model.name, metric, 0.0)
                own = series.setdefault((model.id, metric), new)
                own.min_change = seen.min_changes[metric]
                own.points.append(replace(point, run=position))
    trends = [(each, trend(each, runs)) for each in series.values()]
    for each, found in trends:
        models[each.id].trends.append((each, found))
    events = events_of(models.values())
    ranks = {(each.id, each.metric): rank for rank, each in reversed(list(enumerate(events)))}
    trends.sort(
        key=lambda each: (ranks.get((each[0].id, each[0].metric), len(events)), each[0].name)
    )
    notes = [*notes, *_gap_notes(runs), *_meaning_notes(runs, series.values())]
    return History(runs, trends, events, len(models), notes, read[-1].has_geomean_failed)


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
