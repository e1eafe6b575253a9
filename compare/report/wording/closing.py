"""A comparison in a headline, and in a few sentences. Users' text is not escaped yet."""

from collections import Counter
from collections.abc import Sequence

from compare.errors import Exit
from compare.records.checks import LIMIT
from compare.records.jobs import ROLES
from compare.records.metrics import headline_metrics
from compare.records.results import Comparison, ModelResult
from compare.report.wording import figures, sentences, text, unchecked
from compare.report.wording.views import view_of

HEADLINES = {
    Exit.REGRESSED: "Regression found",
    Exit.NOT_MEASURED: "Not everything could be measured",
    Exit.SUSPECT: "Undecided",
}


def headline(comparison: Comparison) -> str:
    return HEADLINES.get(comparison.exit_code) or _no_regression(comparison)


def summary(comparison: Comparison) -> str:
    """What fails the run comes first."""
    builds, models = comparison.run.builds, comparison.counted
    stopped = [f"The {role} does not start." for role in ROLES if builds[role].error]
    if stopped:
        return "Neither build starts." if len(stopped) == 2 else stopped[0]
    view, total = view_of(comparison), text.counted(len(models), "model")
    regressed = [m for m in models if m.verdict == "regressed" and m.exit_code == Exit.REGRESSED]
    suspect = [m for m in models if m.exit_code == Exit.SUSPECT]
    failed = [m for m in models if m.verdict == "failed"]
    parts = view.opening()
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
    if means := _ungated_geomeans(comparison):
        parts.append(f"The geomean is worse ({means}); add --gate +geomean to fail on that.")
    parts += _counted("accepted", [m for m in models if m.acceptances])
    parts += _counted("undecided", [m for m in passing if m.verdict == "inconclusive"])
    verdicts = Counter(model.verdict for model in models)
    for label in ("improved", "fixed", "added", "removed", "skipped"):
        parts += [f"{verdicts[label]:,} {label}."] if verdicts[label] else []
    parts += _quietly_skipped(comparison) + view.on_outputs() + unchecked.closing(comparison)
    return " ".join(filter(None, parts)) or "This shard has no models."


def _ungated_geomeans(comparison: Comparison) -> str:
    """Describe the geomeans that regressed in a run that passes, and that would read as a fault."""
    has_known = any(model.acceptances for model in comparison.models)
    if comparison.exit_code or has_known or view_of(comparison).geomean(comparison) is None:
        return ""
    means = ((name, comparison.geomean.get(name)) for name in headline_metrics())
    return ", ".join(
        f"{name} {figures.change(mean)}"
        for name, mean in means
        if mean and mean.count > 1 and mean.verdict == "regressed" and name in comparison.rule.gates
    )


def _no_regression(comparison: Comparison) -> str:
    has_known = any(model.accepted for model in comparison.models)
    is_open = any(
        result.leans_worse and name in model.gates
        for model in comparison.models
        for name, result in model.metrics.items()
        if model.verdict == "inconclusive"
    )
    return f"No {'new ' if has_known else ''}regression {'proven' if is_open else 'found'}"


def _counted(label: str, models: Sequence[ModelResult]) -> list[str]:
    return (
        [f"{len(models):,} {label}: {text.names(list(map(sentences.brief_name, models)), 10)}."]
        if models
        else []
    )


def _with_reasons(models: Sequence[ModelResult], comparison: Comparison) -> str:
    reasons = (sentences.reasons(model, comparison.main) for model in models)
    return text.names(
        [
            f"{sentences.brief_name(m)} ({why})" if why else sentences.brief_name(m)
            for m, why in zip(models, reasons, strict=True)
        ]
    )


def _suspicion(model: ModelResult) -> str:
    open_checks = [c for c in model.checks if c.exit_code(strict=True) == Exit.SUSPECT]
    name = min(open_checks, key=lambda check: check.state != "suspect").name
    if name.endswith(LIMIT):
        return f"{sentences.brief_name(model)} ({name.removesuffix(LIMIT)} may be past its limit)"
    size = figures.change(model.metrics[name]) if name in model.metrics else "undecided"
    return f"{sentences.brief_name(model)} ({name} {size})"


def _quietly_skipped(comparison: Comparison) -> list[str]:
    reasons = Counter(model.record.reason_skipped for model in comparison.models)
    parts = []
    if same := reasons["same"]:
        is_all = same == len(comparison.models) and not comparison.gaps("not attempted")
        parts += ["No model changed."] if is_all else []
        parts.append(f"{same:,} skipped, as the same on both sides.")
    if reasons["unimplemented"]:
        parts.append(f"{reasons['unimplemented']:,} skipped, which neither build implements.")
    return parts
