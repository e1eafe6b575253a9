"""Says what was not checked, and why. Users' text is not escaped yet."""

from collections import defaultdict

from compare.records.checks import Check
from compare.records.results import Comparison, ModelResult
from compare.report.wording import output_lines, sentences, text

REASONS = {
    "accepted": "--accept covers it",
    "switched off": "`check_outputs` is false",
    "tool": "a tool or a log does not give it",
    "not applicable": "this workload or runtime does not give it",
    "skipped": "the model was skipped",
    "one side": "only one side lists the model",
    "fixed": "the ref cannot run the model",
    "other model": "it belongs to the builds, and another model reads it",
    "other shard": "it belongs to another shard",
    "failure": "the model could not be measured",
    "no reading": "a side has no reading of it; raise --max-time, or measure a stored side again",
    "no true reading": "no pair had enough calls that ran whole; measure with --limit, for longer",
    "one reading": "one pair proves nothing; raise --max-time or --max-pairs",
    "outputs": "the outputs could not be compared",
    "placement": "the profile that shows where the nodes ran failed",
    "build": "the build does not start",
    "not attempted": "the run stopped before it",
    "shard missing": "no run of it was given",
    "no match": "it selects no model; check its spelling",
    "idle gate": "no model gave it",
    "nothing compared": "no model was compared",
}


def why(check: Check, model: ModelResult | None = None) -> str | None:
    """Say why a check was waived or not made."""
    if model and check.reason == "failure":
        return sentences.failure(model)
    if model and check.reason == "outputs":
        problem = model.record.outputs and model.record.outputs.problem
        return problem or output_lines.detail(model) or REASONS["outputs"]
    return check.reason and REASONS[check.reason]


def of_model(model: ModelResult) -> list[str]:
    """Describe each check that was not made, unless the model's error already says why."""
    by_reason: dict[str | None, list[str]] = defaultdict(list)
    for check in model.not_made:
        if not (model.error and check.reason in ("failure", "outputs")):
            by_reason[why(check, model)].append(check.name)
    return [f"not checked: {', '.join(names)}: {reason}" for reason, names in by_reason.items()]


def waivers(comparison: Comparison) -> list[str]:
    """Name the gates that were waived without the model's verdict showing it."""
    found: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for model in comparison.models:
        for reason in ("switched off", "tool"):
            if gates := tuple(check.name for check in model.checks if check.reason == reason):
                found[reason, gates].append(sentences.brief_name(model))
    return [
        f"{', '.join(gates)} of {models[0] if len(models) == 1 else f'{len(models):,} models'}: "
        + REASONS[reason]
        for (reason, gates), models in found.items()
    ]


def closing(comparison: Comparison) -> list[str]:
    """Return the closing line's sentences on what was not checked."""
    models, parts = comparison.counted, []
    unchecked = [
        f"{sentences.brief_name(model)} ({', '.join(check.name for check in model.not_made)})"
        for model in models
        if model.not_made and model.verdict != "failed"
    ]
    if unchecked:
        parts.append(f"{len(unchecked):,} not fully checked: {text.names(unchecked, 10)}.")
    if off := [m for m in models if any(check.reason == "switched off" for check in m.checks)]:
        names = text.names(list(map(sentences.brief_name, off)), 10)
        parts.append(f"The outputs check is switched off for {names}.")
    if gates := comparison.gaps("idle gate"):
        parts.append(f"Not checked: {text.names([check.name for check in gates], 10)}.")
    if terms := comparison.gaps("no match"):
        parts.append(f"No model matches {text.names([repr(c.subject) for c in terms], 10)}.")
    if unattempted := comparison.gaps("not attempted"):
        parts.append(f"{len(unattempted):,} not attempted.")
    if shards := comparison.gaps("shard missing"):
        parts.append(f"{text.counted(len(shards), 'shard')} missing.")
    if comparison.gaps("nothing compared") and not any(m.verdict == "failed" for m in models):
        parts.append("Nothing was compared.")
    return parts
