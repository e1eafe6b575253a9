"""Writes the model of every case, and their index. Runs in a child process."""

import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray
from onnx import defs, helper, numpy_helper
from onnx.defs import OpSchema

from compare.builtin.ops.patterns import PATTERNS, Pattern
from compare.builtin.ops.recipes import RECIPES, Fed, Range, Recipe, Weights

# Operators use their version at OPSET, which old releases read, or their first version if newer.
# Operators after NEWEST are left out, so that the cases do not depend on onnx's version.
OLDEST, OPSET, NEWEST, PATTERNS_OPSET = 13, 18, 26, 17
# Each type's name in a schema, and in numpy.
TYPES = {
    "f32": ("float", "float32"),
    "f16": ("float16", "float16"),
    "i64": ("int64", "int64"),
    "i32": ("int32", "int32"),
    "i8": ("int8", "int8"),
    "u8": ("uint8", "uint8"),
    "bool": ("bool", "bool"),
}
SMALL_INTEGERS, SMALL_WEIGHTS = (-11, 11), (-0.1, 0.1)  # so that a product of two fits in 8 bits
NOT_ON_TENSORS = re.compile("Optional|Sequence(?!$)|ToSequence|FromSequence|ImageDecoder")


class Made(NamedTuple):
    operator: str
    name: str
    model: onnx.ModelProto
    ranges: dict[str, Range]  # of the inputs that are not standard normal


def write(path: str) -> None:
    """Write the index to `path`, and the models beside it."""
    index = {}
    for made in _cases():
        onnx.save(made.model, str(Path(path).with_name(f"{made.name.lower()}.onnx")))
        index[made.name] = {"operator": made.operator, "ranges": made.ranges}
    Path(path).write_text(json.dumps(dict(sorted(index.items()))))


def _cases() -> Iterator[Made]:
    by_pattern = {pattern.name for pattern in PATTERNS}
    for schema in (each for each in _schemas() if each.name not in by_pattern):
        for recipe in RECIPES.get(schema.name) or _plain_recipes(schema):
            allowed = _types_of(schema, recipe.varies)
            numbers = [each for each in allowed if each != "bool"] or allowed
            for own in (each for each in numbers if each in (recipe.types or numbers)):
                yield _one_node(schema, recipe, own)
    for pattern in PATTERNS:
        yield from (_several_nodes(pattern, own) for own in pattern.types.split())


def _schemas() -> list[OpSchema]:
    chosen: dict[str, OpSchema] = {}
    for schema in sorted(defs.get_all_schemas_with_history(), key=lambda s: s.since_version):
        is_wanted = not schema.domain and not NOT_ON_TENSORS.search(schema.name)
        before = chosen.get(schema.name)
        limit = OPSET if before and not before.deprecated else NEWEST
        if is_wanted and schema.since_version <= limit:
            chosen[schema.name] = schema
    return [schema for schema in chosen.values() if schema.inputs and not schema.deprecated]


def _plain_recipes(schema: OpSchema) -> list[Recipe]:
    optional = OpSchema.FormalParameterOption.Optional
    return [Recipe(*(Fed() for each in schema.inputs if each.option != optional))]


def _formal(schema: OpSchema, position: int) -> OpSchema.FormalParameter:
    return schema.inputs[min(position, len(schema.inputs) - 1)]  # the last input may be variadic


def _types_of(schema: OpSchema, position: int) -> list[str]:
    allowed = _formal(schema, position).types
    return [name for name, (in_schema, _) in TYPES.items() if f"tensor({in_schema})" in allowed]


def _one_node(schema: OpSchema, recipe: Recipe, own: str) -> Made:
    shape = next(each.shape for each in recipe.inputs if isinstance(each, Fed))
    name = f"{schema.name}_{own}_{recipe.label or 'x'.join(map(str, shape))}"
    names, inputs, constants, ranges = [], [], [], {}
    for position, given in enumerate(recipe.inputs):
        names.append("" if given is None else f"x{position}")
        allowed = _types_of(schema, position)
        kind = next(each for each in (own, "i64", "f32", *allowed) if each in allowed)
        dtype = np.dtype(TYPES[getattr(given, "type", None) or kind][1])
        if isinstance(given, Weights):
            values = _seeded(name + names[-1], given.shape, dtype, given.range)
            constants.append(numpy_helper.from_array(values, names[-1]))
        elif isinstance(given, Fed):
            element = helper.np_dtype_to_tensor_dtype(dtype)
            inputs.append(helper.make_tensor_value_info(names[-1], element, given.shape))
            ranges[names[-1]] = _range(dtype, given.range)
        elif given is not None:
            values = np.asarray(given, getattr(given, "dtype", dtype))
            constants.append(numpy_helper.from_array(values, names[-1]))
    results = [f"y{number}" for number in range(recipe.outputs)]
    node = helper.make_node(schema.name, names, results, schema.name, **recipe.attributes)
    outputs = map(helper.make_empty_tensor_value_info, results)
    graph = helper.make_graph([node], name, inputs, list(outputs), constants)
    model = _model(graph, max(OLDEST, schema.since_version))
    return Made(schema.name, name, model, {key: each for key, each in ranges.items() if each})


def _several_nodes(pattern: Pattern, own: str) -> Made:
    name, (in_schema, in_numpy) = f"{pattern.name}_{own}_{pattern.label}", TYPES[own]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(in_numpy))
    text = re.sub(r"\bT\b", in_schema, pattern.graph).replace("TYPE", str(element))
    graph = onnx.parser.parse_graph(f"{name} {text}")
    for value in [each for each in graph.input if each.name.startswith("w")]:
        shape = tuple(each.dim_value for each in value.type.tensor_type.shape.dim)
        dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        values = _seeded(name + value.name, shape, dtype, None)
        graph.initializer.append(numpy_helper.from_array(values, value.name))
        graph.input.remove(value)
    for node in graph.node:
        node.name = f"{node.op_type}_{node.output[0]}"
    return Made(pattern.name, name, _model(graph, PATTERNS_OPSET), {})


def _model(graph: onnx.GraphProto, opset: int) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", opset)]
    ir_version = helper.find_min_ir_version_for(opsets)
    opsets += [helper.make_opsetid(each, 1) for each in {n.domain for n in graph.node} if each]
    model = helper.make_model(graph, ir_version=ir_version, opset_imports=opsets)
    return onnx.shape_inference.infer_shapes(model, strict_mode=True)


def _range(dtype: np.dtype[Any], given: Range | None) -> Range | None:
    """Return the value range for an input of this type. None means standard normal."""
    if dtype.kind == "f":
        return given
    low, high = (0, 1) if dtype.kind == "b" else given or SMALL_INTEGERS
    return max(low, 0) if dtype.kind == "u" else low, high


def _seeded(
    seed: str, shape: tuple[int, ...], dtype: np.dtype[Any], given: Range | None
) -> NDArray[Any]:
    rng = np.random.default_rng(zlib.crc32(seed.encode()))
    low, high = _range(dtype, given) or SMALL_WEIGHTS
    if dtype.kind == "f":
        return rng.uniform(low, high, shape).astype(dtype)
    return rng.integers(int(low), int(high), shape, endpoint=True).astype(dtype)
