"""Reads an ONNX model as an outline, and writes parts of it."""

import contextlib
import zlib
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

import onnx
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from compare.diagnose.cuts.outline import Binding, Op, Outline
from compare.diagnose.cuts.source import ALIGNMENT, InputType, Source, Span, WeightsFile
from compare.errors import Error
from compare.models.onnx_graph import all_graphs, node_name, subgraphs

WEIGHTS = "model.onnx.data"
RANDOM = ("Random", "Multinomial", "Bernoulli")


class OnnxSource(Source):
    """An ONNX model. External weights stay external, since runtimes load them differently."""

    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        self._model = onnx.load(path, format="protobuf", load_external_data=False)
        self._inputs = {value.name: value for value in self._model.graph.input}
        self._declared = _values(self._model.graph)
        self.outline = _outline(self._model.graph)

    def write(self, outline: Outline, fed: Mapping[str, InputType], folder: Path) -> Path:
        whole = self._model
        model = onnx.ModelProto(
            ir_version=max(whole.ir_version, 4),  # from 4 on, weights need not be inputs
            opset_import=whole.opset_import,
            functions=whole.functions,
        )
        graph = model.graph
        graph.name = "repro"
        self._fill(graph, outline)
        graph.input.extend(self._input(name, fed.get(name)) for name in outline.inputs)
        if whole.ir_version >= 4:  # a weight that is also an input is not constant to a runtime
            listed = (self._inputs.get(weight.name) for weight in graph.initializer)
            graph.input.extend(filter(None, listed))
        graph.output.extend(self._types.get(n, ValueInfoProto(name=n)) for n in outline.outputs)
        self._move_weights(graph, folder)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        return folder / "model.onnx"

    def attributes(self, op: Op) -> dict[str, str]:
        settings = {}
        for each in getattr(op.source, "attribute", ()):
            value = helper.get_attribute_value(each)
            if isinstance(value, float):
                settings[each.name] = f"{value:g}"
            elif not isinstance(value, GraphProto):
                settings[each.name] = repr(value).removeprefix("b")
        return settings

    def weight(self, op: Op) -> tuple[str, int] | None:
        tensor = op.source.attribute[0].t if op.type == "Constant" else op.source
        if not isinstance(tensor, TensorProto):
            return None
        if uses_external_data(tensor):
            checksum = self._span(tensor).checksum()
        elif tensor.data_type in (TensorProto.UNDEFINED, TensorProto.STRING):
            checksum = zlib.crc32(repr([self.attributes(op), *tensor.string_data]).encode())
        else:
            checksum = zlib.crc32(onnx.numpy_helper.to_array(tensor).tobytes())
        return f"{TensorProto.DataType.Name(tensor.data_type).lower()} {tensor.dims}", checksum

    @cached_property
    def _types(self) -> dict[str, ValueInfoProto]:
        inferred = {}
        with contextlib.suppress(Exception):  # runtimes do not need the types
            inferred = _values(onnx.shape_inference.infer_shapes(self._model).graph)
        return inferred | self._declared

    @cached_property
    def _is_static(self) -> bool:
        shapes = (self._inputs[name].type.tensor_type.shape for name in self.outline.inputs)
        return all(dim.dim_value > 0 for shape in shapes for dim in shape.dim)

    def _input(self, name: str, fed: InputType | None) -> ValueInfoProto:
        """Declare an input, dynamic where the whole model was, since runtimes optimise for that."""
        if name in self._inputs or fed is None:
            return self._types[name]
        known = self._types.get(name, ValueInfoProto()).type.tensor_type
        is_ranked = known.HasField("shape") and len(known.shape.dim) == len(fed.shape)
        if is_ranked and not self._is_static:
            return self._types[name]
        element = known.elem_type or helper.np_dtype_to_tensor_dtype(fed.dtype)
        return helper.make_tensor_value_info(name, element, fed.shape)

    def _fill(self, graph: GraphProto, outline: Outline) -> None:
        for op in outline.ops:
            if isinstance(op.source, TensorProto):
                graph.initializer.append(op.source)
            elif isinstance(op.source, onnx.SparseTensorProto):
                graph.sparse_initializer.append(op.source)
            else:
                graph.node.append(op.source)
                graph.node[-1].input[:] = op.inputs
                for inner, body in zip(_bodies(graph.node[-1]), op.bodies, strict=True):
                    self._refill(inner, body)
        made = (n for node in graph.node for n in node.output if n not in outline.outputs)
        graph.value_info.extend(self._declared[name] for name in made if name in self._declared)

    def _refill(self, graph: GraphProto, body: Outline) -> None:
        for part in ("node", "initializer", "sparse_initializer", "value_info"):
            graph.ClearField(part)
        self._fill(graph, body)
        for value, name in zip(graph.output, body.outputs, strict=True):
            if name != value.name:  # a body's output must come from one of its own nodes
                graph.node.append(helper.make_node("Identity", [name], [value.name]))

    def _move_weights(self, graph: GraphProto, folder: Path) -> None:
        apart = list(filter(uses_external_data, _tensors(graph)))
        if not apart:
            return
        with (folder / WEIGHTS).open("wb") as file:
            weights = WeightsFile(file, ALIGNMENT)
            for tensor in apart:
                span = self._span(tensor)
                place = {"location": WEIGHTS, "offset": weights.add(span), "length": span.size}
                tensor.ClearField("external_data")
                for key, value in place.items():
                    tensor.external_data.add(key=key, value=str(value))

    def _span(self, tensor: TensorProto) -> Span:
        place = ExternalDataInfo(tensor)
        location, offset = Path(place.location), place.offset or 0
        if location.is_absolute() or ".." in location.parts:  # a repro is made to be published
            raise Error(f"the weights' file {location} is outside the model's folder; move it in")
        file = self._folder / location
        return Span(file, offset, place.length or file.stat().st_size - offset)


def with_weights_apart(path: str, folder: str) -> str:
    """Copy a model, with its weights in a file of their own. Runs in a child process."""
    copy = str(Path(folder, "whole.onnx"))
    onnx.save(onnx.load(path, format="protobuf"), copy, save_as_external_data=True, location="data")
    return copy


def _outline(graph: GraphProto, binding: Binding | None = None) -> Outline:
    weights = {each.name: each for each in graph.initializer}
    weights |= {each.values.name: each for each in graph.sparse_initializer}
    ops = [Op(name, "weight", (), (name,), weight) for name, weight in weights.items()]
    ops += [
        Op(
            node_name(node),
            node.op_type,
            tuple(node.input),
            tuple(node.output),
            node,
            tuple(_outline(body, _binding(node, body)) for body in _bodies(node)),
            is_random=node.op_type.startswith(RANDOM),
        )
        for node in graph.node
    ]
    inputs = tuple(value.name for value in graph.input if value.name not in weights)
    return Outline(inputs, _in_order(ops), tuple(value.name for value in graph.output), binding)


def _in_order(ops: list[Op]) -> tuple[Op, ...]:
    """Sort the ops topologically, keeping the file's order where possible."""
    unmade = {name for op in ops for name in op.outputs}
    ordered: list[Op] = []
    while ops:
        waiting = []
        for op in ops:
            if unmade.isdisjoint(op.reads):
                ordered.append(op)
                unmade.difference_update(op.outputs)
            else:
                waiting.append(op)
        if len(waiting) == len(ops):
            raise Error("its graph has a cycle")
        ops = waiting
    return tuple(ordered)


def _bodies(node: NodeProto) -> list[GraphProto]:
    bodies = list(subgraphs(node))
    is_else_first = node.op_type == "If" and node.attribute[0].name == "else_branch"
    return bodies[::-1] if is_else_first else bodies


def _binding(node: NodeProto, body: GraphProto) -> Binding | None:
    outputs = range(len(node.output))
    if node.op_type == "If":
        return Binding(outputs={index: index for index in outputs})
    if node.op_type != "Loop":
        return None
    trip, goes_on, *carried = (value.name for value in body.input)
    return Binding(
        inputs={name: 2 + index for index, name in enumerate(carried)},
        outputs={index: 1 + index for index in outputs},  # the body's first output is its condition
        counters={trip: 0, goes_on: True},
    )


def _values(root: GraphProto) -> dict[str, ValueInfoProto]:
    listed = ([*g.value_info, *g.output, *g.input] for g in reversed(all_graphs(root)))
    # Copy the values, so that they do not keep the model's weights in memory.
    return {
        value.name: ValueInfoProto(name=value.name, type=value.type)
        for values in listed
        for value in values
        if value.type.WhichOneof("value")
    }


def _tensors(root: GraphProto) -> Iterator[TensorProto]:
    for graph in all_graphs(root):
        yield from graph.initializer
        yield from (a.t for node in graph.node for a in node.attribute if a.HasField("t"))
