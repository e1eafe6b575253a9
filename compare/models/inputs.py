"""Makes the inputs of one request from the given arrays, and generates the missing ones."""

import functools
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compare.errors import Error, suggest
from compare.models.arrays import MAX_ARRAYS_MIB, Arrays, read_arrays, with_names
from compare.models.categories import categories_by_column
from compare.models.graphs import read_graph
from compare.models.guesses import Guess, Guesser
from compare.models.shapes import Shape, check_fit, check_shapes, choose_shapes
from compare.models.tokenising import tokenised
from compare.models.values import (
    NUMPY_TYPES,
    Draw,
    dtype_of,
    generate,
    in_words,
    listed_values,
    spare_values,
)
from compare.records.graphs import Graph, InputSpec
from compare.records.jobs import InputRule, Model

SMALL_FILE_BYTES = 2**20  # the graph of a smaller file is quick to read


@dataclass(frozen=True)
class GeneratedInput:
    values: NDArray[Any]
    defaulted: bool = False
    guess: str | None = None
    spares: Callable[[], NDArray[Any] | None] = lambda: None  # makes the values for later calls


def make_inputs(
    model: Model, specs: list[InputSpec], draw: Draw | None = None
) -> dict[str, GeneratedInput]:
    """Make an array for each of `specs`, the runtime's description of the inputs."""
    given = _given(model, specs)
    given |= _examples(model, [spec for spec in specs if spec.name not in given])
    specs = [_typed(spec, given.get(spec.name)) for spec in specs]
    fed = {
        s.name: GeneratedInput(given[s.name].astype(dtype_of(s), copy=False))
        for s in specs
        if s.name in given
    }
    if len(fed) == len(specs) and isinstance(model.inputs, str):
        return fed
    graph = _graph_if_needed(model, [spec for spec in specs if spec.name not in given])
    if graph:  # OpenVINO drops the dimensions' names
        declared = {spec.name: spec for spec in graph.inputs}
        specs = [_with_names(spec, declared.get(spec.name)) for spec in specs]
    _check_names(model, specs)
    shapes = _shapes(model, specs, given, graph)
    guesser = Guesser(specs, {name: shape.sizes for name, shape in shapes.items()}, graph)
    for position, spec in enumerate(specs):
        if spec.name not in given:
            rule, (sizes, defaulted) = _rules(model).get(spec.name), shapes[spec.name]
            guess = Guess(rule) if rule else guesser.guess(spec)
            values = generate(spec, sizes, position, guess, draw)
            words = None if rule else in_words(spec, guess)
            spares = functools.partial(spare_values, spec, sizes, position, guess)
            fed[spec.name] = GeneratedInput(values, defaulted, words, spares)
    return {spec.name: fed[spec.name] for spec in specs}


def check_inputs(model: Model, specs: list[InputSpec]) -> None:
    """Raise the errors that `make_inputs` would raise for `shapes` and rules, making no arrays."""
    _check_names(model, specs)
    if isinstance(model.inputs, str):
        return
    # An unsupported input type fails only its own model later, and must not stop the run here.
    known = [spec for spec in specs if spec.dtype in NUMPY_TYPES and spec.shape is not None]
    shapes = _shapes(model, known, {}, None)
    for spec in known:
        if (rule := _rules(model).get(spec.name)) and isinstance(rule.value, list):
            generate(spec, shapes[spec.name].sizes, 0, Guess(rule), None)


def read_request(path: str, specs: list[InputSpec]) -> Arrays:
    """Read a request file's arrays by input name. Raise Error if an array does not fit."""
    inputs = {spec.name: spec for spec in specs}
    arrays = with_names(read_arrays(path), list(inputs), path)
    for name, array in arrays.items():
        if not inputs[name].example:
            check_fit(inputs[name], list(array.shape), path)
        if inputs[name].dtype in NUMPY_TYPES and not _can_hold(np.dtype(inputs[name].dtype), array):
            raise Error(
                f"{path}: '{name}' holds {_type_name(array)} values that the input, which is "
                f"{inputs[name].dtype}, cannot; save it in that type"
            )
    return arrays


def _given(model: Model, specs: list[InputSpec]) -> Arrays:
    if model.request_lines:
        return tokenised(model, specs)
    return read_request(model.inputs, specs) if isinstance(model.inputs, str) else {}


def _can_hold(dtype: np.dtype[Any], array: NDArray[Any]) -> bool:
    if dtype.kind == "U" or array.dtype == dtype:
        return True
    if array.dtype.kind not in ("biufc" if dtype.kind == "c" else "biuf"):
        return False
    with np.errstate(invalid="ignore"):
        return dtype.kind in "fcb" or np.array_equal(array.astype(dtype), array)


def _rules(model: Model) -> dict[str, InputRule]:
    return model.inputs if isinstance(model.inputs, dict) else {}


def _graph_if_needed(model: Model, to_make: list[InputSpec]) -> Graph | None:
    """Read the graph, unless it is large and the only input is a fixed-size float tensor."""
    is_plain = all(spec.dtype.startswith("float") and spec.is_fixed for spec in to_make)
    is_needless = is_plain and len(to_make) < 2 and os.path.getsize(model.path) > SMALL_FILE_BYTES
    return None if is_needless else read_graph(model.path)


def _examples(model: Model, specs: list[InputSpec]) -> Arrays:
    """Load the example inputs saved in the model, which are safer than generated values."""
    chosen = {*model.shapes, *_rules(model)}
    return {s.name: np.load(s.example) for s in specs if s.example and s.name not in chosen}


def _typed(spec: InputSpec, given: NDArray[Any] | None) -> InputSpec:
    if spec.example:
        example = np.load(spec.example, mmap_mode="r")
        return replace(spec, shape=[[size, size] for size in example.shape])
    return replace(spec, dtype=spec.dtype or ("float32" if given is None else _type_name(given)))


def _type_name(array: NDArray[Any]) -> str:
    return "str" if array.dtype.kind in "US" else array.dtype.name


def _shapes(
    model: Model, specs: list[InputSpec], given: Arrays, graph: Graph | None
) -> dict[str, Shape]:
    asked: dict[str, int | list[int]] = {
        # a map gets every key that its encoder lists
        f"{name.removesuffix('.keys')}.items": len(known)
        for (name, _), known in (categories_by_column(graph) if graph else {}).items()
        if name.endswith(".keys")
    }
    for spec in specs:
        rule = _rules(model).get(spec.name)
        if rule and isinstance(rule.value, list) and not spec.is_fixed:
            asked[spec.name] = _shape_of_list(spec, list(listed_values(spec, rule).shape))
    asked |= model.shapes | {name: list(array.shape) for name, array in given.items()}
    shapes = choose_shapes(specs, asked, model.guess)
    sizes = (math.prod(shapes[s.name].sizes) * max(dtype_of(s).itemsize, 1) for s in specs)
    if (mib := sum(sizes) / 2**20) > MAX_ARRAYS_MIB:
        raise Error(
            f"its inputs would take {mib:,.0f} MiB, over the limit of {MAX_ARRAYS_MIB:,}; "
            "give smaller `shapes`"
        )
    return shapes


def _shape_of_list(spec: InputSpec, listed: list[int]) -> list[int]:
    """Return the input's shape, taking its open dimensions from the shape of a list of values."""
    dims = spec.shape or [None] * len(listed)
    if len(listed) == 1 and len(dims) == 2 and dims[1] == 1:  # a column
        return [*listed, 1]
    padded = ([1] * len(dims) + listed)[-len(dims) :]
    return [dim if isinstance(dim, int) else size for dim, size in zip(dims, padded, strict=True)]


def _check_names(model: Model, specs: list[InputSpec]) -> None:
    check_shapes(specs, model.shapes)
    names = [spec.name for spec in specs]
    for key in _rules(model).keys() - names:
        raise Error(f"inputs: the model has no input '{key}'; {suggest(key, names)}")


def _with_names(spec: InputSpec, declared: InputSpec | None) -> InputSpec:
    if declared and spec.shape is None:  # ONNX Runtime reports no shape for a sequence or optional
        return replace(spec, shape=declared.shape)
    if not (declared and declared.shape and len(declared.shape) == len(spec.shape or [])):
        return spec
    dims = zip(spec.shape or [], declared.shape, strict=True)
    return replace(spec, shape=[named if isinstance(named, str) else dim for dim, named in dims])
