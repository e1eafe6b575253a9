"""Lets known regressions through. The verdict stays; only its effect on the exit code goes."""

import fnmatch
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from compare.errors import Exit
from compare.records.metrics import METRICS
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
        return replace(model, exit_code=Exit.OK, accepted=True, acceptances=used)
    exceeded = tuple(e for e in entries if e.up_to and e.metric in faults and not covers[e.metric])
    unaccepted = tuple(fault for fault in faults if not covers[fault] and used)
    return replace(model, acceptances=used, exceeded=exceeded, unaccepted=unaccepted)


def idle_entries(
    rule: Rule, models: Sequence[ModelResult], is_whole: bool
) -> Iterator[tuple[Acceptance, Literal["expired", "unused", "unmatched"]]]:
    """Yield the entries that should be cleaned up. Part of a suite says nothing of other models."""
    used = {entry for model in models for entry in (*model.acceptances, *model.exceeded)}
    for entry in rule.accepted:
        if entry.expired_on:
            yield entry, "expired"
        elif entry not in used and any(_names(entry, model.record) for model in models):
            yield entry, "unused"
        elif entry not in used and is_whole:
            yield entry, "unmatched"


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
    # The limit was not chosen for this metric's noise, so use the lower end of its interval.
    return min(terms.worsening(-end) for end in interval(found) or [found.change])
