"""Reads an OpenVINO IR as an outline, and writes parts of it.

It edits the XML directly, because OpenVINO would save the cut in its own release's format.
"""

import copy
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from compare.diagnose.cuts.outline import Binding, Op, Outline
from compare.diagnose.cuts.source import InputType, Source, Span, WeightsFile
from compare.models.ir_graph import layers_in_order

BODIES = {"then_body": "then_port_map", "else_body": "else_port_map", "body": "port_map"}
ENDS = ("Parameter", "Result")
ALIGNMENT = 64


class IrSource(Source):
    def __init__(self, path: Path) -> None:
        self._net, self._weights = ElementTree.parse(path).getroot(), path.with_suffix(".bin")
        self._ports: dict[str, Element] = {}  # the port that makes each tensor
        self._parameters: dict[str, Element] = {}
        self._free_id = 1 + max(int(layer.attrib["id"]) for layer in self._net.iter("layer"))
        self.outline = self._outline(self._net, "")

    def write(self, outline: Outline, fed: Mapping[str, InputType], folder: Path) -> Path:
        net, ids = Element("net", self._net.attrib), map(str, itertools.count(self._free_id))
        parameters = [self._parameter(name, fed[name], next(ids)) for name in outline.inputs]
        results = [self._result(name, next(ids)) for name in outline.outputs]
        ports = _fill(net, outline, parameters, results, ids)
        for name in (*outline.inputs, *outline.outputs):
            ports[name].set("names", name.replace(",", "\\,"))
        net.extend(self._net.iterfind("rt_info"))
        with (folder / "model.bin").open("wb") as file:
            weights = WeightsFile(file, ALIGNMENT)
            for data in net.iterfind(".//layer[@type='Const']/data"):
                data.set("offset", str(weights.add(self._span(data))))
        ElementTree.indent(net)
        ElementTree.ElementTree(net).write(folder / "model.xml", "utf-8", xml_declaration=True)
        return folder / "model.xml"

    def attributes(self, op: Op) -> dict[str, str]:
        return {k: v for data in op.source.iterfind("data") for k, v in data.attrib.items()}

    def weight(self, op: Op) -> tuple[str, int] | None:
        if op.type != "Const":
            return None
        data = op.source.find("data")
        return f"{data.get('element_type')} [{data.get('shape')}]", self._span(data).checksum()

    def _span(self, data: Element) -> Span:
        return Span(self._weights, int(data.attrib["offset"]), int(data.attrib["size"]))

    def _outline(self, net: Element, scope: str, node: Element | None = None) -> Outline:
        """Read a net or a body. `scope` prefixes a body's tensors, to keep their names unique."""
        ops, ends = [], {}
        for layer, *tensors in layers_in_order(net):
            inputs, outputs = (tuple(scope + name for name in names) for names in tensors)
            self._ports |= dict(zip(outputs, layer.iterfind("output/port"), strict=True))
            name, kind = layer.attrib["name"], layer.attrib["type"]
            if kind in ENDS:
                ends[layer] = (*inputs, *outputs)[0]
                continue
            bodies = (self._outline(b, f"{scope}{name}/{b.tag}/", layer) for b in _bodies(layer))
            state = layer.find("data[@variable_id]")
            ops.append(
                Op(
                    name,
                    kind,
                    inputs,
                    () if kind == "Assign" else outputs,
                    layer,
                    tuple(bodies),
                    is_random=kind in ("RandomUniform", "Multinomial"),
                    variable=None if state is None else state.get("variable_id"),
                )
            )
        parameters, results = (_layers(net, kind) for kind in ENDS)
        self._parameters |= {ends[layer]: layer for layer in parameters}
        return Outline(
            tuple(ends[layer] for layer in parameters),
            tuple(ops),
            tuple(ends[layer] for layer in results),
            None if node is None else _binding(node, net, ends),
        )

    def _parameter(self, name: str, fed: InputType, layer_id: str) -> Element:
        if name in self.outline.inputs:
            layer = copy.deepcopy(self._parameters[name])
            layer.set("id", layer_id)
            return layer
        port = self._ports[name]
        sizes = [dim.text for dim in port.iterfind("dim")]
        if len(sizes) != len(fed.shape):  # its rank is open
            sizes = [str(-1 if size is None else size) for size in fed.shape]
        precision = port.attrib["precision"]
        element = precision.lower().replace("fp", "f").replace("bool", "boolean")
        layer = Element("layer", id=layer_id, name=name, type="Parameter", version="opset1")
        SubElement(layer, "data", shape=",".join(map(str, sizes)), element_type=element)
        made = SubElement(SubElement(layer, "output"), "port", id="0", precision=precision)
        for size in sizes:
            SubElement(made, "dim").text = size
        return layer

    def _result(self, name: str, layer_id: str) -> Element:
        layer = Element("layer", id=layer_id, name=f"{name}/sink", type="Result", version="opset1")
        port = SubElement(SubElement(layer, "input"), "port", id="0")
        port.extend(self._ports[name].iterfind("dim"))
        return layer


def _fill(
    net: Element,
    outline: Outline,
    parameters: list[Element],
    results: list[Element],
    ids: Iterator[str],
) -> dict[str, Element]:
    """Give a net or a body its layers and edges. Returns the port that makes each tensor."""
    for part in [*net.iterfind("layers"), *net.iterfind("edges")]:
        net.remove(part)
    layers, edges = SubElement(net, "layers"), SubElement(net, "edges")
    makers: dict[str, tuple[Element, Element]] = {}

    def add(layer: Element, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> None:
        layers.append(layer)
        for name, port in zip(inputs, layer.iterfind("input/port"), strict=True):
            ends = (each.attrib["id"] for each in (*makers[name], layer, port))
            keys = ("from-layer", "from-port", "to-layer", "to-port")
            SubElement(edges, "edge", dict(zip(keys, ends, strict=True)))
        for name, port in zip(outputs, layer.iterfind("output/port"), strict=False):
            makers[name] = layer, port

    for name, layer in zip(outline.inputs, parameters, strict=True):
        add(layer, (), (name,))
    for op in outline.ops:
        layer = copy.deepcopy(op.source)
        layer.set("id", next(ids))
        for inner, body in zip(_bodies(layer), op.bodies, strict=True):
            _fill(inner, body, _layers(inner, "Parameter"), _layers(inner, "Result"), ids)
        add(layer, op.inputs, op.outputs)
    for name, layer in zip(outline.outputs, results, strict=True):
        add(layer, (name,), ())
    return {name: port for name, (_, port) in makers.items()}


def _layers(net: Element, kind: str) -> list[Element]:
    return net.findall(f"layers/layer[@type='{kind}']")


def _bodies(layer: Element) -> list[Element]:
    return [body for tag in BODIES for body in layer.iterfind(tag)]


def _binding(node: Element, body: Element, tensors: dict[Element, str]) -> Binding | None:
    """Map a body's inputs and outputs to its node's. None if the body takes sliced inputs."""
    inputs, outputs = (node.findall(f"{BODIES[body.tag]}/{end}") for end in ("input", "output"))
    if any("axis" in entry.attrib for entry in inputs):
        return None
    names = {layer.attrib["id"]: name for layer, name in tensors.items()}
    results = [layer.attrib["id"] for layer in _layers(body, "Result")]

    def by_port(entries: list[Element]) -> list[tuple[int, str]]:
        return sorted(
            (int(each.attrib["external_port_id"]), each.attrib["internal_layer_id"])
            for each in entries
        )

    given = [layer for port, layer in by_port(outputs) if port >= 0]
    return Binding(
        inputs={names[layer]: port for port, layer in by_port(inputs) if port >= 0},
        outputs={index: results.index(layer) for index, layer in enumerate(given)},
        counters={names[layer]: 0 for port, layer in by_port(inputs) if port < 0},
    )
