"""Says why a model's outputs are not a plain match. Users' text is not escaped yet."""

import math
from collections.abc import Sequence

from compare.records.mismatch import Mismatch
from compare.records.outputs import Culprit, OutputError, Outputs, OutputStatus
from compare.records.results import ModelResult
from compare.records.samples import Input
from compare.report.wording import text
from compare.stats import output_verdicts as verdicts
from compare.stats.distances import STRICTEST
from compare.worker.messages import FORM

MISMATCHES = {
    "missing": "is missing",
    "extra": "is extra",
    "shape": "has the shape {found}, not {wanted}",
    "strings": "has {found[0]} of {wanted[0]} strings changed",
    "form": "has other keys, lengths or types",
    "lost infinity": "has lost an infinity",
    "new NaN": "has a new NaN or infinity",
}


MEASURES = {
    "local": "has a row or channel that is {:.2g} from {}",
    "top1": "has other top classes than {1}, by more than a tie ({0:.2g} of the top's lead)",
}
OWN_LIMIT = "--tolerance sets a limit of your own"


def of_tensors(model: ModelResult) -> str:
    outputs, result = model.record.outputs, model.outputs
    if not (outputs and result.worst and result.status):
        return ""
    is_fine = verdicts.status_of(result.worst, outputs) in ("match", "random")
    parts = [
        "" if is_fine else _finding(result.worst, result.status, outputs, model.record.inputs),
        culprit(outputs.culprit) if result.verdict == "differ" and outputs.culprit else "",
        _random(result.random) if result.random else "",
        _error(result.wrong_ref, outputs)
        if result.wrong_ref and result.status != "ref wrong"
        else "",
    ]
    if result.misses_top1 and outputs.tally:
        parts.append(
            f"the top class changed in {outputs.tally.rows_changed:,} of {outputs.tally.rows:,} "
            f"rows (tolerance: top1 {outputs.min_top1:g})"
            + (", and the ref does no better" if result.status == "ref wrong" else "")
        )
    return "; ".join(filter(None, parts))


def mismatch(found: Mismatch) -> str:
    return MISMATCHES[found.kind].format(found=found.found, wanted=found.wanted)


def culprit(node: Culprit) -> str:
    subject = f"{node.op} '{node.name}'"
    if node.error is not None and node.error <= verdicts.ROUNDING:
        return f"no node is wrong: later ones magnify the rounding of {subject} ({node.error:.2g})"
    if node.fused_with:
        others = ", ".join(f"'{name}'" for name in node.fused_with[-3:])
        return f"it goes wrong at {subject}, and only together with {others} before it"
    return f"it goes wrong at {subject}"


def _random(found: OutputError) -> str:
    size = found.scatter["error"]
    how = "differ in shape" if size == math.inf else f"are {size:.2g} apart"
    return (
        f"the output '{found.name}' is random (the ref's own runs {how}), and the target's is "
        "within that scatter, with the same scale and distribution"
    )


def _finding(
    found: OutputError, status: OutputStatus, outputs: Outputs, inputs: Sequence[Input]
) -> str:
    """Say what an error is, and what the evidence makes of it."""
    guessed = [f"{each.name} ({each.guess})" for each in inputs if each.guess]
    advice = (
        f"; give real inputs in place of the guessed {text.names(guessed, 6)}" if guessed else ""
    )
    if status == "overflow":
        peak = (
            "is mostly NaN or infinite"
            if found.overflow == math.inf
            else f"reaches {found.overflow:.2g}"
        )
        return f"the ref's output '{found.name}' {peak}, and an overflow proves nothing{advice}"
    if status == "constant":
        return f"every output is constant, which proves nothing{advice}"
    if status == "partly constant":
        return f"the output '{found.name}' is constant, which proves nothing{advice}"
    error, own = _error(found, outputs), found.rounding.get("error")
    if status == "ref wrong":
        return f"{error}, and the ref misses it alike; correct `expected`, or give a `tolerance`"
    if status == "unexplained" and not found.is_examined:
        return f"{error}, and the ref was not checked against itself; raise --max-time"
    if status == "unexplained":
        return f"{error}, and this model's own noise could not be measured; {OWN_LIMIT}"
    if verdicts.comes_of_optimising(found):
        return f"{error}; with its optimisations off, it matches"
    if status == "differ" and (scatter := found.scatter.get("error", 0)) > STRICTEST:
        how = "differ in shape" if scatter == math.inf else f"are {scatter:.2g} apart"
        return f"{error}, which its randomness does not explain (the ref's own runs {how})"
    if status == "differ":
        is_quantised = outputs.precision == "quantised" and own is not None
        return f"{error}, where rounding alone moves it by {own:.2g}" if is_quantised else error
    hides = ", which could hide any fault" if status == "chaotic" else ""
    return f"{error}, but rounding alone moves it by {own:.2g}{hides}; {OWN_LIMIT}"


def _error(found: OutputError, outputs: Outputs) -> str:
    name = "result" if found.name == FORM else f"output '{found.name}'"
    subject = f"the {found.side}'s {name}"
    if found.call > 1:
        subject = f"at call {found.call:,}, though not at the first, {subject}"
    if found.variation:
        subject = f"on other inputs ({found.variation}), {subject}"
    if found.request:
        subject = f"on the request {found.request}, {subject}"
    base = "the ref's" if found.against == "ref" else "`expected`"
    if found.mismatch:
        return f"{subject} {mismatch(found.mismatch)}, against {base}"
    if verdicts.are_labels(found, outputs):
        share = float(f"{(found.changed or 0) * 100:.2g}")
        return f"{subject} has {share:g}% of its integers changed, against {base}"
    if verdicts.misses_cosine(found, outputs):
        terms = f"tolerance: cosine {outputs.min_cosine:g}"
        return f"{subject} has a cosine of {found.cosine:.6g} to {base} ({terms})"
    measure = next(iter(verdicts.broken_measures(found, outputs)), "error")
    if measure != "error":
        return f"{subject} {MEASURES[measure].format(found.measures[measure], base)}"
    tolerance = verdicts.limit_of(outputs)
    return f"{subject} is {found.error:.2g} from {base} (relative L2; tolerance {tolerance:g})"
