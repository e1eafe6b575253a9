"""report.json. Its fields are a public contract: add to them, and never take one away."""

import json
import math
from dataclasses import asdict
from typing import Any

from compare.identity import code_digest
from compare.parsers.error_text import cause_of
from compare.records.checks import LIMIT, Check
from compare.records.jobs import ROLES
from compare.records.metrics import METRICS
from compare.records.node_diffs import NodeDiff, NodeGroup
from compare.records.results import Comparison, MetricResult, ModelResult
from compare.records.samples import Failure, StartedBuild
from compare.report.formats.nodes import nodes_file
from compare.report.formats.tables import metric_figures
from compare.report.wording import functions, output_lines, sentences, tokens, unchecked
from compare.report.wording.description import Row, describe

FORMAT = 1


def render(comparison: Comparison) -> str:
    return json.dumps(to_dict(comparison), indent=1, allow_nan=False) + "\n"


def to_dict(comparison: Comparison) -> dict[str, Any]:
    rule, said = comparison.rule, describe(comparison)
    family = rule.rows * max(1, len(rule.gated_metrics))  # the checks that share the error rate
    return {
        "format": FORMAT,
        "exit_code": int(comparison.exit_code),
        "summary": said.closing,
        "facts": said.run_facts,
        "started": comparison.run.started,
        "host": asdict(comparison.run.host),
        "mode": comparison.run.settings.mode,
        "rule": {"thresholds": rule.thresholds, "gates": list(rule.gates), "family": family},
        "builds": {
            role: build_fields(comparison.run.builds[role], comparison.effective[role])
            for role in ROLES
        },
        "differences": [asdict(each) for each in comparison.differences],
        "notes": said.notes,
        "unattempted": len(comparison.gaps("not attempted")),
        "checks": [_check(check) for check in comparison.checks],
        "geomean": geomean_fields(comparison.geomean),
        "total_model_time": comparison.total_time and asdict(comparison.total_time),
        "causes": [
            asdict(each) | {"added_us": number(each.added_us), "slowdown": number(each.slowdown)}
            for each in comparison.causes
        ],
        "models": [_model(row.model, row) for row in said.rows if row.model],
    }


def geomean_fields(geomeans: dict[str, MetricResult]) -> dict[str, Any]:
    return {
        name: _metric(name, result) | {"models": result.count} for name, result in geomeans.items()
    }


def build_fields(started: StartedBuild, effective: dict[str, str]) -> dict[str, Any]:
    return {
        "name": started.config.name,
        "runtime": started.config.runtime,
        "version": started.version or effective.get("version"),
        "revision": started.config.revision,
        "fingerprint": started.fingerprint,
        "code": code_digest(started),
        "library_mib": started.library_mib,
        "imported_from": started.imported_from,
        "effective": effective,
        "stored": started.stored_on
        and {"host": asdict(started.stored_on), "at": started.stored_at},
        "error": started.error,
    }


def _model(model: ModelResult, row: Row) -> dict[str, Any]:
    record = model.record
    return {
        "id": model.id,
        "name": model.name,
        "source": record.source,
        "operator": record.operator,
        "verdict": model.verdict,
        "skipped": record.reason_skipped,
        "because": model.because,
        "checks": [_check(check, model) for check in model.checks],
        "why": [fact.words for fact in row.facts],
        "next": row.step and str(row.step),
        "accepted": model.accepted,
        "tags": list(dict.fromkeys(tag for each in record.models.values() for tag in each.tags)),
        "host": record.host.name,
        "error": model.error and _failure(model.error),
        "on_device": record.on_device or None,
        "method": record.method,
        "pairs": record.count,
        "calls": model.calls and asdict(model.calls),
        "seconds": record.seconds,
        "inputs": [asdict(each) for each in record.inputs],
        **tokens.model_fields(record),
        "files": {role: asdict(each) for role, each in record.files.items()} or None,
        "sizes": model.sizes and asdict(model.sizes),
        "share": next((each.share for each in record.models.values()), None),
        "parts": [
            asdict(part) | {k: number(getattr(part, k)) for k in ("ref_ms", "target_ms")}
            for part in model.parts
        ],
        "rate": next((each.rate for each in record.models.values()), None),
        "limits": [
            {"metric": each.metric, "limit": each.bound, "read_as": each.read_as}
            | {key: number(getattr(each, key)) for key in ("ref", "target", "low", "high")}
            for each in model.bounds
        ],
        "outputs": _outputs(model),
        "metrics": {name: _metric(name, result) for name, result in model.metrics.items()},
        "metrics_version": record.metrics_version,
        "ungated": model.ungated,
        "slow_requests": list(map(asdict, record.slow_requests)),
        "notes": row.notes,
        "functions": list(map(functions.fields, model.functions)),
        "nodes_file": nodes_file(model) if model.nodes else None,
        "node_totals": _totals(model.nodes) if model.nodes else None,
        "nodes": [_node(group) for group in model.nodes.groups] if model.nodes else [],
    }


def _check(check: Check, model: ModelResult | None = None) -> dict[str, Any]:
    gate = check.name.removesuffix(LIMIT)
    return asdict(check) | {
        "gate": gate if gate in (*METRICS, "outputs") else None,
        "subject": check.subject or None,
        "why": unchecked.why(check, model),
    }


def _outputs(model: ModelResult) -> dict[str, Any]:
    found, stored = model.outputs, model.record.outputs
    measures = ("requests", "matching", "cosine", "top1", "worst_request", "node")
    return {
        "verdict": found.verdict,
        "max_error": found.max_error,
        "tolerance": number(found.tolerance),
        "output": found.output,
        "detail": output_lines.detail(model),
        **{key: getattr(found, key) for key in measures},
        **tokens.output_fields(model),
        "scores": {name: asdict(each) for name, each in stored.scores.items()} if stored else {},
        "saved": stored.saved if stored else {},
    }


def _failure(failure: Failure) -> dict[str, str]:
    message = sentences.failure_message(failure)
    fields = {"side": failure.side, "stage": failure.stage, "message": message}
    return fields | {"cause": cause_of(message)}


def _metric(name: str, result: MetricResult) -> dict[str, Any]:
    metric = METRICS[name]
    figures = {key: number(value) for key, value in metric_figures(name, result).items()}
    df = result.estimate.df if result.estimate and result.estimate.error else None
    rule = {"threshold": result.threshold, "floor": number(result.floor), "df": number(df)}
    rule["error"] = number(result.estimate.error if result.estimate else None)
    return {
        "unit": metric.unit,
        "better": metric.better,
        **figures,
        "verdict": result.verdict,
    } | rule


def _totals(diff: NodeDiff) -> dict[str, Any]:
    sums = {
        "by_operator": diff.by_operator,
        "by_kernel_change": diff.by_kernel_change,
        "by_outcome": diff.by_outcome,
    }
    return {"explained": number(diff.explained)} | {
        name: [
            {"label": total.label, "groups": total.groups, "phase": total.phase}
            | {key: number(getattr(total, key)) for key in ("ref_us", "target_us", "share")}
            for total in totals
        ]
        for name, totals in sums.items()
    }


def _node(group: NodeGroup) -> dict[str, Any]:
    words = ("op", "ref", "target", "sources", "ref_kernel", "target_kernel", "verdict", "cause")
    figures = ("ref_us", "target_us", "share", "low", "high")
    return (
        {key: getattr(group, key) for key in (*words, "evidence", "phase", "label", "repeats")}
        | {key: number(getattr(group, key)) for key in figures}
        | ({"stream_us": group.stream_us} if group.stream_us else {})
    )


def number(value: float | None) -> float | None:
    """Round for JSON, which has no infinity."""
    return None if value is None or not math.isfinite(value) else float(f"{value:.8g}")
