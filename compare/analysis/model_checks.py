"""The checks that one model owes, and the state that the evidence gives each of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from compare.records.checks import LIMIT, PLACEMENT, RUNS, Check, Gap, State
from compare.records.jobs import ROLES, have_other_shapes
from compare.records.metrics import LIBRARY_SIZE, METRICS
from compare.records.results import BoundResult, MetricResult, OutputsResult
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
    bounds: Sequence[BoundResult],
) -> Iterator[Check]:
    """Yield the checks of a model that both sides ran. `rule` is the model's own."""
    yield Check(RUNS, "passed")
    if PLACEMENT in record.failed_passes:
        yield Check(PLACEMENT, reason="placement")
    elif record.on_device:
        yield Check(PLACEMENT, "passed")
    for name in rule.gated_metrics:
        if name in metrics:
            state = metrics[name].state
            yield Check(name, state, "one reading" if state == "not made" else None)
        elif name in record.owed_metrics:
            yield Check(name, reason="no reading")
        else:
            yield _without_a_reading(name, record, suite_rule, rule)
    if "outputs" in rule.gates:
        yield _outputs_check(record, outputs)
    for each in bounds:
        if each.count or each.metric in metrics or METRICS[each.metric].tail_calls:
            gap: Gap = "one reading" if each.count else "no true reading"
            yield Check(each.metric + LIMIT, each.state, gap if each.state == "not made" else None)
        else:
            missing = _without_a_reading(each.metric, record, suite_rule, rule)
            yield replace(missing, name=each.metric + LIMIT)


def _without_a_reading(name: str, record: Record, suite_rule: Rule, rule: Rule) -> Check:
    if name == LIBRARY_SIZE:  # the run's own check requires that some model has it
        return Check(name, "waived", "other model")
    if _has_a_tool(record) and not METRICS[name].is_exact:
        return Check(name, "waived", "tool")
    if METRICS[name].is_of_the_build and name not in rule.named_gates:
        return Check(name, "waived", "other model")
    if METRICS[name].is_optional or (name == suite_rule.main and name != rule.main):
        return Check(name, "waived", "not applicable")
    return Check(name, reason="no reading")


def _outputs_check(record: Record, outputs: OutputsResult) -> Check:
    if record.outputs is None:
        if not record.models["ref"].check_outputs:
            return Check("outputs", "waived", "switched off")
        if have_other_shapes(record.models):
            return Check("outputs", "waived", "not applicable")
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
