"""`--threshold`, `--gate` and the other options that say what fails, made into a Rule."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from compare.config.accepting import read_acceptances
from compare.config.schema import percentage, size_of_change
from compare.errors import Error, suggest
from compare.records.jobs import Settings
from compare.records.metrics import METRICS, MODES, default_gates
from compare.records.rule import LOOKS, Rule, looks

Thresholds = str | Sequence[str] | Mapping[str, str | float]
Gates = str | Sequence[str]


def make_rule(settings: Settings, **options: Any) -> Rule:
    """The rule of a new run. `options` are those of `amend_rule`."""
    count = max(len(LOOKS), len(looks(settings.max_pairs)))
    rule = Rule(main=settings.mode, gates=default_gates(settings.mode), looks=count)
    return amend_rule(rule, **options)


def amend_rule(
    rule: Rule,
    threshold: Thresholds | None = None,
    gate: Gates | None = None,
    strict: bool | None = None,
    drift: str | None = None,
    accept: str | os.PathLike[str] | None = None,
) -> Rule:
    """The rule, with the options that were given in place of its own."""
    gates, named = _gates(gate, rule) if gate else (rule.gates, rule.named_gates)
    amended = replace(
        rule.with_thresholds(thresholds(threshold or (), "--threshold")),
        gates=gates,
        named_gates=named,
        accepted=rule.accepted if accept is None else read_acceptances(Path(accept)),
        strict=rule.strict if strict is None else strict,
        drift=rule.drift if drift is None else percentage(drift, "--drift"),
    )
    return amended.for_suite(rule.models)


def split_commas(given: str | Sequence[str]) -> list[str]:
    items = given if isinstance(given, list | tuple) else [given]
    return [part.strip() for item in items for part in str(item).split(",") if part.strip()]


def thresholds(given: Thresholds, origin: str) -> dict[str, float]:
    """Thresholds by metric. A bare value is for the modes' main metrics."""
    if isinstance(given, Mapping):
        given = [f"{metric}={value}" for metric, value in given.items()]
    bare: dict[str, float] = {}
    named: dict[str, float] = {}
    for item in split_commas(given):
        metric, _, value = item.lower().rpartition("=")
        if not metric:
            bare = dict.fromkeys(MODES, percentage(value, origin))
        elif metric in METRICS:
            named[metric] = size_of_change(metric, value, origin)
        else:
            raise Error(f"{origin}: no metric '{metric}'; {suggest(metric, METRICS)}")
    return bare | named


def _gates(given: Gates, rule: Rule) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """All of the gates, and those that the user has named. A `+` keeps the rule's own."""
    words, known = split_commas(given), [*METRICS, "outputs", "geomean"]
    named = {word.removeprefix("+").strip().lower() for word in words}
    for name in sorted(named - set(known)):
        raise Error(f"--gate: no gate '{name}'; {suggest(name, known)}")
    gates = named
    if any(word.startswith("+") for word in words):
        gates, named = named | set(rule.gates), named | set(rule.named_gates)
    if gates <= {"geomean"}:
        raise Error("--gate: name the metrics to gate as well, as in latency,geomean")
    return tuple(filter(gates.__contains__, known)), tuple(filter(named.__contains__, known))
