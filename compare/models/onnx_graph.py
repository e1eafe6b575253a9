"""Reads an ONNX graph."""

import math
from collections.abc import Iterator

import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto

from compare.errors import Error
from compare.records.graphs import Dim, Graph, GraphNode, InputSpec
from compare.records.outputs import Precision

HALF_TYPES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
FOUR_BIT_TYPES = (TensorProto.INT4, TensorProto.UINT4)
QUANTISED_WORDS = ("Quantize", "QLinear", "Integer", "NBits", "QGemm", "QAttention", "Bnb4")
# Prefixes of the attributes that list an encoder's categories.
CATEGORIES = ("cats_", "keys_", "classes_strings", "pool_", "string_vocabulary", "int64_vocabulary")
MAX_INDICES = 1024


def read(path: str, keep_constant: bool = False) -> Graph:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise Error(f"{path}: is not an ONNX model: {error}") from None
    root = model.graph
    opset = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)
    graph = Graph(precision=_precision(root), opset=opset)
    weights = [tensor for each in all_graphs(root) for tensor in each.initializer]
    graph.has_4_bit_weights = any(t.data_type in FOUR_BIT_TYPES for t in weights) or any(
        each.name == "bits" and each.i <= 4 for node in root.node for each in node.attribute
    )
    graph.constant_shapes = {tensor.name: list(tensor.dims) for tensor in weights}
    # IR version 3 lists the weights as inputs too.
    fed = (value for value in root.input if value.name not in graph.constant_shapes)
    graph.inputs = [spec for value in fed for spec in _specs(value.name, value.type)]
    graph.outputs = [spec for value in root.output for spec in _specs(value.name, value.type)]
    graph.indices = {t.name: _integers(t) for t in weights if _is_short_index(t)}
    constants = set(graph.constant_shapes)
    for node in _all_nodes(root):
        inputs = [name for name in node.input if name]
        weights += [attribute.t for attribute in node.attribute if attribute.HasField("t")]
        if node.op_type == "Constant":
            graph.constant_shapes[node.output[0]] = list(node.attribute[0].t.dims)
            if _is_short_index(node.attribute[0].t):
                graph.indices[node.output[0]] = _integers(node.attribute[0].t)
        elif node.op_type in ("DequantizeLinear", "Cast", "Identity") and inputs[0] in constants:
            graph.constant_shapes[node.output[0]] = graph.constant_shapes.get(inputs[0], [])
        varies = node.op_type.startswith("Random") or any(True for _ in subgraphs(node))
        if constants.issuperset(inputs) and not varies and not keep_constant:
            constants.update(node.output)
            continue
        axis = next((attribute.i for attribute in node.attribute if attribute.name == "axis"), 0)
        outputs = [name for name in node.output if name]
        graph.nodes.append(
            GraphNode(
                node_name(node),
                node.op_type,
                inputs,
                outputs,
                node.domain,
                named=bool(node.name),
                axis=axis,
                categories=_categories(node),
            )
        )
    locations = {e.value for t in weights for e in t.external_data if e.key == "location"}
    graph.weight_files = sorted(locations)
    return graph


def node_name(node: onnx.NodeProto) -> str:
    return node.name or next(filter(None, node.output), node.op_type)


def _all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Yield every node. The body of an If or Loop comes just before that node."""
    for node in graph.node:
        for subgraph in subgraphs(node):
            yield from _all_nodes(subgraph)
        yield node


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def all_graphs(root: onnx.GraphProto) -> list[onnx.GraphProto]:
    return [root, *(subgraph for node in _all_nodes(root) for subgraph in subgraphs(node))]


def _is_short_index(tensor: TensorProto) -> bool:
    is_integer = tensor.data_type in (TensorProto.INT32, TensorProto.INT64)
    return is_integer and math.prod(tensor.dims) <= MAX_INDICES and not tensor.external_data


def _integers(tensor: TensorProto) -> list[int]:
    return onnx.numpy_helper.to_array(tensor).reshape(-1).tolist()


def _categories(node: onnx.NodeProto) -> list[str]:
    for attribute in node.attribute:
        if attribute.name.startswith(CATEGORIES):
            words = [each.decode(errors="replace") for each in attribute.strings]
            return words or [str(each) for each in (*attribute.ints, *attribute.floats)]
    return []


def _specs(name: str, kind: onnx.TypeProto) -> list[InputSpec]:
    """Describe an input as tensors. A sequence becomes one stacked tensor, and a map two."""
    items: list[Dim] = [f"{name}.items"]
    if kind.HasField("optional_type"):
        return _specs(name, kind.optional_type.elem_type)
    if kind.HasField("map_type"):
        keys, values = kind.map_type.key_type, kind.map_type.value_type.tensor_type.elem_type
        return [
            InputSpec(f"{name}.keys", _dtype(keys), items),
            InputSpec(f"{name}.values", _dtype(values), items),
        ]
    if kind.HasField("sequence_type"):
        item = _specs(name, kind.sequence_type.elem_type)[0]
        return [InputSpec(name, item.dtype, items + ([None] if item.shape is None else item.shape))]
    tensor = kind.tensor_type
    shape: list[Dim] = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in tensor.shape.dim
    ]
    return [InputSpec(name, _dtype(tensor.elem_type), shape if tensor.HasField("shape") else None)]


def _dtype(element: int) -> str:
    if element == TensorProto.STRING:
        return "str"
    return onnx.helper.tensor_dtype_to_np_dtype(element).name if element else ""


def _precision(root: onnx.GraphProto) -> Precision:
    nodes = list(_all_nodes(root))
    stored = {tensor.name for each in all_graphs(root) for tensor in each.initializer}
    stored.update(node.output[0] for node in nodes if node.op_type == "Constant")
    # Only the weights may be quantised. A runtime can then fuse them into integer kernels.
    restored = {name for n in nodes if n.op_type == "DequantizeLinear" for name in n.input[:1]}
    if restored & stored or any(word in n.op_type for n in nodes for word in QUANTISED_WORDS):
        return "quantised"
    types = {
        t.data_type for each in all_graphs(root) for t in each.initializer if math.prod(t.dims)
    }
    types.update(value.type.tensor_type.elem_type for value in [*root.input, *root.output])
    types.update(a.i for node in nodes if node.op_type == "Cast" for a in node.attribute)
    return "f16" if types.intersection(HALF_TYPES) else "f32"
