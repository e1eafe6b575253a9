"""The cases of `builtin:ops`, with a row for each operator that needs attention."""

from collections import Counter
from typing import NamedTuple

from compare.records.metrics import METRICS
from compare.records.results import Comparison, ModelResult
from compare.report.wording import figures, output_lines, sentences, text

HEADER = ["operator", "cases", "worst case", "ref", "change", "verdict"]
MAX_GAINS = 12


class OperatorRow(NamedTuple):
    cells: list[str]
    worst: ModelResult
    facts: list[str]


def rows(comparison: Comparison) -> list[OperatorRow]:
    """Return a row for each operator with a case that fails or is accepted, worst first."""
    found = []
    for operator, cases in comparison.operators.items():
        if bad := [case for case in cases if case.exit_code or case.accepted]:
            worst, count = bad[0], f"{len(bad)} of {len(cases)}"
            verdict = sentences.verdict(worst, comparison.main)
            cells = [operator, count, _label(worst), *_figures(worst), verdict]
            found.append(OperatorRow(cells, worst, _facts(bad)))
    return found


def summary(comparison: Comparison) -> list[str]:
    """Summarise what the rows leave out."""
    operators, main = comparison.operators, comparison.main
    if not operators:
        return []
    counts = Counter(case.verdict for cases in operators.values() for case in cases)
    verdicts = ", ".join(f"{count:,} {verdict}" for verdict, count in counts.most_common())
    lines = [f"{counts.total():,} cases of {text.counted(len(operators), 'operator')}: {verdicts}"]
    gains = {
        operator: min((each for each in cases if each.verdict == "improved"), key=_slowdown)
        for operator, cases in operators.items()
        if any(each.verdict == "improved" for each in cases)
    }
    if best := sorted(gains.values(), key=_slowdown):
        named = [f"{each.name} {figures.change(each.metrics.get(main))}" for each in best]
        lines.append(f"most improved, a case an operator: {text.names(named, MAX_GAINS)}")
    return lines


def _label(case: ModelResult) -> str:
    return case.name.removeprefix(f"{case.record.operator}_")


def _slowdown(case: ModelResult) -> float:
    return (case.metrics[case.main].ratio or 1.0) ** METRICS[case.main].sign if case.main else 1.0


def _figures(case: ModelResult) -> list[str]:
    if case.main is None:
        return ["", ""]
    result = case.metrics[case.main]
    return [text.amount(result.ref, METRICS[case.main].unit), figures.change(result)]


def _facts(bad: list[ModelResult]) -> list[str]:
    """Describe the first failure and the first wrong output, which a slower case could hide."""
    failures = (f"{_label(case)}: {sentences.failure(case)}" for case in bad if case.error)
    wrong = (
        f"{_label(case)}: outputs differ: {output_lines.detail(case)}"
        for case in bad
        if case.outputs.verdict == "differ"
    )
    return [fact for facts in (failures, wrong) if (fact := next(facts, None))]
