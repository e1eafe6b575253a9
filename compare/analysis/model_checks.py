"""The checks that one model owes, and the state that the evidence gives each of them."""

from collections.abc import Iterator, Mapping

from compare.records.checks import PLACEMENT, RUNS, Check, State
from compare.records.jobs import ROLES
from compare.records.metrics import METRICS
from compare.records.results import MetricResult, OutputsResult
from compare.records.rule import Rule
from compare.records.samples import Record

OUTPUT_STATES: dict[str, State] = {
    "match": "passed",
    "differ": "failed",
    "inconclusive": "undecided",
}


def measured_checks(
    record: Record,
    suite_rule: Rule,
    rule: Rule,
    metrics: Mapping[str, MetricResult],
    outputs: OutputsResult,
) -> Iterator[Check]:
    """Yield the checks of a model that both sides ran. `rule` is the model's own."""
    yield Check(RUNS, "passed")
    if PLACEMENT in record.failed_passes:
        yield Check(PLACEMENT, reason="placement")
    elif record.on_device:
        yield Check(PLACEMENT, "passed")
    for name in rule.gated_metrics:
        if name in metrics:
            yield Check(name, metric_state(metrics[name], must_be_decided=name in rule.mains))
        elif _has_a_tool(record):
            yield Check(name, "waived", "tool")
        elif METRICS[name].is_optional or (name == suite_rule.main and name != rule.main):
            yield Check(name, "waived", "not applicable")
        else:
            yield Check(name, reason="no reading")
    if "outputs" in rule.gates:
        yield _outputs_check(record, outputs)


def metric_state(result: MetricResult, must_be_decided: bool) -> State:
    """Give a verdict its state. A secondary gate passes on an estimate within its threshold."""
    if result.verdict == "regressed":
        return "failed"
    if result.suspect:
        return "suspect"
    is_open = result.leans_worse or (must_be_decided and result.verdict == "inconclusive")
    return "undecided" if is_open else "passed"


def _outputs_check(record: Record, outputs: OutputsResult) -> Check:
    if record.outputs is None:
        if not record.models["ref"].check_outputs:
            return Check("outputs", "waived", "switched off")
        if _has_a_tool(record):
            return Check("outputs", "waived", "tool")
    elif outputs.verdict == "differ" or not record.outputs.problem:
        if outputs.verdict in OUTPUT_STATES:
            return Check("outputs", OUTPUT_STATES[outputs.verdict])
        if record.operator and outputs.status == "constant":  # such as ConstantOfShape
            return Check("outputs", "waived", "not applicable")
    return Check("outputs", reason="outputs")


def _has_a_tool(record: Record) -> bool:
    sides = (record.readings_of(role) for role in ROLES)
    return not all(any(each.through_binding for each in side) for side in sides)
