"""The measures see a small part that is wrong, and do not mistake rounding for one."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compare.records.outputs import Outputs
from compare.stats.distances import errors_between, overflow_of
from compare.stats.output_verdicts import broken_measures

pytestmark = pytest.mark.pure
SHAPES = st.sampled_from([(2,), (1000,), (1, 10), (64, 300), (2, 16, 12, 12), (1, 40, 96)])
KINDS = {
    "normal": lambda x: x,
    "large": lambda x: 1e4 * x,
    "tiny": lambda x: 1e-12 * x,
    "relu": lambda x: np.maximum(x - 1, 0) + (x == x.max()),
    "softmax": lambda x: np.exp(3 * x) / np.exp(3 * x).sum(axis=-1, keepdims=True),
    "masked": lambda x: np.where(np.arange(x.shape[-1]) % 3 == 2, -1e9, x),
}


def broken(base, other, precision="f32"):
    (found,) = errors_between({"logits": base}, {"logits": other}, "target", "ref")
    return broken_measures(found, Outputs([], precision))


def normal(shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


@given(SHAPES, st.sampled_from(list(KINDS)), st.integers(0, 1000))
def test_rounding_breaks_no_measure(shape, kind, seed):
    values, noise = normal(shape, seed), normal(shape, seed + 1)
    for precision, size in (("f32", 2e-6), ("f16", 3e-3)):
        assert broken(KINDS[kind](values), KINDS[kind](values + size * noise), precision) == []


@pytest.mark.parametrize("mask", [-1e4, -1e9, -3e38, -np.inf, 1e6])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.95])
@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_no_mask_hides_the_other_values(mask, share, precision):
    values, is_masked = normal((16, 200)), np.arange(200) < 200 * share
    base, other = (np.where(is_masked, mask, each) for each in (values, -values))
    assert "error" in broken(base, other, precision)


@pytest.mark.parametrize("place", [np.s_[3, 5], np.s_[:, :, 700], np.s_[:, 11]])
def test_one_wrong_row_or_channel_among_thousands_is_seen(place):
    base = normal((4, 1200, 1200)).astype(np.float32)
    other = base.copy()
    other[place] = 0
    assert ("error" in broken(base, other, "f16"), "local" in broken(base, other, "f16")) == (
        False,
        True,
    )


def test_a_tie_may_go_either_way_but_a_clear_winner_may_not():
    base = 40 + normal((1, 500))
    base[0, :2] = 45.0, 45.001
    tied, overtaken = base.copy(), base.copy()
    tied[0, :2], overtaken[0, :2] = (45.001, 45.0), (40.0, 40.0)
    assert (broken(base, tied, "f16"), broken(base, overtaken, "f16")) == ([], ["top1"])


@pytest.mark.parametrize(
    ("values", "peak"),
    [
        ([1, 2, 3], None),
        ([1, -3e38, -3e38, -np.inf], None),
        ([1e12, -4e22, 3e15, 1], 4e22),
        ([np.nan, np.inf, 1], np.inf),
        ([2e30], 2e30),
    ],
)
def test_an_overflow_is_told_from_a_mask(values, peak):
    assert overflow_of(np.array(values, float)) == peak
