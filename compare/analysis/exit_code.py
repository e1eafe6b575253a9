"""A run's exit code, from what was asked for and what was compared.

Exit 0 claims that everything asked for was compared, and that nothing gated is proven or
suspected to be worse.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from compare.errors import Exit
from compare.records.metrics import METRICS, blames_nodes, phases
from compare.records.results import Gaps, MetricResult, ModelResult
from compare.records.rule import Rule
from compare.records.samples import Run
from compare.stats.verdicts import geomean

PRECEDENCE = [Exit.REGRESSED, Exit.NOT_MEASURED, Exit.SUSPECT, Exit.OK]
NOT_COMPARED = ("added", "removed", "skipped")


def exit_code(run: Run, rule: Rule, models: Sequence[ModelResult]) -> Exit:
    codes = [
        *(model.exit_code for model in models),
        *_geomean_codes(models, rule),
        _builds_code(run),
        _gaps_code(gaps(run, rule, models), rule),
    ]
    return min(codes, key=PRECEDENCE.index)


def gaps(run: Run, rule: Rule, models: Sequence[ModelResult]) -> Gaps:
    is_a_shard = run.shards > 1 and not run.is_merged  # the other shards hold the rest
    missing = [] if is_a_shard else sorted(set(range(1, run.shards + 1)) - set(run.shards_held))
    return Gaps(
        unattempted=len(run.model_ids) - len(models),
        missing_shards=missing,
        idle_gates=_idle_gates(rule, models),
        is_empty=not is_a_shard and not any(map(_was_compared, models)),
    )


def main_metric(models: Sequence[ModelResult], rule: Rule) -> str:
    """The metric that most of the models are judged by."""
    mains = Counter(model.main for model in models if model.main)
    return mains.most_common(1)[0][0] if mains else rule.main


def geomeans(models: Sequence[ModelResult], rule: Rule) -> dict[str, MetricResult]:
    return {
        name: result
        for name in METRICS
        if (result := geomean(name, [m.metrics[name] for m in models if name in m.metrics], rule))
    }


def _was_compared(model: ModelResult) -> bool:
    return model.verdict not in NOT_COMPARED or model.record.is_same_on_both_sides


def _builds_code(run: Run) -> Exit:
    """A target that does not start has regressed only beside a ref that does."""
    if run.builds["ref"].error:
        return Exit.NOT_MEASURED
    return Exit.REGRESSED if run.builds["target"].error else Exit.OK


def _gaps_code(found: Gaps, rule: Rule) -> Exit:
    checks_nothing = found.idle_gates and set(rule.named_gates) <= {*found.idle_gates, "geomean"}
    if found.unattempted or found.missing_shards or found.is_empty or checks_nothing:
        return Exit.NOT_MEASURED
    return Exit.OK


def _geomean_codes(models: Sequence[ModelResult], suite_rule: Rule) -> Iterator[Exit]:
    if "geomean" not in suite_rule.gates:
        return
    measured = [name for name in phases() if any(name in model.metrics for model in models)]
    rule = suite_rule.for_model({}, measured=[main_metric(models, suite_rule), *measured])
    for name, mean in geomeans([model for model in models if not model.accepted], rule).items():
        if name in rule.gates and mean.verdict == "regressed":
            yield Exit.REGRESSED
        elif name in rule.gates and mean.suspect:
            yield Exit.SUSPECT


def _idle_gates(rule: Rule, models: Sequence[ModelResult]) -> list[str]:
    measured = [model for model in models if model.metrics]
    yielded = {"geomean", *(name for model in measured for name in model.metrics)}
    if any(model.outputs.verdict != "not checked" for model in measured):
        yielded.add("outputs")
    if any(blames_nodes(model.main) for model in measured):  # another has stood in for it
        yielded.add(rule.main)
    return [name for name in rule.named_gates if measured and name not in yielded]
