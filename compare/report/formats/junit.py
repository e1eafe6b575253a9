"""junit.xml: one test case per model. A case fails exactly when its model fails the run."""

import io
from collections import Counter

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from compare.errors import Exit
from compare.records.results import Comparison
from compare.report.wording.description import Description, Row, describe
from compare.report.wording.text import one_line, printable

SUITE = "compare-perf"


def render(comparison: Comparison) -> str:
    said = describe(comparison)
    names = Counter(printable(row.name) for row in said.rows)
    cases = [_case(said, row, names[printable(row.name)] > 1) for row in said.rows]
    if cases:  # CI services show a case's output, and not a suite's
        run = [one_line(said.closing), *said.run_facts, said.legend]
        cases[0].system_out = "\n".join(filter(None, [cases[0].system_out, "", "The run:", *run]))
    if comparison.exit_code not in {model.exit_code for model in comparison.models} | {Exit.OK}:
        errors = [words for label, words in said.setting if label == "error"]
        whole = TestCase("(the run)", SUITE)
        whole.result = [Error(one_line(" ".join([said.closing, *errors])))]
        cases.append(whole)
    suite = TestSuite(SUITE)
    suite.add_testcases(cases)
    document = JUnitXml(SUITE)
    document.add_testsuite(suite)
    document.update_statistics()
    written = io.BytesIO()
    document.write(written)
    return written.getvalue().decode() + "\n"


def _case(said: Description, row: Row, is_ambiguous: bool) -> TestCase:
    assert row.model
    model, details = row.model, "\n".join(row.said)
    # GitLab drops cases that share a name.
    case = TestCase(model.id if is_ambiguous else printable(row.name), SUITE, model.record.seconds)
    message = one_line(f"{row.verdict}: {row.facts[0].words}" if model.error else said.outcome(row))
    if model.exit_code or not model.metrics:
        kind = (
            Skipped
            if not model.exit_code
            else Error
            if model.error or model.exit_code == Exit.NOT_MEASURED
            else Failure
        )
        problem = kind(message)
        problem.text = details
        case.result = [problem]
    else:
        case.system_out = f"{message}\n{details}".strip()
    return case
