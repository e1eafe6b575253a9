"""Turns one step of a generation into an ordinary request, which can be cut and replayed."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from compare.diagnose.findings import Repro
from compare.diagnose.trials import Trials, with_requests
from compare.models.arrays import Arrays
from compare.models.decoders.layout import layout_of
from compare.models.decoders.prompts import tokens_of
from compare.records.metrics import times_calls
from compare.records.outputs import Outputs
from compare.stats.output_verdicts import limit_of
from compare.worker.decoder import empty_cache, step_inputs


def likely_steps(trials: Trials, found: Repro) -> Iterator[tuple[Arrays, str]]:
    """Yield the inputs of each step that may show the symptom, with a description."""
    model = trials.job.models["target"]
    assert model.generate
    decoding, (prompt, later) = layout_of(model.path), tokens_of(model.generate)

    def as_prompt(tokens: np.ndarray) -> Arrays:
        return step_inputs(decoding, tokens, past=0) | empty_cache(decoding)

    for step in _steps(found, len(later)):
        past, token = np.concatenate([prompt, later[: max(0, step - 1)]]), later[step - 1 : step]
        if step == 0:
            yield as_prompt(prompt), f"The request is the pass over {len(prompt):,} tokens."
        elif not decoding.cache:
            yield as_prompt(token), "The request is one token. A file cannot hold the state."
        else:
            with tempfile.TemporaryDirectory(dir=trials.folder) as folder:
                before = with_requests(Path(model.path), [as_prompt(past)], Path(folder))
                (outputs,) = trials.outputs_of_model("ref", before)
            cache = {each.past: outputs[each.present].astype(each.dtype) for each in decoding.cache}
            sentence = f"The request is one token, with the ref's cache of {len(past):,}."
            yield step_inputs(decoding, token, len(past)) | cache, sentence


def _steps(found: Repro, last: int) -> list[int]:
    outputs = found.model.record.outputs
    if found.symptom == "first_token":
        return [0]
    if times_calls(found.symptom):
        return [(last + 1) // 2]
    if found.symptom == "outputs" and outputs and outputs.tokens and outputs.tokens.kl:
        return sorted({0, int(np.argmax(outputs.tokens.kl))})
    return [0, last]


def logits_fault(trials: Trials, outputs: Outputs) -> tuple[float, str] | None:
    """Return the tolerance and the output to follow, if it is a generation's logits that differ."""
    if not outputs.tokens:
        return None
    tolerance = min(limit_of(outputs), (outputs.tokens.error or 1) / 2)
    return tolerance, layout_of(trials.job.models["target"].path).logits
