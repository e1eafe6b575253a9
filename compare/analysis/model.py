"""One model's verdict, from its record."""

from compare.analysis.accepting import with_acceptances
from compare.analysis.caveats import model_notes
from compare.analysis.nodes import diff as nodes
from compare.records.jobs import Rule
from compare.records.results import Exit, MetricResult, ModelResult, ModelVerdict, NodeDiff
from compare.records.samples import Failure, Record
from compare.stats.outputs import judge_outputs
from compare.stats.verdicts import judge_pairs, judge_unpaired


def judge_model(record: Record, rule: Rule) -> ModelResult:
    return with_acceptances(_judge(record, rule.for_models(record.models)), rule)


def _judge(record: Record, rule: Rule) -> ModelResult:
    if record.skipped:
        return ModelResult(record, "skipped", notes=[record.skipped])
    if len(record.models) == 1:
        return ModelResult(record, "removed" if "ref" in record.models else "added")
    if record.failures:
        return _failed(record)
    metrics = judge_pairs(record.pairs, rule, record.learnt)
    metrics = metrics or judge_unpaired(record.readings, rule, record.method == "stored")
    rule = rule.given(metrics)
    if rule.main not in metrics:
        error = Failure("both", "benchmark", "the two sides share no figure of speed or memory")
        return ModelResult(record, "failed", error=error, exit_code=Exit.NOT_MEASURED)
    outputs = judge_outputs(record.outputs)
    gated = {name: result for name, result in metrics.items() if name in rule.gates}
    regressed = [name for name, result in gated.items() if result.verdict == "regressed"]
    regressed += ["outputs"] * ("outputs" in rule.gates and outputs.verdict == "differ")
    leaning = [name for name, result in gated.items() if result.leans_worse]
    verdict: ModelVerdict = metrics[rule.main].verdict
    exit_code = Exit.OK
    if regressed:
        verdict, exit_code = "regressed", Exit.REGRESSED
    elif leaning:
        verdict = "inconclusive"
    if verdict == "inconclusive" and (rule.strict or any(each.suspect for each in gated.values())):
        exit_code = Exit.SUSPECT
    node_diff = diff_nodes(record, metrics, rule)
    notes = model_notes(record, metrics, outputs, node_diff, rule)
    because = regressed or leaning or [rule.main]
    return ModelResult(
        record, verdict, because, None, metrics, outputs, node_diff, notes, exit_code, rule.main
    )


def diff_nodes(record: Record, metrics: dict[str, MetricResult], rule: Rule) -> NodeDiff | None:
    if not (record.nodes.get("ref") and record.nodes.get("target")):
        return None
    latency = metrics.get("latency") or metrics.get("latency_avg")
    change_us = None
    if latency and abs((latency.ratio or 1) - 1) > rule.threshold("latency"):
        change_us = (latency.target - latency.ref) * 1000
    drift = latency.estimate.allowance if latency and latency.estimate else 0.0
    return nodes.diff(record.nodes, change_us, rule.threshold(rule.main), drift)


def _failed(record: Record) -> ModelResult:
    by_side = {failure.side: failure for failure in record.failures}
    notes = list(record.notes)
    if len(by_side) == 2:
        ref, target = by_side["ref"], by_side["target"]
        if ref.message != target.message:
            notes.append(f"the ref failed too, at {ref.stage}: {ref.message}")
        error = Failure("both", target.stage, target.message)
        return ModelResult(record, "failed", error=error, notes=notes, exit_code=Exit.NOT_MEASURED)
    error = record.failures[0]
    # A ref that fails after it has run the model is flaky, which no target can be said to fix.
    # Nor can a log that was cut off.
    if error.side == "ref" and not record.pairs and error.stage != "log":
        return ModelResult(record, "fixed", error=error, notes=notes)
    exit_code = Exit.REGRESSED if error.side == "target" else Exit.NOT_MEASURED
    return ModelResult(record, "failed", error=error, notes=notes, exit_code=exit_code)
