"""Reads the graph in an OpenVINO IR's .xml file."""

import graphlib
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from compare.records.graphs import Dim, Graph, GraphNode, InputSpec

FOUR_BIT_TYPES = ("i4", "u4", "nf4", "u2", "f4e2m1")
LOW_BIT_TYPES = ("i8", "u8", "f8e4m3", "f8e5m2", *FOUR_BIT_TYPES)
DTYPES = {"f": "float", "i": "int", "u": "uint", "boolean": "bool", "string": "str"}
SMALL_CONSTANT = 16  # a low-bit constant with more elements than this counts as weights
RESCALING = ("Convert", "Multiply", "Subtract", "FakeQuantize")


def read(path: str) -> Graph:
    graph = Graph(weight_files=[Path(path).with_suffix(".bin").name])
    constants: set[str] = set()
    for layer, inputs, outputs in layers_in_order(ElementTree.parse(path).getroot()):
        op, ports = layer.attrib["type"], layer.findall("output/port")
        if op == "Parameter":
            graph.inputs.append(InputSpec(outputs[0], _dtype(layer), _dims(ports[0])))
        elif op != "ReadValue" and outputs and constants.issuperset(inputs):
            constants.update(outputs)
            if op == "Const" or op in RESCALING:
                graph.constant_shapes[outputs[0]] = [_int(dim) for dim in _dims(ports[0])]
        elif op == "Result":
            graph.outputs.append(InputSpec(inputs[0], "", _dims(layer.findall("input/port")[0])))
        else:
            graph.nodes.append(GraphNode(layer.attrib["name"], op, inputs, outputs))
        _note_precision(graph, layer)
    return graph


def layers_in_order(net: Element) -> Iterator[tuple[Element, list[str], list[str]]]:
    """Yield each layer with its input and output tensors, in topological order."""
    layers = {layer.attrib["id"]: layer for layer in net.iterfind("layers/layer")}
    feeds: dict[str, list[tuple[int, str, str]]] = defaultdict(list)
    for edge in net.iterfind("edges/edge"):
        ends = edge.attrib
        feeds[ends["to-layer"]].append(
            (int(ends["to-port"]), ends["from-layer"], ends["from-port"])
        )
    order = graphlib.TopologicalSorter({key: [f[1] for f in feeds[key]] for key in layers})
    for key in order.static_order():
        layer = layers[key]
        inputs = [_tensor(layers[source], port) for _, source, port in sorted(feeds[key])]
        yield layer, inputs, [_tensor(layer, p.attrib["id"]) for p in layer.iterfind("output/port")]


def _tensor(layer: Element, port_id: str) -> str:
    port = next(port for port in layer.iterfind("output/port") if port.attrib["id"] == port_id)
    names = [name.replace("\\,", ",") for name in re.split(r"(?<!\\),", port.get("names", ""))]
    own = layer.attrib["name"]
    return own if own in names else min(names) or f"{own}:{port_id}"


def _dtype(layer: Element) -> str:
    data = layer.find("data")
    name = "" if data is None else data.get("element_type", "")
    kind = name.rstrip("0123456789")
    return DTYPES.get(kind, kind) + name.removeprefix(kind)


def _dims(port: Element) -> list[Dim]:
    sizes = [int(dim.text or -1) for dim in port.iterfind("dim")]
    return [size if size >= 0 else None for size in sizes]


def _int(dim: Dim) -> int:
    return dim if isinstance(dim, int) else 1


def _note_precision(graph: Graph, layer: Element) -> None:
    data = layer.find("data")
    kind = "" if data is None else data.get("element_type", "")
    is_weights = (
        layer.attrib["type"] == "Const"
        and math.prod(_int(dim) for port in layer.iterfind("output/port") for dim in _dims(port))
        > SMALL_CONSTANT
    )
    if layer.attrib["type"].startswith("Fake") or (is_weights and kind in LOW_BIT_TYPES):
        graph.precision = "quantised"
        graph.has_4_bit_weights |= kind in FOUR_BIT_TYPES
    elif kind in ("f16", "bf16") and graph.precision == "f32":
        graph.precision = "f16"
