"""Writes the built-in models. Runs in a child process."""

import math
import zlib
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

# The onnx package stamps its newest version, which older runtimes refuse.
IR_VERSION = 7
# With fewer rows, two threads mostly wait for each other, and the cost per MatMul varies.
CHAIN_ROWS, CHAIN_WIDTH, DENSE_WIDTH = 128, 128, 512
LOGIT_SPREAD = 2.0


def network(path: str, name: str) -> None:
    """Write a classic network from the onnx wheel, with seeded weights in place of its own."""
    folder = Path(onnx.__file__).parent / "backend/test/data/light"
    model = onnx.load(next(folder.glob(f"light_*{name}.onnx")))
    graph = model.graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    shapes = {key: value.shape for key, value in stored.items() if value.dtype == np.float32}
    for node in graph.node:
        if node.op_type == "ConstantOfShape":
            shapes[node.output[0]] = tuple(stored[node.input[0]])
    nodes = [node for node in graph.node if node.op_type != "ConstantOfShape"]
    used = {tensor for node in nodes for tensor in node.input}
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    weights = {key: value for key, value in stored.items() if key in used}
    weights |= {k: _seeded(k, shape, nodes, rng) for k, shape in shapes.items() if k in used}
    inputs = [value for value in graph.input if value.name not in stored]

    def assemble(outputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
        tensors = [numpy_helper.from_array(value, key) for key, value in weights.items()]
        whole = helper.make_graph(nodes, name, inputs, outputs, tensors)
        return helper.make_model(whole, ir_version=IR_VERSION, opset_imports=model.opset_import)

    if nodes[-1].op_type == "Softmax":
        # A saturated or flat softmax would hide a wrong output, so rescale the last layer.
        logits = helper.make_tensor_value_info(nodes[-1].input[0], TensorProto.FLOAT, None)
        spread = _spread(assemble([logits]), rng)
        last = next(node for node in reversed(nodes) if node.op_type in ("Conv", "Gemm"))
        key = next((n.input[0] for n in nodes if n.output[0] == last.input[1]), last.input[1])
        # A power of two, so that every machine makes the same file.
        weights[key] = weights[key] * np.float32(2.0 ** round(math.log2(LOGIT_SPREAD / spread)))
    Path(path).write_bytes(assemble(list(graph.output)).SerializeToString())


def _seeded(
    name: str, shape: tuple[int, ...], nodes: list[onnx.NodeProto], rng: np.random.Generator
) -> NDArray[np.float32]:
    """Generate weights that keep the activations' scale, based on the node that uses them."""
    node = next(node for node in nodes if name in node.input)
    while node.op_type in ("Unsqueeze", "Reshape"):
        name = node.output[0]
        node = next(node for node in nodes if name in node.input)
    op, position = node.op_type, list(node.input).index(name)
    if op == "Mul" or (op == "BatchNormalization" and position in (1, 4)):
        return rng.uniform(0.8, 1.2, shape).astype(np.float32)
    scale = 0.05
    if op in ("Conv", "Gemm") and position == 1:
        scale = math.sqrt(2 / (math.prod(shape[1:]) if op == "Conv" else shape[-1]))
    return rng.standard_normal(shape, dtype=np.float32) * np.float32(scale)


def _spread(model: onnx.ModelProto, rng: np.random.Generator) -> float:
    import onnxruntime

    session = onnxruntime.InferenceSession(model.SerializeToString())
    feed = {x.name: rng.standard_normal(x.shape, dtype=np.float32) for x in session.get_inputs()}
    return float(np.std(session.run(None, feed)[0]))


def chain(path: str, length: int) -> None:
    # Write a chain of MatMuls with an identity matrix, so that length changes only the time.
    names = ["x", *(f"t{index}" for index in range(1, length)), "y"]
    nodes = [
        helper.make_node("MatMul", [names[index], "w"], [names[index + 1]], f"link{index}")
        for index in range(length)
    ]
    weights = numpy_helper.from_array(np.eye(CHAIN_WIDTH, dtype=np.float32), "w")
    _save(path, nodes, [CHAIN_ROWS, CHAIN_WIDTH], [weights])


def dense(path: str, rows: int) -> None:
    weights = np.random.default_rng(0).standard_normal((DENSE_WIDTH,) * 2, np.float32) / 20
    nodes = [
        helper.make_node("Tile", ["x", "repeats"], ["rows"], "tile"),
        helper.make_node("MatMul", ["rows", "w"], ["hidden"], "first"),
        helper.make_node("Tanh", ["hidden"], ["bent"], "tanh"),
        helper.make_node("MatMul", ["bent", "w"], ["scores"], "second"),
        helper.make_node("ReduceMean", ["scores"], ["y"], "mean", axes=[0]),
    ]
    constants = {"w": weights, "repeats": np.array([rows, 1], np.int64)}
    _save(
        path, nodes, [1, DENSE_WIDTH], [numpy_helper.from_array(v, k) for k, v in constants.items()]
    )


def empty(path: str) -> None:
    _save(path, [helper.make_node("Relu", ["x"], ["y"], "relu")], [1, 1], [])


def _save(
    path: str, nodes: list[onnx.NodeProto], shape: list[int], weights: list[TensorProto]
) -> None:
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy")
    graph = helper.make_graph(nodes, "made", [x], [y], weights)
    opsets = [helper.make_opsetid("", 13)]
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets)
    Path(path).write_bytes(model.SerializeToString())
