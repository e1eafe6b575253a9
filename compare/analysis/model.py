"""One model's verdict, from its record."""

import statistics
from dataclasses import replace
from typing import NamedTuple

from compare import redaction
from compare.analysis.accepting import with_acceptances
from compare.analysis.functions import function_changes
from compare.analysis.model_checks import measured_checks
from compare.analysis.nodes.diff import diff, of_phases
from compare.analysis.parts import judge_parts
from compare.analysis.sizes import band, by_size
from compare.records.checks import RUNS, Check
from compare.records.jobs import ROLES, judging_model
from compare.records.metrics import (
    METRICS,
    SLOW_REQUESTS,
    blames_nodes,
    is_exact,
    phases,
    times_calls,
)
from compare.records.node_diffs import NodeDiff
from compare.records.outputs import Outputs
from compare.records.results import (
    Calls,
    MetricResult,
    ModelResult,
    ModelVerdict,
    OutputsResult,
    SlowPairs,
)
from compare.records.rule import Rule
from compare.records.samples import Failure, Record
from compare.stats import pairs
from compare.stats.bounds import judge_bounds
from compare.stats.output_verdicts import judge_tensors
from compare.stats.related import only_repeats
from compare.stats.rule import judge_exact, judge_pairs
from compare.stats.score_verdicts import judge_scores
from compare.stats.token_verdicts import judge_tokens
from compare.stats.unpaired import judge_unpaired

log = redaction.logger(__name__)

MOST_TELLING_FIRST = ("regressed", "improved", "inconclusive", "unchanged")
# An ungated time is read too seldom to be proven. It is named all the same if it is past both this
# ratio and this many milliseconds.
GLARING_RATIO = 1.5
GLARING_MS = 250
FAR = 10  # a pair that is worse by this many thresholds is pointed out


class Judged(NamedTuple):
    rule: Rule  # the model's own
    metrics: dict[str, MetricResult]

    @property
    def has_only_slow_requests(self) -> bool:
        """Whether a few requests got slower and the typical ones did not, so those are profiled."""
        worse = {name for name, result in self.metrics.items() if _is_worse(result)}
        return SLOW_REQUESTS in worse and not any(METRICS[name].by_round for name in worse)


def judge_model(record: Record, suite_rule: Rule) -> ModelResult:
    """One model's result. Samples that cannot be judged fail that model, and no other."""
    try:
        return with_acceptances(_judge(record, suite_rule), suite_rule)
    except Exception as error:
        log.debug("%s could not be judged", record.name, exc_info=True)
        return _not_measured(record, Failure("both", "judging", repr(error)))


def judge_metrics(record: Record, suite_rule: Rule) -> Judged:
    """Settle the model's rule, and judge every metric that both sides have."""
    rule = suite_rule.for_model(judging_model(record.models).thresholds, record.measured)
    if record.pairs:
        sampled = judge_pairs(record.pairs, rule)
    else:
        sampled = judge_unpaired(record.readings, rule, record.method == "stored")
    exact = {
        name: judge_exact(name, sides["ref"], sides["target"], rule)
        for name, sides in record.counts.items()
        if sides.get("ref") and sides.get("target")
    }
    return Judged(rule, sampled | exact)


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
    if record.parts:
        return _diff_of_parts(record, rule)
    if judged.has_only_slow_requests:
        return _diff_of(record, rule, metrics[SLOW_REQUESTS])
    if not record.nodes["ref"][0].phase:
        return _diff_of(record, rule, metrics.get("latency") or metrics.get("latency_avg"))
    slower = [name for name in phases() if _is_worse(metrics[name])]
    if not slower and _is_worse(metrics["throughput"]):  # a stall among the calls that it counts
        slower = [name for name in phases() if METRICS[name].is_typical_call]
    order = sorted(phases(), key=lambda n: (n not in slower, -abs((metrics[n].ratio or 1) - 1)))
    diffs = {name: _diff_of(record, rule, metrics[name], name) for name in order}
    return of_phases(diffs, blameless=[name for name in phases() if name not in slower])


def _diff_of_parts(record: Record, rule: Rule) -> NodeDiff | None:
    """Diff each of a function's models that was profiled. Its times are for one call of it."""
    diffs, blameless = {}, []
    drift = rule.drift if record.method == "stored" else 0.0
    for part in sorted(judge_parts(record, rule), key=lambda part: -part.added_ms):
        nodes = {role: [n for n in record.nodes[role] if n.phase == part.name] for role in ROLES}
        if all(nodes.values()) and part.calls and part.ref_calls:
            ref_ms, target_ms = part.ref_ms / part.ref_calls, part.target_ms / part.calls
            threshold = rule.threshold("latency")
            has_changed = abs(target_ms - ref_ms) > threshold * ref_ms
            change_us = 1000 * (target_ms - ref_ms) if has_changed else None
            diffs[part.name] = diff(nodes, change_us, threshold, drift, phase=part.name)
            blameless += [part.name] * (part.verdict == "unchanged" or part.added_ms < 0)
    return of_phases(diffs, blameless) if diffs else None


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
    threshold = rule.threshold(phase or (rule.main if blames_nodes(rule.main) else "latency"))
    nodes = {r: [n for n in record.nodes[r] if n.phase == (phase or "")] for r in ROLES}
    return diff(nodes, change_us, threshold, drift, record.profiler_us, phase)


def judge_outputs(outputs: Outputs | None) -> OutputsResult:
    if outputs is None:
        return OutputsResult("not checked")
    if outputs.tokens:
        return judge_tokens(outputs)
    result = judge_tensors(outputs) if outputs.max_score_fall is None else judge_scores(outputs)
    if outputs.new_buffer_faults and result.verdict != "differ":
        return replace(result, verdict="differ", is_by_score=False, is_by_buffers=True)
    return result


def _judge(record: Record, suite_rule: Rule) -> ModelResult:
    if record.reason_skipped:
        return ModelResult(record, "skipped", [Check(RUNS, "waived", "skipped")])
    if len(record.models) == 1:
        side: ModelVerdict = "removed" if "ref" in record.models else "added"
        return ModelResult(record, side, [Check(RUNS, "waived", "one side")])
    if record.failures:
        return _failed(record)
    rule, metrics = judged = judge_metrics(record, suite_rule)
    if rule.main not in metrics:
        return _not_measured(record, Failure("both", "benchmark", ""))
    outputs = judge_outputs(record.outputs)
    bounds = judge_bounds(record, rule)
    checks = list(measured_checks(record, suite_rule, rule, metrics, outputs, bounds))
    verdict, because = _verdict(checks, judged, outputs)
    error = None
    if (
        verdict != "regressed"
        and "outputs" in because
        and record.outputs
        and record.outputs.problem
    ):
        verdict, error = "failed", Failure("both", "outputs", record.outputs.problem)
    nodes, node_error = _node_diff(record, judged)
    return ModelResult(
        record,
        verdict,
        checks,
        because=because,
        error=error,
        metrics=metrics,
        outputs=outputs,
        bounds=bounds,
        nodes=nodes,
        node_error=node_error,
        slow_pairs=_slow_pairs(record, judged),
        main=rule.main,
        calls=_calls(record),
        rule=rule,
        sizes=by_size(record, metrics, rule),
        ungated=[
            n for n, each in metrics.items() if n not in rule.gates and _is_plainly_worse(n, each)
        ],
        parts=judge_parts(record, rule),
        functions=function_changes(record.functions),
        is_slower=any(
            _is_worse(result)
            for name, result in metrics.items()
            if times_calls(name) and (name in rule.gates or name == rule.main)
        ),
    )


def _verdict(
    checks: list[Check], judged: Judged, outputs: OutputsResult
) -> tuple[ModelVerdict, list[str]]:
    """Return the one word that sums up a model's checks, and the gates behind that word."""
    rule, metrics = judged
    if failed := [check.name for check in checks if check.state == "failed"]:
        repeats = {name for name in metrics if only_repeats(name, metrics, METRICS[name].follows)}
        return "regressed", [name for name in failed if name not in repeats] or failed
    if unsettled := [
        check.name
        for check in checks
        if check.exit_code(rule.strict)
        or (check.name in metrics and metrics[check.name].leans_worse)
    ]:
        return "inconclusive", unsettled
    if rule.purpose == "outputs":
        return "unchanged" if outputs.verdict == "match" else "inconclusive", ["outputs"]
    deciding = rule.gated_metrics if rule.purpose == "counts" else rule.mains
    if not (mains := [name for name in deciding if name in metrics]):
        return "unchanged", []  # another model answers for the builds
    telling = min(mains, key=lambda name: MOST_TELLING_FIRST.index(metrics[name].verdict))
    return metrics[telling].verdict, [telling]


def _is_plainly_worse(name: str, result: MetricResult) -> bool:
    is_large = result.target > max(GLARING_RATIO * result.ref, result.ref + GLARING_MS)
    is_glaring = METRICS[name].unit == "ms" and result.leans_worse and is_large
    return (result.verdict == "regressed" and not is_exact(name)) or is_glaring  # a count is shown


def _slow_pairs(record: Record, judged: Judged) -> dict[str, SlowPairs]:
    """Find the open gates whose estimate is fine, and whose mean over all pairs is not."""
    found, (rule, metrics) = {}, judged
    for name, result in metrics.items():
        metric, changes = METRICS[name], pairs.changes(name, pairs.pairs_with(name, record.pairs))
        is_open = result.state == "suspect" or (result.state == "undecided" and name in rule.mains)
        if not (changes and is_open and name in rule.gates) or only_repeats(name, metrics):
            continue
        far = [each for each in changes if metric.worsening(each) > FAR * result.limit]
        is_lopsided = metric.worsening(statistics.median(changes)) <= result.limit
        if far and is_lopsided and metric.worsening(statistics.fmean(changes)) > result.limit:
            found[name] = SlowPairs(len(far), statistics.median(far))
    return found


def _node_diff(record: Record, judged: Judged) -> tuple[NodeDiff | None, str | None]:
    """Return the node diff, or the exception: a malformed profile must not cost the verdict."""
    try:
        return diff_nodes(record, judged), None
    except Exception as error:
        log.debug("%s has no node diff", record.name, exc_info=True)
        return None, repr(error)


def _calls(record: Record) -> Calls | None:
    sides = [[each.calls for each in record.readings_of(role) if each.calls] for role in ROLES]
    fewer = min(sides, key=sum)
    return Calls(sum(fewer), statistics.median_low(fewer)) if fewer else None


def _failed(record: Record) -> ModelResult:
    by_side = {failure.side: failure for failure in record.failures}
    if len(by_side) == 2:
        target = by_side["target"]
        return _not_measured(record, Failure("both", target.stage, target.message))
    error = record.failures[0]
    if error.side == "target":
        return ModelResult(record, "failed", [Check(RUNS, "failed")], error=error)
    if error.side == "ref" and error.is_caused_by_model and not record.readings_of("ref"):
        return ModelResult(record, "fixed", [Check(RUNS, "waived", "fixed")], error=error)
    return _not_measured(record, error)


def _not_measured(record: Record, error: Failure) -> ModelResult:
    return ModelResult(record, "failed", [Check(RUNS, reason="failure")], error=error)
