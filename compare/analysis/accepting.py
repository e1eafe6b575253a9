"""Lets known regressions through. The verdict stays; only its effect on the exit code goes."""

import fnmatch
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from compare.records.checks import RUNS, Check
from compare.records.metrics import METRICS
from compare.records.results import ModelResult
from compare.records.rule import Acceptance, Rule
from compare.records.samples import DEVICE_DIED, NOBODYS_FAULT, Record
from compare.stats.intervals import interval
from compare.stats.related import explained_by


def with_acceptances(model: ModelResult, rule: Rule) -> ModelResult:
    """Waive each check that fails the run and that an entry covers. The other checks stand."""
    entries = [e for e in rule.accepted if not e.expired_on and _names(e, model.record)]
    is_blameless = model.error and model.error.stage in (*NOBODYS_FAULT, DEVICE_DIED)
    faults = [
        check.name
        for check in model.checks
        if check.exit_code(rule.strict) and not (check.name == RUNS and is_blameless)
    ]
    covers = {fault: [e for e in entries if _covers(e, fault, model)] for fault in faults}
    if not (entries and faults):
        return model
    return replace(
        model,
        checks=[
            Check(check.name, "waived", "accepted") if covers.get(check.name) else check
            for check in model.checks
        ],
        acceptances=tuple(dict.fromkeys(entry for found in covers.values() for entry in found)),
        exceeded=tuple(e for e in entries if e.up_to and covers.get(e.metric) == []),
    )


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
    names = [each.casefold() for each in record.known_as]
    return wanted in names or ("*" in wanted and any(fnmatch.fnmatchcase(n, wanted) for n in names))


def _covers(entry: Acceptance, fault: str, model: ModelResult) -> bool:
    metric = METRICS.get(fault)
    if entry.metric == fault or (metric and entry.metric in metric.accepted_by):
        return entry.up_to is None or _worsening(entry.metric, fault, model) <= entry.up_to
    explaining = explained_by(fault, metric.follows, model.metrics) if metric else []
    return any(_covers(entry, name, model) for name in explaining)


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
