"""The checks that a run owes besides its models' own: its builds, its parts and its geomeans."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from compare.records.checks import LIMIT, Check
from compare.records.metrics import METRICS, blames_nodes, is_exact, phases
from compare.records.results import MetricResult, ModelResult
from compare.records.rule import Rule
from compare.records.samples import Run
from compare.stats.unpaired import geomean


def run_checks(run: Run, rule: Rule, models: Sequence[ModelResult]) -> list[Check]:
    return [
        *part_checks(run, {model.id for model in models}),
        *_named_gates(run, rule, models),
        _something_compared(run, models),
        *_geomean_checks(rule, models),
    ]


def part_checks(run: Run, attempted: Collection[str]) -> Iterator[Check]:
    """Yield a check for each build and shard, and for each model and filter that gave nothing."""
    for role, build in run.builds.items():
        if not build.error:
            yield Check("build", "passed", subject=role)
        elif run.builds["ref"].error:
            yield Check("build", reason="build", subject=role)
        else:
            yield Check("build", "failed", subject=role)
    for model_id in run.model_ids:
        if model_id not in attempted:
            yield Check("model", reason="not attempted", subject=model_id)
    for shard in range(1, run.shards + 1) if run.shards > 1 else ():
        if shard in run.shards_held:
            yield Check("shard", "passed", subject=str(shard))
        elif run.is_merged:
            yield Check("shard", reason="shard missing", subject=str(shard))
        else:
            yield Check("shard", "waived", "other shard", str(shard))
    for term in run.unmatched_filters:
        yield Check("filter", reason="no match", subject=term)


def main_metric(models: Sequence[ModelResult], rule: Rule) -> str:
    """Return the metric that most of the models are judged by."""
    mains = Counter(model.main for model in models if model.main)
    return mains.most_common(1)[0][0] if mains else rule.main


def geomeans(models: Sequence[ModelResult], rule: Rule) -> dict[str, MetricResult]:
    return {
        name: result
        for name, metric in METRICS.items()
        if not metric.is_exact
        if (result := geomean(name, [m.metrics[name] for m in models if name in m.metrics], rule))
    }


def _something_compared(run: Run, models: Sequence[ModelResult]) -> Check:
    """Require evidence on at least one gate, so that waivers alone cannot pass a run."""
    if any(_has_evidence(model) or model.record.is_same_on_both_sides for model in models):
        return Check("comparison", "passed")
    # A shard may have nothing to compare. But if its ref fails every model, the ref is in doubt.
    if run.is_a_shard and not any(model.metrics or model.verdict == "fixed" for model in models):
        return Check("comparison", "waived", "other shard")
    return Check("comparison", reason="nothing compared")


def _has_evidence(model: ModelResult) -> bool:
    return any(
        check.name in model.gates and (check.state != "waived" or check.reason == "accepted")
        for check in model.checks
    )


def _named_gates(run: Run, rule: Rule, models: Sequence[ModelResult]) -> Iterator[Check]:
    """Yield a check for each gate that the user named and that applied to no model."""
    measured = [model for model in models if model.metrics]
    applied = {
        check.name
        for model in measured
        for check in model.checks
        if check.reason not in ("tool", "not applicable", "other model")
    }
    if any(blames_nodes(model.main) for model in measured):  # another time stood in for it
        applied.add(rule.main)
    for name in (*rule.named_gates, *(n + LIMIT for n in rule.bounds)) if measured else ():
        if name not in applied and name != "geomean":
            yield (
                Check(name, "waived", "other shard")
                if run.is_a_shard
                else Check(name, reason="idle gate")
            )


def _geomean_checks(suite_rule: Rule, models: Sequence[ModelResult]) -> Iterator[Check]:
    if "geomean" not in suite_rule.gates:
        return
    measured = [name for name in phases() if any(name in model.metrics for model in models)]
    rule = suite_rule.for_model({}, measured=[main_metric(models, suite_rule), *measured])
    for name in itertools.filterfalse(is_exact, rule.gated_metrics):
        results = [m.metrics[name] for m in models if name in m.metrics and not m.accepts(name)]
        if mean := geomean(name, results, rule):
            yield Check("geomean", mean.state, subject=name)
