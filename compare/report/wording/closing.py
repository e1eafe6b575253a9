"""A comparison in a headline, and in a few sentences. Users' text is not escaped yet."""

from collections import Counter
from collections.abc import Sequence

from compare.errors import Exit
from compare.records.jobs import ROLES
from compare.records.results import Comparison, Gaps, ModelResult
from compare.records.samples import SAME_ON_BOTH_SIDES, UNIMPLEMENTED
from compare.report.wording import figures, output_lines, sentences, text

HEADLINES = {
    Exit.REGRESSED: "Regression found",
    Exit.NOT_MEASURED: "Not everything could be measured",
    Exit.SUSPECT: "Undecided",
}
LONGEST_NAME = 80


def headline(comparison: Comparison) -> str:
    return HEADLINES.get(comparison.exit_code) or _no_regression(comparison)


def summary(comparison: Comparison) -> str:
    """What fails the run comes first."""
    builds, models = comparison.run.builds, comparison.counted
    stopped = [f"The {role} does not start." for role in ROLES if builds[role].error]
    if stopped:
        return "Neither build starts." if len(stopped) == 2 else stopped[0]
    total = text.counted(len(models), "model")
    regressed = [m for m in models if m.verdict == "regressed" and m.exit_code]
    suspect = [m for m in models if m.exit_code == Exit.SUSPECT]
    failed = [m for m in models if m.verdict == "failed"]
    parts = [output_lines.closing(models)] if comparison.rule.is_about_answers else []
    if regressed:
        parts.append(
            f"{len(regressed):,} of {total} regressed: {_with_reasons(regressed, comparison)}."
        )
    elif comparison.exit_code == Exit.REGRESSED and not failed:
        parts.append(f"The geomean of {total} regressed.")
    parts += _counted("failed", failed)
    if suspect:
        parts.append(
            f"{len(suspect):,} suspect, and unproven: {text.names(list(map(_suspicion, suspect)))}."
        )
    elif comparison.exit_code == Exit.SUSPECT:
        parts.append(f"The geomean of {total} is suspect, and unproven.")
    passing = [m for m in models if m.metrics and not m.exit_code]
    if passing and comparison.exit_code in (Exit.OK, Exit.NOT_MEASURED) and not suspect:
        parts.append(f"{_no_regression(comparison)} in {text.counted(len(passing), 'model')}.")
    parts += _counted("accepted", [m for m in models if m.accepted])
    parts += _counted("undecided", [m for m in passing if m.verdict == "inconclusive"])
    verdicts = Counter(model.verdict for model in models)
    for label in ("improved", "fixed", "added", "removed", "skipped"):
        parts += [f"{verdicts[label]:,} {label}."] if verdicts[label] else []
    parts += _quietly_skipped(comparison) + _outputs(comparison) + _gaps(comparison.gaps)
    return " ".join(filter(None, parts)) or "This shard has no models."


def _no_regression(comparison: Comparison) -> str:
    has_known = any(model.accepted for model in comparison.models)
    is_open = any(
        result.leans_worse and name in model.gates
        for model in comparison.models
        for name, result in model.metrics.items()
        if model.verdict == "inconclusive"
    )
    return f"No {'new ' if has_known else ''}regression {'proven' if is_open else 'found'}"


def _brief(model: ModelResult) -> str:
    return text.shortened(model.name, LONGEST_NAME)


def _counted(label: str, models: Sequence[ModelResult]) -> list[str]:
    return (
        [f"{len(models):,} {label}: {text.names(list(map(_brief, models)), 10)}."] if models else []
    )


def _with_reasons(models: Sequence[ModelResult], comparison: Comparison) -> str:
    reasons = (sentences.reasons(model, comparison.main) for model in models)
    return text.names(
        [
            f"{_brief(m)} ({why})" if why else _brief(m)
            for m, why in zip(models, reasons, strict=True)
        ]
    )


def _suspicion(model: ModelResult) -> str:
    name = model.because[0]
    size = figures.change(model.metrics[name]) if name in model.metrics else "undecided"
    return f"{_brief(model)} ({name} {size})"


def _quietly_skipped(comparison: Comparison) -> list[str]:
    reasons = Counter(model.record.reason_skipped for model in comparison.models)
    parts = []
    if same := reasons[SAME_ON_BOTH_SIDES]:
        is_all = same == len(comparison.models) and not comparison.gaps.unattempted
        parts += ["No model changed."] if is_all else []
        parts.append(f"{same:,} skipped, as the same on both sides.")
    if reasons[UNIMPLEMENTED]:
        parts.append(f"{reasons[UNIMPLEMENTED]:,} skipped, which neither build implements.")
    return parts


def _outputs(comparison: Comparison) -> list[str]:
    """How many models' outputs match, and the names of the rest."""
    if comparison.rule.is_about_answers or "outputs" in comparison.gaps.idle_gates:
        return []
    tried = [model for model in comparison.counted if model.record.outputs and not model.error]
    labels = {"differ": "differ", "inconclusive": "undecided", "not checked": "not checked"}
    parts = [
        f"Outputs {label}: {text.names(found, 10)}."
        for verdict, label in labels.items()
        if (found := [_brief(model) for model in tried if model.outputs.verdict == verdict])
    ]
    matching = sum(model.outputs.verdict == "match" for model in tried)
    if matching and matching == len(comparison.counted):
        return ["Outputs match." if matching == 1 else "All outputs match."]
    return parts + ([f"Outputs match in {text.counted(matching, 'model')}."] if matching else [])


def _gaps(gaps: Gaps) -> list[str]:
    parts = []
    if gaps.idle_gates:
        parts.append(f"Not checked: {text.names(gaps.idle_gates, 10)}.")
    if gaps.unattempted:
        parts.append(f"{gaps.unattempted:,} not attempted.")
    if gaps.missing_shards:
        parts.append(f"{text.counted(len(gaps.missing_shards), 'shard')} missing.")
    if gaps.is_empty:
        parts.append("Nothing was compared.")
    return parts
