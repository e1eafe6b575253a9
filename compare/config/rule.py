"""`--threshold`, `--gate` and the other options that say what fails, made into a Rule."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from compare.config.accepting import read_acceptances
from compare.config.bounds import read_bounds
from compare.config.schema import percentage, size_of_change
from compare.errors import Error, suggest
from compare.records.metrics import METRICS, MODES, default_gates
from compare.records.options import Options, Settings
from compare.records.rule import Rule

Thresholds = str | Mapping[str, str | float] | Sequence[Any]


def make_rule(settings: Settings, options: Options) -> Rule:
    """Return the rule of a new run."""
    return amend_rule(Rule(main=settings.mode, gates=default_gates(settings.mode)), options)


def amend_rule(rule: Rule, options: Options) -> Rule:
    """Return the rule with the options that were given in place of its own."""
    gates, named = (
        _gates(options.gate, rule) if any(options.gate) else (rule.gates, rule.named_gates)
    )
    sharper = {
        name: metric.named_threshold
        for name, metric in METRICS.items()
        if metric.named_threshold and name in named and name not in rule.overridden
    }
    rule = replace(rule, thresholds=rule.thresholds | sharper)
    return replace(
        rule.with_thresholds(thresholds(options.threshold, "--threshold")),
        gates=gates,
        named_gates=named,
        bounds=rule.bounds | read_bounds(_terms(options.limit)),
        accepted=rule.accepted if options.accept is None else read_acceptances(options.accept),
        strict=rule.strict if options.strict is None else options.strict,
        drift=rule.drift if options.drift is None else percentage(options.drift, "--drift"),
    )


def split_commas(given: str | Sequence[str]) -> list[str]:
    items = given if isinstance(given, list | tuple) else [given]
    return [part.strip() for item in items for part in str(item).split(",") if part.strip()]


def thresholds(given: Thresholds, origin: str) -> dict[str, float]:
    """Parse thresholds by metric. A bare value applies to latency and throughput."""
    bare: dict[str, float] = {}
    named: dict[str, float] = {}
    for item in _terms(given):
        metric, _, value = item.lower().rpartition("=")
        if not metric:
            bare = dict.fromkeys(MODES, percentage(value, origin))
        elif metric in METRICS:
            named[metric] = size_of_change(metric, value, origin)
        else:
            raise Error(f"{origin}: no metric '{metric}'; {suggest(metric, METRICS)}")
    return bare | named


def _terms(given: Thresholds) -> list[str]:
    """Return `NAME=VALUE` terms from texts with commas, and from dicts."""
    terms = [
        term
        for each in ([given] if isinstance(given, str | Mapping) else given)
        for term in ([f"{k}={v}" for k, v in each.items()] if isinstance(each, Mapping) else [each])
    ]
    return split_commas(terms)


def _gates(given: Sequence[str], rule: Rule) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return all gates, and the gates that the user named. A `+` adds to the rule's gates."""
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
