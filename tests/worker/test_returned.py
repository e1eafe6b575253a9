"""What a function returns is turned into arrays that show any change, and back again."""

import collections
import dataclasses
import enum
import types
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compare.stats.distances import errors_between
from compare.worker.adapter import BadOption
from compare.worker.returned import as_arrays, from_arrays

pytestmark = pytest.mark.pure

WORDS = st.text("abé <", max_size=4)
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers(-99, 99)
    | st.floats(-9, 9)
    | WORDS
    | st.binary(max_size=3)
)
VALUES = st.recursive(
    LEAVES,
    lambda own: (
        st.lists(own, max_size=3)
        | st.tuples(own, own)
        | st.dictionaries(WORDS | st.integers(0, 3), own, max_size=3)
    ),
    max_leaves=8,
)


@dataclasses.dataclass
class Word:
    text: str
    score: float


class Kind(enum.Enum):
    CAT, DOG = 1, 2


def changed(a, b):
    errors = errors_between(as_arrays(a, "f"), as_arrays(b, "f"), "target", "ref")
    return any(each.mismatch or each.error for each in errors)


@given(VALUES)
def test_a_value_comes_back_as_it_was_and_equals_itself(value):
    assert from_arrays(as_arrays(value, "f")) == value
    assert not changed(value, value)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("a text", "a test"),
        (["a", "b"], ["a", "b", "b"]),
        ([], [1]),
        (None, "text"),
        ("text", None),
        ({"cat": 0.9}, {"dog": 0.9}),
        ({"a": 1}, {"a": 1, "b": 2}),
        ([Word("a", 0.5)], [Word("a", 0.5), Word("b", 0.5)]),
        ([Word("a", 0.5), Word("b", 0.1)], [Word("a", 0.5), Word("b", 0.2)]),
        ([[1, 2], [3]], [[1], [2, 3]]),
        (Kind.CAT, Kind.DOG),
        (Path("a"), Path("b")),
        (b"ab", b"ac"),
        (collections.namedtuple("P", "x y")(1, "a"), collections.namedtuple("P", "x y")(1, "b")),
    ],
)
def test_any_change_shows(a, b):
    assert (changed(a, b), changed(a, a)) == (True, False)


def test_the_order_of_a_dict_or_a_set_is_no_change():
    assert not changed([{"a": 1, "b": 2}, {3, 11, 19}], [{"b": 2, "a": 1}, {19, 11, 3}])


def test_rows_are_stored_by_field_and_come_back_as_rows():
    arrays = as_arrays([Word(str(n), n / 2) for n in range(20_000)], "f")
    assert (len(arrays), from_arrays(arrays)[3]) == (3, types.SimpleNamespace(text="3", score=1.5))


def test_results_without_values_are_no_evidence():
    assert errors_between(*[as_arrays([None, {}], "f")] * 2, "target", "ref") == []


def test_the_runtimes_tensors_become_arrays():
    import onnxruntime
    import openvino

    values = np.arange(3.0)
    tensors = [onnxruntime.OrtValue.ortvalue_from_numpy(values), openvino.Tensor(values)]
    assert [each.tolist() for each in from_arrays(as_arrays(tensors, "f"))] == [[0, 1, 2]] * 2


@pytest.mark.parametrize(
    ("value", "words"),
    [({"a": object()}, "f.a is a object"), ((iter("ab"), 1), "would not be timed")],
)
def test_what_cannot_be_compared_is_refused(value, words):
    with pytest.raises(BadOption, match=words):
        as_arrays(value, "f")


def test_a_result_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(BadOption, match="past the limit"):
        as_arrays(loop, "f")
