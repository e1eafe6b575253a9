"""One model's verdict, from its record."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

from compare import redaction
from compare.analysis.accepting import with_acceptances
from compare.analysis.functions import function_changes
from compare.analysis.nodes.diff import diff, of_phases
from compare.analysis.sizes import band, by_size
from compare.errors import Exit
from compare.parsers.error_text import cause_of
from compare.records.jobs import ROLES, own_thresholds
from compare.records.metrics import CALL_TIMES, PHASES, SPEED
from compare.records.results import (
    PASSING,
    Calls,
    MetricResult,
    ModelResult,
    ModelVerdict,
    NodeDiff,
    OutputsResult,
)
from compare.records.rule import Rule
from compare.records.samples import Failure, Record
from compare.report.wording.caveats import failure_notes, model_notes, ungated_notes, worse_ungated
from compare.stats.output_verdicts import judge_outputs
from compare.stats.verdicts import judge_pairs, judge_unpaired

log = redaction.logger(__name__)

MOST_TELLING_FIRST = ("regressed", "improved", "inconclusive", "unchanged")


class Judged(NamedTuple):
    rule: Rule  # the model's own
    metrics: dict[str, MetricResult]


def judge_model(record: Record, suite_rule: Rule) -> ModelResult:
    """One model's result. Samples that cannot be judged fail that model, and no other."""
    try:
        return with_acceptances(_judge(record, suite_rule), suite_rule)
    except Exception as error:
        log.debug("%s could not be judged", record.name, exc_info=True)
        return _not_measured(record, Failure("both", "judging", f"its samples gave {error!r}"))


def judge_metrics(record: Record, suite_rule: Rule) -> Judged:
    """Settle the model's rule, and judge every metric that both sides have."""
    ref, target = ({name for r in record.readings_of(role) for name in r.metrics} for role in ROLES)
    rule = suite_rule.for_model(own_thresholds(record.models), measured=ref & target)
    if record.pairs:
        return Judged(rule, judge_pairs(record.pairs, rule, record.learnt))
    return Judged(rule, judge_unpaired(record.readings, rule, record.method == "stored"))


def regressed_gates(judged: Judged, outputs: OutputsResult) -> list[str]:
    failing = [name for name, result in judged.metrics.items() if result.verdict == "regressed"]
    if outputs.verdict == "differ":
        failing.append("outputs")
    return [name for name in failing if name in judged.rule.gates]


def diff_nodes(record: Record, judged: Judged) -> NodeDiff | None:
    if not (record.nodes.get("ref") and record.nodes.get("target")):
        return None
    if len(record.timed_by_launches) == 1:
        return None
    rule, metrics = judged
    if not record.nodes["ref"][0].phase:
        return _diff_of(record, rule, metrics.get("latency") or metrics.get("latency_avg"))
    slower = [name for name in PHASES if _is_worse(metrics[name])]
    if not slower and _is_worse(metrics["throughput"]):  # a stall among the later steps
        slower = ["next_token"]
    order = sorted(PHASES, key=lambda n: (n not in slower, -abs((metrics[n].ratio or 1) - 1)))
    phases = {name: _diff_of(record, rule, metrics[name], name) for name in order}
    return of_phases(phases, blameless=[name for name in PHASES if name not in slower])


def _is_worse(result: MetricResult) -> bool:
    return result.verdict == "regressed" or result.leans_worse


def _diff_of(
    record: Record, rule: Rule, latency: MetricResult | None, phase: str | None = None
) -> NodeDiff:
    change_us = None
    if latency and abs((latency.ratio or 1) - 1) > rule.threshold(phase or "latency"):
        change_us = (latency.target - latency.ref) * 1000
    if record.profiled_sizes:
        slower = band(record.pairs, *record.profiled_sizes)
        change_us = slower.ref_ms * (slower.ratio - 1) * 1000
    drift = latency.estimate.allowance if latency and latency.estimate else 0.0
    threshold = rule.threshold(phase or (rule.main if rule.main in SPEED else "latency"))
    nodes = {r: [n for n in record.nodes[r] if n.phase == (phase or "")] for r in ROLES}
    return diff(nodes, change_us, threshold, drift, record.profiler_us, phase)


def _judge(record: Record, suite_rule: Rule) -> ModelResult:
    if reason := record.reason_skipped:
        return ModelResult(record, "skipped", notes=[reason])
    if len(record.models) == 1:
        return ModelResult(record, "removed" if "ref" in record.models else "added")
    if record.failures:
        return _failed(record)
    rule, metrics = judged = judge_metrics(record, suite_rule)
    if rule.main not in metrics:
        message = "the two sides share no figure of speed or memory"
        return _not_measured(record, Failure("both", "benchmark", message))
    outputs = judge_outputs(record.outputs)
    gated = {name: result for name, result in metrics.items() if name in rule.gates}
    regressed = regressed_gates(judged, outputs)
    leaning = [name for name, result in gated.items() if result.leans_worse]
    mains = [name for name in rule.mains if name in metrics]
    telling = min(mains, key=lambda name: MOST_TELLING_FIRST.index(metrics[name].verdict))
    verdict: ModelVerdict = metrics[telling].verdict
    if rule.is_about_answers:
        verdict = "unchanged" if outputs.verdict == "match" else "inconclusive"
    exit_code, error = Exit.OK, None
    if rule.strict and "outputs" in rule.gates and outputs.verdict == "inconclusive":
        leaning.append("outputs")
    if regressed:
        verdict, exit_code = "regressed", Exit.REGRESSED
    elif "outputs" in rule.gates and record.outputs and record.outputs.problem:
        error = Failure("both", "outputs", record.outputs.problem)
        verdict, exit_code = "failed", Exit.NOT_MEASURED
    elif leaning:
        verdict = "inconclusive"
    if verdict == "inconclusive" and (rule.strict or any(each.suspect for each in gated.values())):
        exit_code = Exit.SUSPECT
    nodes, trouble = _node_diff(record, judged)
    sizes = by_size(record, metrics, rule)
    notes = model_notes(record, metrics, outputs, nodes, rule) + trouble
    if record.outputs and record.outputs.problem and not error:
        notes.append(record.outputs.problem)
    if verdict in PASSING:  # beside any other verdict they mostly repeat it, and are only listed
        notes += ungated_notes(metrics, rule)
    return ModelResult(
        record,
        verdict,
        because=regressed or leaning or ["outputs" if rule.is_about_answers else telling],
        error=error,
        metrics=metrics,
        outputs=outputs,
        nodes=nodes,
        notes=notes,
        exit_code=exit_code,
        main=rule.main,
        calls=_calls(record),
        gates=rule.gates,
        sizes=sizes,
        ungated=worse_ungated(metrics, rule),
        functions=function_changes(record.functions),
        is_slower=any(
            _is_worse(result)
            for name, result in metrics.items()
            if name in CALL_TIMES and (name in rule.gates or name == rule.main)
        ),
    )


def _node_diff(record: Record, judged: Judged) -> tuple[NodeDiff | None, list[str]]:
    """The node diff, or a note in its place: a malformed profile must not cost the verdict."""
    try:
        return diff_nodes(record, judged), []
    except Exception as error:
        log.debug("%s has no node diff", record.name, exc_info=True)
        return None, [f"the node times could not be compared: {error!r}"]


def _calls(record: Record) -> Calls | None:
    sides = [[each.calls for each in record.readings_of(role) if each.calls] for role in ROLES]
    fewer = min(sides, key=sum)
    return Calls(sum(fewer), statistics.median_low(fewer)) if fewer else None


def _failed(record: Record) -> ModelResult:
    by_side = {failure.side: failure for failure in record.failures}
    notes = failure_notes(record)
    if len(by_side) == 2:
        ref, target = by_side["ref"], by_side["target"]
        if ref.message != target.message:
            notes.append(f"the ref failed too, at {ref.stage}: {cause_of(ref.message)}")
        return _not_measured(record, Failure("both", target.stage, target.message), notes)
    error = record.failures[0]
    if error.side == "target":
        return ModelResult(record, "failed", error=error, notes=notes, exit_code=Exit.REGRESSED)
    # Only what the ref cannot do can be fixed: not a ref that is flaky, slow or short of memory,
    # nor a log that was cut off.
    is_doubtful = record.readings_of("ref") or error.hit_limit or error.stage == "log"
    if error.side == "ref" and not is_doubtful:
        return ModelResult(record, "fixed", error=error, notes=notes)
    return _not_measured(record, error, notes)


def _not_measured(record: Record, error: Failure, notes: Sequence[str] = ()) -> ModelResult:
    return ModelResult(
        record, "failed", error=error, notes=list(notes), exit_code=Exit.NOT_MEASURED
    )
