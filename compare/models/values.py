"""Generates seeded values for an input, from a rule or a guess."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compare.errors import Error
from compare.models.guesses import FEW, Guess
from compare.records.graphs import InputSpec
from compare.records.jobs import InputRule
from compare.records.samples import PLAIN_GUESS

SEED = 20240229
SPARE_VALUES = 2**14
SPARE_DRAW = 1000  # a number that no draw of a variation has
# numpy's built-in types. Importing onnx registers more, but a worker cannot read those.
NUMPY_TYPES = {"str", *(np.dtype(code).name for code in "?bBhHiIqQefdFD")}
FLAGS = {"true": 1.0, "false": 0.0}
WORDS = np.array(["the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog"])


class Variation(NamedTuple):
    range: tuple[float, float] | None = None
    is_whole: bool = False  # whole numbers, which also suit integer inputs


# Other values for guessed inputs, to try if the default values give a constant output. For example,
# a decision tree only reacts in the range of its training data.
VARIATIONS = {
    "drawn again": Variation(),
    "whole numbers from 0 to 3": Variation((0, 3), is_whole=True),
    "whole numbers from 0 to 100": Variation((0, 100), is_whole=True),
    "from 0 to 1": Variation((0, 1)),
    "from -10,000 to 10,000": Variation((-1e4, 1e4)),
}


class Draw(NamedTuple):
    variation: str
    number: int


def generate(
    spec: InputSpec, shape: list[int], position: int, guess: Guess, draw: Draw | None
) -> NDArray[Any]:
    """Generate one input's values. `position` is the input's index, and is part of the seed."""
    rng = np.random.default_rng([SEED, position, *([draw.number] if draw else [])])
    if guess.rule:
        return _fill(spec, shape, guess.rule, rng)
    values = _any_values(spec, shape, draw, rng)
    if not guess.categories:
        return values
    if spec.name.endswith(".keys"):  # a map's keys must be unique
        return _typed(np.resize(guess.categories[0], shape), spec)
    columns = values.astype(object).reshape(-1, max(shape[-1:], default=1) or 1)
    is_one_column = not isinstance((spec.shape or [1])[-1], int)
    for index in range(columns.shape[1]):
        if known := guess.categories.get(0 if is_one_column else index):
            columns[:, index] = _typed(rng.choice(known, len(columns)), spec)
    return columns.reshape(shape).astype(dtype_of(spec))


def spare_values(
    spec: InputSpec, shape: list[int], position: int, guess: Guess
) -> NDArray[Any] | None:
    """Generate the rows of values that later calls get. Return None if the input must not change.

    A few integers or flags are likely a setting, of which another guess may be invalid.
    """
    kind, has_range = dtype_of(spec).kind, guess.rule and guess.rule.range
    is_a_setting = math.prod(shape) <= FEW and (kind == "b" or (kind in "iu" and not has_range))
    if (guess.rule and not has_range) or is_a_setting or spec.name.endswith(".keys"):
        return None
    has_columns = guess.categories and isinstance((spec.shape or [None])[-1], int)
    width = max(1, shape[-1]) if has_columns else 1
    rows = math.ceil(SPARE_VALUES / width)
    return generate(spec, [rows, width], position, guess, Draw("drawn again", SPARE_DRAW))


def in_words(spec: InputSpec, guess: Guess) -> str:
    """Describe the values that `generate` makes for a guess."""
    rule, kind = guess.rule, dtype_of(spec).kind
    if guess.categories:
        return "categories that the model knows"
    if kind == "U":
        return "English words"
    if rule is None:
        return "0 or 1" if kind in "iu" else PLAIN_GUESS
    values = " to ".join(f"{each:,}" for each in rule.range or [rule.value])
    return f"{values} ({guess.reason})" if guess.reason else values


def listed_values(spec: InputSpec, rule: InputRule) -> NDArray[Any]:
    """Convert a rule's `value` to an array of the input's type."""
    try:
        return _typed(np.array(rule.value, str), spec)
    except (ValueError, OverflowError) as error:
        raise _misfit(spec, error) from None


def _any_values(
    spec: InputSpec, shape: list[int], draw: Draw | None, rng: np.random.Generator
) -> NDArray[Any]:
    if spec.name.endswith(".keys"):
        return np.arange(math.prod(shape)).astype(dtype_of(spec))
    variation, dtype = VARIATIONS[draw.variation] if draw else Variation(), dtype_of(spec)
    if variation.is_whole and dtype.kind in "fiu":
        whole = _fill(replace(spec, dtype="int64"), shape, InputRule(variation.range), rng)
        return whole.astype(dtype)
    return _fill(spec, shape, InputRule((0, 1) if dtype.kind in "iu" else variation.range), rng)


def dtype_of(spec: InputSpec) -> np.dtype[Any]:
    """Return the input's numpy type. Raise Error if numpy has no such type."""
    if spec.dtype not in NUMPY_TYPES:
        raise Error(f"the input '{spec.name}' is a {spec.dtype}, which cannot be fed")
    return np.dtype(spec.dtype)


def _typed(texts: NDArray[Any], spec: InputSpec) -> NDArray[Any]:
    dtype = dtype_of(spec)
    if dtype.kind == "U":
        return texts
    numbers = [_number(str(text)) for text in texts.flat]
    return np.array(numbers, dtype).reshape(texts.shape)


def _number(text: str) -> float:
    """Parse a number. Integers stay integers, since a float would lose digits."""
    return int(text) if text.lstrip("-").isdecimal() else float(FLAGS.get(text.lower(), text))


def _misfit(spec: InputSpec, error: Exception) -> Error:
    return Error(f"inputs: '{spec.name}' is {spec.dtype}: {error}; change its rule")


def _fill(
    spec: InputSpec, shape: list[int], rule: InputRule, rng: np.random.Generator
) -> NDArray[Any]:
    dtype = dtype_of(spec)
    if dtype.kind == "U" and not isinstance(rule.value, str | list):
        return np.asarray(rng.choice(WORDS, shape))
    try:
        if rule.value is not None:
            values = listed_values(spec, rule)
            is_whole = values.size == math.prod(shape)
            return values.reshape(shape) if is_whole else np.broadcast_to(values, shape).copy()
        if rule.range is None and dtype.kind == "c":
            return np.asarray(rng.standard_normal([*shape, 2]) @ [1, 1j]).astype(dtype)
        if rule.range is None:
            return np.asarray(rng.standard_normal(shape, np.float32)).astype(dtype, copy=False)
        low, high = rule.range
        if dtype.kind in "fc":
            return np.asarray(rng.uniform(low, high, shape)).astype(dtype)
        return np.asarray(rng.integers(int(low), int(high), shape, dtype, endpoint=True))
    except (ValueError, OverflowError) as error:
        raise _misfit(spec, error) from None
