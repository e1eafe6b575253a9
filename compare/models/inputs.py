"""Makes a model's inputs: seeded, well scaled, and valid for what consumes them."""

import math
import re
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compare.errors import Error, suggest
from compare.models.graphs import read_graph
from compare.records.graphs import Dim, Graph, InputSpec
from compare.records.jobs import InputRule, Model

SEED = 20240229
MAX_INPUT_MIB = 2048
DEFAULT_SEQUENCE, DEFAULT_IMAGE, DEFAULT_CHANNELS = 128, 224, 3
# Operators that pass their first input's values on unchanged.
MOVERS = {
    *("Cast", "Convert", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Slice", "StridedSlice", "Expand", "Broadcast", "Concat", "Split"),
}
DIVISIONS = {"Div", "Divide", "Mod", "FloorMod"}
NEED_POSITIVE = {"Log", "Sqrt", "Reciprocal", "Pow", "Power"}
WORDS = np.array(["the", "quick", "brown", "fox", "jumps", "over", "a", "lazy", "dog"])


@dataclass(frozen=True)
class Fed:
    values: NDArray[Any]
    defaulted: bool = False


def make_inputs(model: Model, specs: list[InputSpec]) -> dict[str, Fed]:
    """An array for each of `specs`, which is how the runtime describes the inputs."""
    given = (
        read_arrays(model.inputs, [s.name for s in specs]) if isinstance(model.inputs, str) else {}
    )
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
            fed[spec.name] = Fed(given[spec.name].astype(_dtype(spec), copy=False))
            continue
        rule = model.inputs.get(spec.name) if isinstance(model.inputs, dict) else None
        shape, defaulted = shapes[spec.name]
        rng = np.random.default_rng([SEED, position])
        fed[spec.name] = Fed(_fill(spec, shape, rule or _rule(spec, graph), rng), defaulted)
    return fed


def _examples(model: Model, specs: list[InputSpec]) -> dict[str, NDArray[Any]]:
    """A model's own inputs are valid for it, which ours might not be."""
    chosen = {*model.shapes, *(model.inputs if isinstance(model.inputs, dict) else ())}
    return {s.name: np.load(s.example) for s in specs if s.example and s.name not in chosen}


def _typed(spec: InputSpec, given: NDArray[Any] | None) -> InputSpec:
    if spec.example:
        example = np.load(spec.example, mmap_mode="r")
        return replace(spec, shape=[[size, size] for size in example.shape])
    return replace(spec, dtype=spec.dtype or ("float32" if given is None else given.dtype.name))


def check_inputs(model: Model, specs: list[InputSpec]) -> None:
    """What `make_inputs` would refuse, without making anything."""
    _check_names(model, specs)
    if not isinstance(model.inputs, str):
        _shapes(model, [spec for spec in specs if spec.dtype and spec.shape is not None], {})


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
    _refuse_giants({s.name: (shapes[s.name][0], _dtype(s)) for s in specs if s.name in shapes})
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
        for key, array in read_arrays(model.inputs, list(inputs)).items():
            _check_fit(inputs[key], list(array.shape), model.inputs)
    else:
        for key in (model.inputs or {}).keys() - inputs:
            raise Error(f"inputs: the model has no input '{key}'; {suggest(key, inputs)}")


def read_arrays(path: str, names: list[str] | None = None) -> dict[str, NDArray[Any]]:
    """The arrays of a .npz or .npy file. Unnamed ones take `names` in order."""
    try:
        loaded = np.load(path, mmap_mode="r")
        members = [] if isinstance(loaded, np.ndarray) else loaded.zip.infolist()
        if sum(member.file_size for member in members) > MAX_INPUT_MIB * 2**20:
            raise Error(f"{path}: unpacks to over the limit of {MAX_INPUT_MIB:,} MiB; use less")
        arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or "it is not a .npz file of plain arrays"
        raise Error(f"{path}: {cause}; write it with numpy.savez(FILE, NAME=ARRAY)") from None
    if names is None:
        return arrays
    positional = {f"arr_{index}": name for index, name in enumerate(names)}
    arrays = {key if key in names else positional.get(key, key): v for key, v in arrays.items()}
    for key in arrays.keys() - names:
        raise Error(f"{path}: the model has no '{key}'; {suggest(key, names)}")
    return arrays


def write_arrays(path: Path, arrays: Any) -> Path:
    """From a mapping, a list in the inputs' order, or one array. Any name is allowed."""
    if not isinstance(arrays, Mapping):
        in_order = arrays if isinstance(arrays, list | tuple) else [arrays]
        arrays = {f"arr_{index}": array for index, array in enumerate(in_order)}
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, array)
    return path.absolute()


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


def _dtype(spec: InputSpec) -> np.dtype[Any]:
    try:
        return np.dtype(spec.dtype)
    except (TypeError, SyntaxError, ValueError):
        raise Error(f"the input '{spec.name}' is a {spec.dtype}, which cannot be fed") from None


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
    if mib > MAX_INPUT_MIB:
        raise Error(
            f"its inputs would take {mib:,.0f} MiB, over the limit of {MAX_INPUT_MIB:,}; "
            "give smaller `shapes`"
        )


def _rule(spec: InputSpec, graph: Graph | None) -> InputRule:
    """What is valid for an input, from its name and from what consumes it."""
    name, kind = spec.name.lower(), _dtype(spec).kind
    if "mask" in name and kind != "U":
        return InputRule(value=1)
    rows, positive = _uses(spec.name, graph) if graph else ([], False)
    if kind == "f":
        return InputRule(range=(0.5, 1.5)) if positive else InputRule()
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
    return InputRule(value=1) if is_lone else InputRule(range=(0, 1))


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


def _fill(spec: InputSpec, shape: list[int], rule: InputRule, rng: np.random.Generator) -> Any:
    dtype = _dtype(spec)
    if dtype.kind == "U":
        is_text = isinstance(rule.value, str)
        return np.full(shape, rule.value) if is_text else np.asarray(rng.choice(WORDS, shape))
    try:
        if rule.value is not None:
            flags = {"true": 1.0, "false": 0.0}
            number = float(flags.get(str(rule.value).lower(), rule.value))
            return np.full(shape, number if dtype.kind == "f" else int(number), dtype)
        if rule.range is None:
            return np.asarray(rng.standard_normal(shape, np.float32)).astype(dtype, copy=False)
        low, high = rule.range
        if dtype.kind == "f":
            return np.asarray(rng.uniform(low, high, shape)).astype(dtype)
        return np.asarray(rng.integers(int(low), int(high), shape, dtype, endpoint=True))
    except (ValueError, OverflowError) as error:
        raise Error(f"inputs: '{spec.name}' is {spec.dtype}: {error}; change its rule") from None
