"""Cuts nodes out of an ONNX model. Runs in a child process."""

import contextlib
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from compare.models.arrays import write_arrays
from compare.models.onnx_graph import all_nodes, node_name

INLINE_BYTES = 2**30  # a protobuf ends at 2 GB


def probe(path: str, names: list[str], folder: str) -> str:
    """A model whose outputs are what the cut's inputs will be."""
    model = onnx.load(path, format="protobuf")
    _, boundary = _split(model.graph, names)
    taps = [helper.make_node("Identity", [t], [f"probe_{i}"]) for i, t in enumerate(boundary)]
    model.graph.node.extend(taps)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=tap.output[0]) for tap in taps)
    return _save(model, Path(folder, "probe.onnx"))


def cut(path: str, names: list[str], tensors: list[str], folder: str) -> str:
    """Write model.onnx and inputs.npz, from the files that the probe's outputs were saved to."""
    model = onnx.load(path, format="protobuf")
    nodes, boundary = _split(model.graph, names)
    arrays = {f"input_{index}": np.load(file) for index, file in enumerate(tensors)}
    renamed = dict(zip(boundary, arrays, strict=True))
    kept = {id(node) for node in nodes}
    read_inside = {tensor for node in nodes for tensor in _reads(node)}
    outputs = [t for node in nodes for t in node.output[:1] if t not in read_inside]
    read_outside = {t for node in model.graph.node if id(node) not in kept for t in _reads(node)}
    named = [node for node in nodes if _is_named(node, names)]
    outputs += [t for node in named for t in node.output if t in read_outside and t not in outputs]
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in arrays.items()
    ]
    weights = [tensor for tensor in model.graph.initializer if tensor.name in read_inside]
    results = [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph(nodes, "repro", inputs, results, weights)
    for node in all_nodes(graph):
        node.input[:] = [renamed.get(name, name) for name in node.input]
    small = helper.make_model(
        graph,
        ir_version=max(model.ir_version, 4),  # from 4 on, weights need not be inputs
        opset_imports=model.opset_import,
        functions=model.functions,
    )
    with contextlib.suppress(onnx.shape_inference.InferenceError, ValueError):
        small = onnx.shape_inference.infer_shapes(small)  # runtimes manage without
    write_arrays(Path(folder, "inputs.npz"), arrays)
    return _save(small, Path(folder, "model.onnx"))


def _split(graph: onnx.GraphProto, names: list[str]) -> tuple[list[onnx.NodeProto], list[str]]:
    """The named nodes with those that compute their constants, and the tensors that they need."""
    nodes = list(graph.node)
    constants = {tensor.name for tensor in graph.initializer}
    for node in nodes:
        if constants.issuperset(_reads(node)) and not node.op_type.startswith("Random"):
            constants.update(node.output)
    kept: list[onnx.NodeProto] = []
    needed: set[str] = set()
    for node in reversed(nodes):
        if _is_named(node, names) or (needed & constants).intersection(node.output):
            kept.insert(0, node)
            needed.update(_reads(node))
    made = constants.union(*(node.output for node in kept))
    return kept, list(dict.fromkeys(t for node in kept for t in _reads(node) if t not in made))


def _is_named(node: onnx.NodeProto, names: list[str]) -> bool:
    """A node in the body of an If or Loop brings the whole of it."""
    inner = (each for a in node.attribute if a.HasField("g") for each in all_nodes(a.g))
    return any(node_name(each) in names for each in (node, *inner))


def _reads(node: onnx.NodeProto) -> list[str]:
    """Its inputs, and what its bodies take from around them."""
    tensors = [name for name in node.input if name]
    for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        own = {value.name for value in [*body.input, *body.initializer]}
        own.update(name for inner in body.node for name in inner.output)
        tensors += [name for inner in body.node for name in _reads(inner) if name not in own]
    return tensors


def _save(model: onnx.ModelProto, path: Path) -> str:
    is_huge = sum(len(tensor.raw_data) for tensor in model.graph.initializer) > INLINE_BYTES
    onnx.save(model, path, save_as_external_data=is_huge, location=f"{path.name}.data")
    return str(path)
