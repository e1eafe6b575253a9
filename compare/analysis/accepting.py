"""Lets known regressions through. The verdict stays; only its effect on the exit code goes."""

import fnmatch
import math
from collections.abc import Sequence
from dataclasses import replace

from compare.errors import Exit
from compare.records.metrics import METRICS, threshold_text
from compare.records.results import ModelResult
from compare.records.rule import Acceptance, Rule
from compare.records.samples import Record
from compare.stats.intervals import interval


def with_acceptances(model: ModelResult, rule: Rule) -> ModelResult:
    entries = [e for e in rule.accepted if not e.expired_on and _names(e, model.record)]
    if not (entries and model.exit_code) or model.record.was_disrupted:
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
    limits = [(each.metric, threshold_text(each.metric, each.up_to or 0)) for each in passed]
    notes = [f"{name} is past the {limit} that is accepted" for name, limit in limits]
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
        elif entry not in used and is_here:
            notes.append(f"{subject} is unused")
        elif entry not in used and is_whole:
            notes.append(f"{subject} is unused: no model has that name")
    return notes


def _names(entry: Acceptance, record: Record) -> bool:
    wanted = entry.model.casefold()
    names = [each.casefold() for each in (record.name, record.id, record.source)]
    return wanted in names or ("*" in wanted and any(fnmatch.fnmatchcase(n, wanted) for n in names))


def _covers(entry: Acceptance, fault: str, model: ModelResult) -> bool:
    if entry.metric != fault and not (
        fault in METRICS and entry.metric in METRICS[fault].accepted_by
    ):
        return False
    return entry.up_to is None or _worsening(entry.metric, fault, model) <= entry.up_to


def _worsening(accepted: str, fault: str, model: ModelResult) -> float:
    """How much worse `fault` has got, in the terms of the metric that was accepted."""
    terms, own = METRICS[accepted], METRICS[fault]
    if terms.scale != own.scale:  # one cannot be put in the other's terms, so its own size counts
        fault, own = accepted, terms
    found = model.metrics[fault].estimate if fault in model.metrics else None
    if found is None:
        return math.inf
    if terms.sign == own.sign:
        return terms.worsening(found.change)
    # The limit was not chosen with this one's noise in mind, so its kinder end counts.
    return min(terms.worsening(-end) for end in interval(found) or [found.change])
