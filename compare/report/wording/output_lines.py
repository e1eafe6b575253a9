"""What every format says of a model's outputs. Users' text is not escaped yet."""

from collections.abc import Sequence

from compare.records.outputs import Outputs
from compare.records.results import Comparison, ModelResult
from compare.report.wording import output_details, sentences, text, tokens

HEADER = ["model", "requests", "match", "worst error", "least cosine", "top-1", "outputs"]


def row(model: ModelResult) -> list[str]:
    """Return the cells under HEADER, for a run that only gates the outputs."""
    found = model.outputs
    if not found.requests:
        return [model.name, *[""] * 5, found.verdict if model.metrics else model.verdict]
    is_mismatch = found.worst and found.worst.mismatch  # which is worse than any error
    return [
        model.name,
        f"{found.requests:,}",
        f"{found.matching:,}",
        "-" if found.max_error is None or is_mismatch else f"{found.max_error:.2g}",
        "-" if found.cosine is None else _cosine(found.cosine),
        "-" if found.top1 is None else text.share(found.top1),
        found.verdict,
    ]


def lines(model: ModelResult, is_in_the_table: bool) -> list[str]:
    """Give the outputs' verdict with their measures, where that is worth a line."""
    outputs = model.record.outputs
    if outputs and outputs.tokens:
        return ["; ".join([f"outputs {verdict(model)}", *tokens.measures(outputs.tokens)])]
    if outputs and outputs.scores:
        return [f"outputs {verdict(model)}; {_scores(outputs)}{_measures(model)}"]
    if model.outputs.requests and _is_notable(model) and not is_in_the_table:
        return [f"outputs {verdict(model)}{_measures(model)}"]
    return []


def _scores(outputs: Outputs) -> str:
    scores = [
        f"{name} {each.ref:.4g} -> {'no number' if each.target is None else f'{each.target:.4g}'}"
        for name, each in outputs.scores.items()
    ]
    return (
        f"{text.names(scores, 10)} (a fall of {100 * (outputs.max_score_fall or 0):g}% is allowed)"
    )


def saved_files(model: ModelResult) -> list[str]:
    """Say where both sides' worst outputs are."""
    outputs, request = model.record.outputs, model.outputs.worst_request
    if not (outputs and outputs.saved and _is_notable(model)):
        return []
    worst = f"the worst request is {request}; " if request else ""
    return [f"{worst}both sides' outputs are in {' and '.join(outputs.saved.values())}"]


def _is_notable(model: ModelResult) -> bool:
    has_own_data = any(each.request_labels for each in model.record.models.values())
    is_off = model.outputs.verdict in ("differ", "inconclusive")
    return has_own_data or bool(model.record.files) or is_off


def closing(models: Sequence[ModelResult]) -> str:
    models = [model for model in models if not model.outputs.is_by_score]
    requests = sum(model.outputs.requests for model in models)
    matching = sum(model.outputs.matching for model in models)
    return f"{matching:,} of {requests:,} answers match." if requests > 1 else ""


def verdict(model: ModelResult) -> str:
    found = model.outputs
    words = found.verdict if found.verdict in ("match", "differ") else f"are {found.verdict}"
    if found.is_by_score:
        return f"{words} by their score" if found.verdict in ("match", "differ") else words
    if found.requests <= 1 or found.is_by_buffers:
        return words
    return f"{words}: {found.matching:,} of {found.requests:,} requests match"


def detail(model: ModelResult) -> str:
    """Say why the outputs are not a plain match."""
    return "; ".join(filter(None, [_buffers(model.record.outputs), _values(model)]))


def _buffers(outputs: Outputs | None) -> str:
    if not (outputs and outputs.buffers):
        return ""
    new = outputs.new_buffer_faults
    found, where = new or outputs.buffers["ref"], "the target, and not on the ref"
    if not new:
        where = "both sides" if outputs.buffers["target"] == found else "the ref"
    faults = {
        "a later call overwrites the output": found.overwritten,
        "a call changes its input": found.changed_inputs,
    }
    said = [f"{words} {text.names(names)}" for words, names in faults.items() if names]
    return f"on {where}, {', and '.join(said)}"


def _values(model: ModelResult) -> str:
    if model.outputs.is_by_score and model.record.outputs:
        if error := model.record.outputs.score_error:
            return f"the score failed on the target's outputs, and not on the ref's: {error}"
        return output_details.of_tensors(model) if model.outputs.node else ""
    has_tokens = model.metrics and model.record.outputs and model.record.outputs.tokens
    return tokens.detail(model) if has_tokens else output_details.of_tensors(model)


def by_verdict(comparison: Comparison) -> list[str]:
    """Say how many models' outputs match, and name the other models."""
    tried = [model for model in comparison.counted if model.record.outputs and not model.error]
    labels = {"differ": "differ", "inconclusive": "undecided"}
    if "outputs" not in comparison.rule.gates:  # otherwise the checks that were not made are named
        labels["not checked"] = "not checked"
    parts = [
        f"Outputs {label}: {text.names(found, 10)}."
        for outcome, label in labels.items()
        if (found := [sentences.brief_name(m) for m in tried if m.outputs.verdict == outcome])
    ]
    matching = sum(model.outputs.verdict == "match" for model in tried)
    if matching and matching == len(comparison.counted):
        return ["Outputs match." if matching == 1 else "All outputs match."]
    return parts + ([f"Outputs match in {text.counted(matching, 'model')}."] if matching else [])


def _measures(model: ModelResult) -> str:
    _, _, _, *cells, _ = row(model)
    labels = ("worst error", "least cosine", "top-1 agreement")
    return "".join(f"; {a} {b}" for a, b in zip(labels, cells, strict=True) if b != "-")


def _cosine(value: float) -> str:
    return f"{value:.4f}" if value < 0.9999 else f"{value:.6f}"
