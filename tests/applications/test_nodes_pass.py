"""Which of a function's models get a node diff."""

import pytest

from compare.applications.nodes_pass import likely_models
from compare.records.results import PartResult
from compare.worker.messages import OUTSIDE

pytestmark = pytest.mark.pure


@pytest.mark.parametrize(
    ("parts", "profiled"),
    [
        ([("small", 1, "regressed"), ("large", 9, "inconclusive")], ["large", "small"]),
        ([("small", 1, "inconclusive"), ("large", 9, "regressed")], ["large"]),
        ([("small", 1, "inconclusive"), ("same", 0, "unchanged")], ["small"]),
        ([("small", 1, "inconclusive"), (OUTSIDE, 9, "regressed")], []),
        ([("large", 9, "inconclusive"), (OUTSIDE, 1, "regressed")], ["large"]),
    ],
)
def test_an_unproven_model_is_profiled_unless_a_proven_part_adds_more(parts, profiled):
    judged = [PartResult(name, 1, 1, 10, 10 + added, verdict) for name, added, verdict in parts]
    assert likely_models(judged) == profiled
