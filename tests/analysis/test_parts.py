import pytest
from helpers import record_of

from compare.analysis.parts import judge_parts
from compare.records.rule import Rule
from compare.records.samples import Part

pytestmark = pytest.mark.pure


def verdict(ref_ms, target_ms):
    """Judge one model of a function that also spends a steady 1 ms in another."""
    ones = [1.0] * len(ref_ms)
    sides = {"ref": ref_ms, "target": target_ms}
    parts = {role: [Part("m", ms, ones), Part("other", ones, ones)] for role, ms in sides.items()}
    return judge_parts(record_of("f", parts=parts), Rule())[0].verdict


def test_a_part_that_is_many_times_slower_is_named_however_it_scatters():
    steady, scattered = [0.18, 0.18, 0.18, 0.2], [2.0, 1.7, 1.7, 9.0]
    assert verdict(steady, scattered) == "regressed"
    assert verdict(scattered, steady) == "improved"


def test_a_part_that_is_slow_in_only_some_pairs_or_too_few_is_not():
    assert verdict([0.2] * 4, [2.0, 0.2, 0.2, 9.0]) == "inconclusive"
    assert verdict([0.2] * 2, [2.0, 9.0]) == "inconclusive"
