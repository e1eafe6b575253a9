"""junit.xml: a test case a model. A case fails exactly when its model fails the run."""

import io
from collections import Counter

from junitparser import Error, Failure, JUnitXml, Skipped, TestCase, TestSuite

from compare.errors import Exit
from compare.records.jobs import ROLES
from compare.records.results import Comparison, ModelResult
from compare.report import sentences
from compare.report.text import one_line, printable

SUITE = "compare-perf"


def render(comparison: Comparison) -> str:
    names = Counter(printable(model.name) for model in comparison.models)
    cases = [_case(comparison, m, names[printable(m.name)] > 1) for m in comparison.models]
    if comparison.exit_code not in {model.exit_code for model in comparison.models} | {Exit.OK}:
        errors = [sentences.cause(comparison.run.builds[role].error or "") for role in ROLES]
        whole = TestCase("(the run)", SUITE)
        whole.result = [Error(one_line(" ".join([sentences.closing(comparison), *errors])))]
        cases.append(whole)
    suite = TestSuite(SUITE)
    suite.add_testcases(cases)
    document = JUnitXml(SUITE)
    document.add_testsuite(suite)
    document.update_statistics()
    written = io.BytesIO()
    document.write(written)
    return written.getvalue().decode() + "\n"


def _case(comparison: Comparison, model: ModelResult, is_ambiguous: bool) -> TestCase:
    # GitLab drops cases that share a name.
    case = TestCase(
        model.id if is_ambiguous else printable(model.name), SUITE, model.record.seconds
    )
    message = one_line(sentences.outcome(model, comparison.main))
    details = "\n".join(
        map(
            one_line,
            [
                *sentences.beyond_the_table(comparison, model),
                *sentences.blamed_nodes(model, 10),
                *model.notes,
            ],
        )
    )
    if model.exit_code:
        problem = Error(message) if model.error else Failure(message)
        problem.text = details
        case.result = [problem]
    elif not model.metrics:
        case.result = [Skipped(message)]
    else:
        case.system_out = f"{message}\n{details}".strip()
    return case
