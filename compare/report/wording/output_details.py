"""Says why a model's outputs are not a plain match. Users' text is not escaped yet."""

import math

from compare.records.mismatch import Mismatch
from compare.records.outputs import Culprit, OutputError, Outputs
from compare.records.results import ModelResult, OutputsVerdict
from compare.stats import output_verdicts as verdicts

MISMATCHES = {
    "missing": "is missing",
    "extra": "is extra",
    "shape": "has the shape {found}, not {wanted}",
    "strings": "has {found[0]} of {wanted[0]} strings changed",
    "lost infinity": "has lost an infinity",
    "new NaN": "has a new NaN or infinity",
}


def of_tensors(model: ModelResult) -> str:
    outputs, result = model.record.outputs, model.outputs
    if not (outputs and result.worst):
        return ""
    verdict, worst = result.worst
    is_only_random = verdict == "not checked" and result.random
    parts = [
        "" if is_only_random else _error(worst, verdict, outputs),
        culprit(outputs.culprit) if verdict == "differ" and outputs.culprit else "",
        _random(result.random) if result.random else "",
        _error(result.wrong_ref, "differ", outputs) if result.wrong_ref else "",
    ]
    if result.misses_top1 and outputs.tally:
        parts.append(
            f"the top class changed in {outputs.tally.rows_changed:,} of {outputs.tally.rows:,} "
            f"rows (tolerance: top1 {outputs.min_top1:g})"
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
    how = "differ" if found.scatter == math.inf else f"are {found.scatter:.2g} apart"
    return f"the output '{found.name}' is random, and was not checked: the ref's own runs {how}"


def _error(found: OutputError, verdict: OutputsVerdict, outputs: Outputs) -> str:
    if verdict == "match":
        return ""
    if verdict == "not checked":
        return "every output is constant, which proves nothing"
    subject = f"the {found.side}'s output '{found.name}'"
    if found.call > 1:
        subject = f"at call {found.call:,}, though not at the first, {subject}"
    if found.variation:
        subject = f"on other inputs ({found.variation}), {subject}"
    if found.request:
        subject = f"on the request {found.request}, {subject}"
    base = "the ref's" if found.against == "ref" else "`expected`"
    if found.mismatch:
        return f"{subject} {mismatch(found.mismatch)}, against {base}"
    tolerance = verdicts.limits_of(outputs)[0]
    text = f"{subject} is {found.error:.2g} from {base} (relative L2; tolerance {tolerance:g})"
    if verdicts.misses_cosine(found, outputs):
        terms = f"tolerance: cosine {outputs.min_cosine:g}"
        text = f"{subject} has a cosine of {found.cosine:.6g} to {base} ({terms})"
    if verdicts.are_labels(found, outputs):
        share = float(f"{(found.changed or 0) * 100:.2g}")
        text = f"{subject} has {share:g}% of its integers changed, against {base}"
    if verdicts.comes_of_optimising(found):
        return f"{text}; with its optimisations off, it matches"
    if verdict == "differ":
        return text
    if verdicts.is_within_own_error(found):
        return f"{text}, but the ref is {found.own_error:.2g} from its own unoptimised run"
    return f"{text}, which a healthy quantised model can be; --tolerance sets a limit of your own"
