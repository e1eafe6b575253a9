"""What every format says of a model's answers. Users' text is not escaped yet."""

from collections.abc import Sequence

from compare.records.results import ModelResult
from compare.records.tokens import Words

HEADER = ["model", "requests", "match", "worst error", "least cosine", "top-1", "outputs"]


def row(model: ModelResult) -> list[str]:
    """The cells under HEADER, for a run that is about answers."""
    found = model.outputs
    if not found.requests:
        return [model.name, *[""] * 5, found.verdict if model.metrics else model.verdict]
    return [
        model.name,
        f"{found.requests:,}",
        f"{found.matching:,}",
        "-" if found.max_error is None else f"{found.max_error:.2g}",
        "-" if found.cosine is None else _cosine(found.cosine),
        "-" if found.top1 is None else _share(found.top1),
        found.verdict,
    ]


def lines(model: ModelResult, is_in_the_table: bool) -> list[str]:
    """The measures, where they are worth a line, and where the worst outputs are."""
    found, record = model.outputs, model.record
    has_own_data = any(each.request_files for each in record.models.values())
    is_notable = has_own_data or record.files or found.verdict in ("differ", "inconclusive")
    said = []
    if record.outputs and record.outputs.words:
        return [_words(model, record.outputs.words)]
    if found.requests and is_notable and not is_in_the_table:
        said.append(f"outputs {verdict(model)}{_measures(model)}")
    if record.outputs and record.outputs.saved and is_notable:
        worst = f"the worst request is {found.worst_request}; " if found.worst_request else ""
        said.append(
            f"{worst}both sides' outputs are in {' and '.join(record.outputs.saved.values())}"
        )
    return said


def closing(models: Sequence[ModelResult]) -> str:
    requests = sum(model.outputs.requests for model in models)
    matching = sum(model.outputs.matching for model in models)
    return f"{matching:,} of {requests:,} answers match." if requests > 1 else ""


def verdict(model: ModelResult) -> str:
    found = model.outputs
    words = found.verdict if found.verdict in ("match", "differ") else f"are {found.verdict}"
    if found.requests <= 1:
        return words
    return f"{words}: {found.matching:,} of {found.requests:,} requests match"


def _words(model: ModelResult, words: Words) -> str:
    parts = [f"outputs {verdict(model)}"]
    parts += [] if words.mean_kl is None else [f"mean KL {words.mean_kl:.2g}"]
    parts.append(f"top-1 agreement {_share(words.top1)} over {words.steps:,} tokens")
    if words.changed:
        parts.append(f"they part at token {words.changed[0] + 1:,}: {' -> '.join(words.parting)}")
    return "; ".join(parts)


def _measures(model: ModelResult) -> str:
    _, _, _, *cells, _ = row(model)
    labels = ("worst error", "least cosine", "top-1 agreement")
    return "".join(f"; {a} {b}" for a, b in zip(labels, cells, strict=True) if b != "-")


def _cosine(value: float) -> str:
    return f"{value:.4f}" if value < 0.9999 else f"{value:.6f}"


def _share(value: float) -> str:
    """One changed class among thousands is not 100%."""
    return "100%" if value == 1 else f"{min(value, 0.999):.1%}"
