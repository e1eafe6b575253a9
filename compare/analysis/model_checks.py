"""The checks that one model owes, and the state that the evidence gives each of them."""

from collections.abc import Iterator, Mapping

from compare.records.checks import PLACEMENT, RUNS, Check, State
from compare.records.jobs import ROLES
from compare.records.metrics import LIBRARY_SIZE, METRICS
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
            state = metrics[name].state
            yield Check(name, state, "one reading" if state == "not made" else None)
        elif name in record.owed_metrics:
            yield Check(name, reason="no reading")
        elif name == LIBRARY_SIZE:  # the run's own check requires that some model has it
            yield Check(name, "waived", "other model")
        elif _has_a_tool(record) and not METRICS[name].is_exact:
            yield Check(name, "waived", "tool")
        elif METRICS[name].is_of_the_build and name not in rule.named_gates:
            yield Check(name, "waived", "other model")
        elif METRICS[name].is_optional or (name == suite_rule.main and name != rule.main):
            yield Check(name, "waived", "not applicable")
        else:
            yield Check(name, reason="no reading")
    if "outputs" in rule.gates:
        yield _outputs_check(record, outputs)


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
