"""Lets known regressions through. The verdict stays; only its effect on the exit code goes."""

import fnmatch
from collections.abc import Sequence
from dataclasses import replace

from compare.records.jobs import Acceptance, Rule
from compare.records.metrics import METRICS
from compare.records.results import Exit, ModelResult
from compare.records.samples import Record

# One slowdown shows in both, so an entry for either covers the other.
SPEED = {"latency", "throughput"}


def with_acceptances(model: ModelResult, rule: Rule) -> ModelResult:
    entries = [e for e in rule.accepted if not e.expired_on and _names(e, model.record)]
    if not (entries and model.exit_code) or model.record.lost_its_device:
        return model
    faults = ["failure"] if model.error else model.because
    covers = {fault: [e for e in entries if _covers(e, fault, model)] for fault in faults}
    used = tuple(dict.fromkeys(entry for found in covers.values() for entry in found))
    if all(covers.values()):
        notes = [f"accepted: {entry.reason or entry.metric}" for entry in used]
        return replace(
            model, exit_code=Exit.OK, accepted=True, acceptances=used, notes=[*notes, *model.notes]
        )
    passed = [e for e in entries if e.up_to and e.metric in faults and not covers[e.metric]]
    notes = [f"{e.metric} is past the {(e.up_to or 0) * 100:g}% that is accepted" for e in passed]
    if left := [fault for fault in faults if not covers[fault] and used]:
        notes.append(f"not accepted: {', '.join(left)}")
    return replace(model, acceptances=(*used, *passed), notes=[*notes, *model.notes])


def remarks(rule: Rule, models: Sequence[ModelResult], is_whole: bool) -> list[str]:
    """The entries that should be cleaned up. Part of a suite says nothing of the other models."""
    used = {entry for model in models for entry in model.acceptances}
    notes = []
    for entry in rule.accepted:
        subject = f"the --accept entry for {entry.model} ({entry.metric})"
        is_here = any(_names(entry, model.record) for model in models)
        if entry.expired_on:
            notes.append(f"{subject} expired on {entry.expired_on}")
        elif entry not in used and (is_here or is_whole):
            notes.append(f"{subject} is unused" + ": no model has that name" * (not is_here))
    return notes


def _names(entry: Acceptance, record: Record) -> bool:
    wanted = entry.model.casefold()
    names = [each.casefold() for each in (record.name, record.id, record.source)]
    return wanted in names or ("*" in wanted and any(fnmatch.fnmatchcase(n, wanted) for n in names))


def _covers(entry: Acceptance, fault: str, model: ModelResult) -> bool:
    if fault not in METRICS:
        return entry.metric == fault
    kind, result = METRICS[fault].threshold_from, model.metrics[fault]
    ratio = result.ratio or 1.0
    if kind != entry.metric:
        if {kind, entry.metric} != SPEED:
            return False
        # The limit was not chosen with this one's noise in mind, so its kinder end counts.
        ratio = 1 / ((result.high if kind == "throughput" else result.low) or ratio)
    worsening = 1 - ratio if entry.metric == "throughput" else ratio - 1
    return entry.up_to is None or worsening <= entry.up_to
