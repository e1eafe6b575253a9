"""Makes a model's inputs: those that were given, and the rest in shapes that fit."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compare.errors import Error, suggest
from compare.models.arrays import MAX_ARRAYS_MIB, Arrays, read_arrays, with_names
from compare.models.graphs import read_graph
from compare.models.values import NUMPY_TYPES, Draw, dtype_of, generate
from compare.records.graphs import Dim, InputSpec
from compare.records.jobs import Model

DEFAULT_SEQUENCE, DEFAULT_IMAGE, DEFAULT_CHANNELS = 128, 224, 3


@dataclass(frozen=True)
class Fed:
    values: NDArray[Any]
    defaulted: bool = False


def make_inputs(model: Model, specs: list[InputSpec], draw: Draw | None = None) -> dict[str, Fed]:
    """An array for each of `specs`, which is how the runtime describes the inputs."""
    given = _given(model, specs)
    given |= _examples(model, [spec for spec in specs if spec.name not in given])
    specs = [_typed(spec, given.get(spec.name)) for spec in specs]
    to_make = [spec for spec in specs if spec.name not in given]
    plain = all(spec.dtype.startswith("float") and spec.is_fixed for spec in to_make)
    # Reading the graph is slow, and a single float image needs nothing from it.
    graph = None if plain and len(to_make) < 2 else read_graph(model.path)
    if graph:  # OpenVINO drops the dimensions' names
        declared = {spec.name: spec for spec in graph.inputs}
        specs = [_with_names(spec, declared.get(spec.name)) for spec in specs]
    _check_names(model, specs)
    shapes = _shapes(model, specs, given)
    fed = {}
    for position, spec in enumerate(specs):
        if spec.name in given:
            fed[spec.name] = Fed(given[spec.name].astype(dtype_of(spec), copy=False))
            continue
        rule = model.inputs.get(spec.name) if isinstance(model.inputs, dict) else None
        shape, defaulted = shapes[spec.name]
        fed[spec.name] = Fed(generate(spec, shape, position, rule, graph, draw), defaulted)
    return fed


def _given(model: Model, specs: list[InputSpec]) -> Arrays:
    if not isinstance(model.inputs, str):
        return {}
    return with_names(read_arrays(model.inputs), [spec.name for spec in specs], model.inputs)


def _examples(model: Model, specs: list[InputSpec]) -> dict[str, NDArray[Any]]:
    """A model's own inputs are valid for it, which ours might not be."""
    chosen = {*model.shapes, *(model.inputs if isinstance(model.inputs, dict) else ())}
    return {s.name: np.load(s.example) for s in specs if s.example and s.name not in chosen}


def _typed(spec: InputSpec, given: NDArray[Any] | None) -> InputSpec:
    if spec.example:
        example = np.load(spec.example, mmap_mode="r")
        return replace(spec, shape=[[size, size] for size in example.shape])
    return replace(spec, dtype=spec.dtype or ("float32" if given is None else _type_name(given)))


def _type_name(array: NDArray[Any]) -> str:
    return "str" if array.dtype.kind == "U" else array.dtype.name


def check_inputs(model: Model, specs: list[InputSpec]) -> None:
    """What `make_inputs` would refuse, without making anything."""
    _check_names(model, specs)
    if not isinstance(model.inputs, str):
        # A type that cannot be fed is the model's own fault, and must not stop the others.
        known = [spec for spec in specs if spec.dtype in NUMPY_TYPES and spec.shape is not None]
        _shapes(model, known, {})


def _shapes(
    model: Model, specs: list[InputSpec], given: dict[str, NDArray[Any]]
) -> dict[str, tuple[list[int], bool]]:
    """Each input that is to be made, with whether some of its shape is our default."""
    named_sizes = {key: size for key, size in model.shapes.items() if isinstance(size, int)}
    for spec in specs:
        shape = given[spec.name].shape if spec.name in given else model.shapes.get(spec.name)
        if isinstance(shape, list | tuple):
            sizes = zip(spec.shape or [], shape, strict=False)
            named_sizes |= {dim: size for dim, size in sizes if isinstance(dim, str)}
    shapes = {s.name: _shape(s, model, named_sizes) for s in specs if s.name not in given}
    _refuse_giants({s.name: (shapes[s.name][0], dtype_of(s)) for s in specs if s.name in shapes})
    return shapes


def _check_names(model: Model, specs: list[InputSpec]) -> None:
    """Refuse `shapes` and `inputs` that do not fit the model."""
    inputs = {spec.name: spec for spec in specs}
    dims = [dim for spec in specs for dim in spec.shape or [] if isinstance(dim, str)]
    for key, size in model.shapes.items():
        if isinstance(size, int) and key not in dims:
            hint = suggest(key, dims) if dims else "give an input's whole shape, as in x: [1, 128]"
            raise Error(f"shapes: the model has no open dimension '{key}'; {hint}")
        if isinstance(size, list):
            if key not in inputs:
                raise Error(f"shapes: the model has no input '{key}'; {suggest(key, inputs)}")
            _check_fit(inputs[key], size, "shapes")
    if isinstance(model.inputs, str):
        for key, array in _given(model, specs).items():
            _check_fit(inputs[key], list(array.shape), model.inputs)
    else:
        for key in (model.inputs or {}).keys() - inputs:
            raise Error(f"inputs: the model has no input '{key}'; {suggest(key, inputs)}")


def _check_fit(spec: InputSpec, shape: list[int], origin: str) -> None:
    if not spec.shape:  # ONNX Runtime describes an unknown rank as a scalar
        return
    fixed_differ = (isinstance(a, int) and a != b for a, b in zip(spec.shape, shape, strict=False))
    if len(shape) != len(spec.shape) or any(fixed_differ):
        declared = ", ".join(str(dim) if isinstance(dim, int | str) else "?" for dim in spec.shape)
        raise Error(
            f"{origin}: {shape} does not fit the input '{spec.name}', which is [{declared}]; "
            "only open dimensions can be chosen"
        )


def _with_names(spec: InputSpec, declared: InputSpec | None) -> InputSpec:
    if not (declared and declared.shape and len(declared.shape) == len(spec.shape or [])):
        return spec
    dims = zip(spec.shape or [], declared.shape, strict=True)
    return replace(spec, shape=[named if isinstance(named, str) else dim for dim, named in dims])


def _shape(spec: InputSpec, model: Model, named_sizes: dict[str, int]) -> tuple[list[int], bool]:
    given = model.shapes.get(spec.name)
    if isinstance(given, list):
        return given, False
    if spec.shape is None:
        raise Error(
            f"the input '{spec.name}' has no known shape; give it under `shapes`, or give `inputs`"
        )
    known = [named_sizes.get(dim) if isinstance(dim, str) else dim for dim in spec.shape]
    shape = [
        size if isinstance(size, int) else _default(spec.shape, axis)
        for axis, size in enumerate(known)
    ]
    return shape, not all(isinstance(size, int) for size in known)


def _default(shape: list[Dim], axis: int) -> int:
    dim = shape[axis]
    name = dim.lower() if isinstance(dim, str) else ""
    if re.match(r"past\w*$", name):  # an empty cache, so that `past + sequence` is `sequence`
        size = 0
    elif "batch" in name or (axis == 0 and not re.search("seq|len", name)):
        size = 1
    elif "channel" in name or (len(shape) == 4 and axis == 1 and not name and shape[3] != 3):
        size = DEFAULT_CHANNELS
    elif re.search("height|width", name) or (len(shape) == 4 and not re.search("seq|len", name)):
        size = DEFAULT_IMAGE
    else:
        size = DEFAULT_SEQUENCE
    return min(max(size, dim[0]), dim[1]) if isinstance(dim, list) else size


def _refuse_giants(inputs: dict[str, tuple[list[int], np.dtype[Any]]]) -> None:
    mib = sum(math.prod(shape) * max(dtype.itemsize, 1) for shape, dtype in inputs.values()) / 2**20
    if mib > MAX_ARRAYS_MIB:
        raise Error(
            f"its inputs would take {mib:,.0f} MiB, over the limit of {MAX_ARRAYS_MIB:,}; "
            "give smaller `shapes`"
        )
