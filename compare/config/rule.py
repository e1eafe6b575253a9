"""`--threshold` and `--gate`, made into a Rule."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from compare.config.accepting import read_acceptances
from compare.config.schema import percentage
from compare.errors import Error, suggest
from compare.records.jobs import Mode, Rule
from compare.records.metrics import DEFAULT_THRESHOLDS, GATES

Thresholds = str | Sequence[str] | Mapping[str, str]
Gates = str | Sequence[str]


def default_rule(mode: Mode) -> Rule:
    # With the device kept full, a request's latency is mostly its wait in the queue.
    gates = tuple(gate for gate in Rule().gates if (mode, gate) != ("throughput", "latency"))
    return Rule(main=mode, gates=gates)


def amend_rule(
    rule: Rule,
    threshold: Thresholds | None = None,
    gate: Gates | None = None,
    strict: bool | None = None,
    drift: str | None = None,
    accept: str | os.PathLike[str] | None = None,
) -> Rule:
    given = thresholds(threshold or (), "--threshold")
    amended = replace(
        rule,
        thresholds=rule.thresholds | given,
        insisted=tuple(sorted({*rule.insisted, *given})),
        accepted=rule.accepted if accept is None else read_acceptances(Path(accept)),
        gates=_gates(gate) if gate else rule.gates,
        strict=rule.strict if strict is None else strict,
        drift=rule.drift if drift is None else percentage(drift, "--drift"),
    )
    return for_suite(amended, rule.models)


def for_suite(rule: Rule, models: int) -> Rule:
    """Count the tests that could fail a run of this many models."""
    metrics = sum(gate in DEFAULT_THRESHOLDS for gate in rule.gates)
    family = max(1, metrics) * (max(1, models) + ("geomean" in rule.gates))
    return replace(rule, models=models, family=family)


def split_commas(given: str | Sequence[str]) -> list[str]:
    items = given if isinstance(given, list | tuple) else [given]
    return [part.strip() for item in items for part in str(item).split(",") if part.strip()]


def thresholds(given: Thresholds, origin: str) -> dict[str, float]:
    if isinstance(given, Mapping):
        given = [f"{metric}={value}" for metric, value in given.items()]
    bare: dict[str, float] = {}
    named: dict[str, float] = {}
    for item in split_commas(given):
        metric, _, value = item.lower().rpartition("=")
        if not metric:
            bare = dict.fromkeys(("latency", "throughput"), percentage(value, origin))
        elif metric in DEFAULT_THRESHOLDS:
            named[metric] = percentage(value, origin)
        else:
            raise Error(f"{origin}: no metric '{metric}'; {suggest(metric, DEFAULT_THRESHOLDS)}")
    return bare | named


def _gates(given: Gates) -> tuple[str, ...]:
    names = [name.lower() for name in split_commas(given)]
    for name in names:
        if name not in GATES:
            raise Error(f"--gate: no gate '{name}'; {suggest(name, GATES)}")
    if set(names) <= {"geomean"}:
        raise Error("--gate: name the metrics to gate as well, as in latency,geomean")
    return tuple(gate for gate in GATES if gate in names)
