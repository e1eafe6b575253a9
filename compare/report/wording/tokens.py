"""What the reports say of a generation. Users' text is not escaped yet."""

from typing import Any

from compare.records.results import ModelResult
from compare.records.samples import Record
from compare.records.tokens import Tokens
from compare.report.wording import output_details, text
from compare.stats import token_verdicts


def measures(tokens: Tokens) -> list[str]:
    parts = [] if tokens.mean_kl is None else [f"mean KL {tokens.mean_kl:.2g}"]
    parts.append(f"top-1 agreement {text.share(tokens.top1)} over {tokens.steps:,} tokens")
    if tokens.changed:
        parting = " -> ".join(tokens.parting)
        parts.append(f"they part at token {tokens.changed[0] + 1:,}: {parting}")
    return parts


def detail(model: ModelResult) -> str:
    """Say why the two generations are not a plain match."""
    outputs = model.record.outputs
    assert outputs and outputs.tokens
    tokens, finding = outputs.tokens, token_verdicts.finding_of(outputs)
    if tokens.mismatch:
        how = f"at token {tokens.mismatch.step + 1:,}, {output_details.mismatch(tokens.mismatch)}"
        return f"the target's logits: {how}, against the ref's"
    if tokens.is_constant:
        return "the logits are constant, which proves nothing"
    if finding.verdict == "match":
        return ""
    first = finding.broken[0]
    if finding.is_by_own_terms:
        why = "; ".join(
            f"{t.name} is {t.value:.3g} (tolerance {t.limit:g})" for t in finding.broken
        )
    elif first.name == "kl":
        why = f"the mean KL divergence is {first.value:.2g} (tolerance {first.limit:g})"
    else:
        counts = f"{len(tokens.changed):,} of {tokens.steps:,}"
        why = f"{counts} tokens differ (tolerance: top1 {first.limit:g})"
    if finding.is_the_caches_fault:
        uncached = f"the same tokens as a prompt give {max(tokens.kl_uncached.values()):.2g}"
        return f"{why}; it goes wrong only once its cache is in use: {uncached}"
    decides = f"--tolerance {first.name}=N decides"
    if tokens.is_unexamined:
        return f"{why}, and the ref was not checked against itself; raise --max-time"
    if finding.verdict == "not checked" and not tokens.own:
        return f"{why}, and this model's own noise could not be measured; {decides}"
    if (own := tokens.own) and (own.changed or own.mean_kl):
        size = f"{len(own.changed):,} tokens" if first.name == "top1" else f"{own.mean_kl:.2g}"
        why = f"{why}, where its own noise moves this model by {size}"
    elif finding.verdict == "inconclusive":
        why = f"{why}, which near ties can explain"
    return f"{why}; {decides}" if finding.verdict != "differ" else why


def model_fields(record: Record) -> dict[str, Any]:
    """Return what report.json has of a model's generation."""
    row = next((each.generate for each in record.models.values() if each.generate), None)
    lengths = row and {"prompt_tokens": row.prompt_tokens, "new_tokens": row.new_tokens}
    return {"generate": row and lengths and lengths | {"prompt": row.text}}


def output_fields(model: ModelResult) -> dict[str, Any]:
    """Return what report.json has of its outputs. `parts_at` counts new tokens from 1."""
    tokens = model.record.outputs and model.record.outputs.tokens
    if not (tokens and model.metrics):
        return dict.fromkeys(("kl", "steps", "parts_at"))
    parts_at = tokens.changed[0] + 1 if tokens.changed else None
    return {"kl": tokens.mean_kl, "steps": tokens.steps, "parts_at": parts_at}


def csv_fields(model: ModelResult) -> dict[str, Any]:
    found = output_fields(model)
    return {key: found[key] for key in ("kl", "parts_at") if found["steps"]}
