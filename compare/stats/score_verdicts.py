"""Judges outputs by the user's own scores."""

import math
from dataclasses import replace

from compare.records.outputs import Outputs, Score
from compare.records.results import OutputsResult, OutputsVerdict
from compare.stats.output_verdicts import judge_tensors


def judge_scores(outputs: Outputs) -> OutputsResult:
    """The scores decide, unless the user's other terms fail, or only a process's late calls do."""
    tensors, limit = judge_tensors(outputs), outputs.max_score_fall or 0.0
    has_terms = (outputs.tolerance, outputs.min_cosine, outputs.min_top1) != (None,) * 3
    is_late = tensors.worst is not None and tensors.worst.call > 1
    fallen = tuple(name for name, each in outputs.scores.items() if round(fall(each), 9) > limit)
    if (has_terms or is_late) and tensors.verdict == "differ":
        return replace(tensors, fallen=fallen)
    if not outputs.scores:
        return replace(tensors, verdict="not checked", is_by_score=True)
    node = tensors.node if fallen else None
    verdict: OutputsVerdict = "differ" if fallen else "match"
    return replace(tensors, verdict=verdict, node=node, is_by_score=True, fallen=fallen)


def fall(score: Score) -> float:
    """Return the fall as a fraction of the ref's score, or as it is where that score is zero."""
    if score.target is None:
        return math.inf
    return (score.ref - score.target) / (abs(score.ref) or 1)
