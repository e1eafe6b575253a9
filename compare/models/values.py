"""The values of a generated input: seeded, well scaled, and valid for what consumes them."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compare.errors import Error
from compare.records.graphs import Graph, InputSpec
from compare.records.jobs import InputRule

SEED = 20240229
# Its own. Importing onnx teaches it more names, whose arrays no worker could read.
NUMPY_TYPES = {"str", *(np.dtype(code).name for code in "?bBhHiIqQefdFD")}
# Operators that pass their first input's values on unchanged.
MOVERS = {
    *("Cast", "Convert", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Slice", "StridedSlice", "Expand", "Broadcast", "Concat", "Split"),
}
DIVISIONS = {"Div", "Divide", "Mod", "FloorMod"}
NEED_POSITIVE = {"Log", "Sqrt", "Reciprocal", "Pow", "Power"}
WORDS = np.array(["the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog"])


class Variation(NamedTuple):
    range: tuple[float, float] | None = None
    is_whole: bool = False  # so that it suits integers too


# Other values for the inputs that nothing is known of, to try where the usual ones prove nothing.
# A tree's splits, for one, lie wherever its training data did.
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
    spec: InputSpec,
    shape: list[int],
    position: int,
    given: InputRule | None,
    graph: Graph | None,
    draw: Draw | None,
) -> NDArray[Any]:
    """One input's values. `position` is its place among the inputs, and seeds it."""
    rng = np.random.default_rng([SEED, position, *([draw.number] if draw else [])])
    if rule := given or _rule(spec, graph):
        return _fill(spec, shape, rule, rng)
    variation, dtype = VARIATIONS[draw.variation] if draw else Variation(), dtype_of(spec)
    if variation.is_whole and dtype.kind in "fiu":
        whole = _fill(replace(spec, dtype="int64"), shape, InputRule(variation.range), rng)
        return whole.astype(dtype)
    return _fill(spec, shape, InputRule((0, 1) if dtype.kind in "iu" else variation.range), rng)


def dtype_of(spec: InputSpec) -> np.dtype[Any]:
    """The type to make an input in."""
    if spec.dtype not in NUMPY_TYPES:
        raise Error(f"the input '{spec.name}' is a {spec.dtype}, which cannot be fed")
    return np.dtype(spec.dtype)


def _rule(spec: InputSpec, graph: Graph | None) -> InputRule | None:
    """What is valid for an input, from its name and from what consumes it. None: anything."""
    name, kind = spec.name.lower(), dtype_of(spec).kind
    if "mask" in name and kind != "U":
        return InputRule(value=1)
    rows, positive = _uses(spec.name, graph) if graph else ([], False)
    if kind in "fcU":
        return InputRule(range=(0.5, 1.5)) if positive else None
    if kind == "b":
        return InputRule(value=0) if "use_cache" in name else InputRule(range=(0, 1))
    if rows:
        return InputRule(range=(0, min(rows) - 1))
    if positive:
        return InputRule(range=(1, 9))
    if spec.dtype in ("uint8", "int8"):
        return InputRule(range=(0, np.iinfo(spec.dtype).max))
    # Nothing is known of it. 0 indexes anything; a lone number is more often a count.
    if re.search("idx|index", name):
        return InputRule(value=0)
    is_lone = all(dim == 1 for dim in spec.shape or [])
    return InputRule(value=1) if is_lone else None


def _uses(tensor: str, graph: Graph) -> tuple[list[int], bool]:
    """The sizes of the tables that an input indexes, and whether it has to be above zero."""
    consumers = defaultdict(list)
    for node in graph.nodes:
        for position, name in enumerate(node.inputs):
            consumers[name].append((node, position))
    rows, positive, seen, waiting = [], False, {tensor}, [tensor]
    while waiting:
        for node, position in consumers[waiting.pop()]:
            table = graph.constant_shapes.get(node.inputs[0])
            if node.op.startswith("Gather") and position == 1 and table:
                rows.append(table[node.axis % len(table)])
            positive |= node.op in (DIVISIONS if position else NEED_POSITIVE)
            if node.op in MOVERS and (position == 0 or node.op == "Concat"):
                waiting += set(node.outputs) - seen
                seen.update(node.outputs)
    return rows, positive


def _fill(
    spec: InputSpec, shape: list[int], rule: InputRule, rng: np.random.Generator
) -> NDArray[Any]:
    dtype = dtype_of(spec)
    if dtype.kind == "U":
        is_text = isinstance(rule.value, str)
        return np.full(shape, rule.value) if is_text else np.asarray(rng.choice(WORDS, shape))
    try:
        if rule.value is not None:
            flags = {"true": 1.0, "false": 0.0}
            number = float(flags.get(str(rule.value).lower(), rule.value))
            return np.full(shape, number if dtype.kind == "f" else int(number), dtype)
        if rule.range is None and dtype.kind == "c":
            return np.asarray(rng.standard_normal([*shape, 2]) @ [1, 1j]).astype(dtype)
        if rule.range is None:
            return np.asarray(rng.standard_normal(shape, np.float32)).astype(dtype, copy=False)
        low, high = rule.range
        if dtype.kind in "fc":
            return np.asarray(rng.uniform(low, high, shape)).astype(dtype)
        return np.asarray(rng.integers(int(low), int(high), shape, dtype, endpoint=True))
    except (ValueError, OverflowError) as error:
        raise Error(f"inputs: '{spec.name}' is {spec.dtype}: {error}; change its rule") from None
