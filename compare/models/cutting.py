"""Cutting a piece out of a model, in either format that allows it."""

from pathlib import Path

from compare.errors import Error
from compare.models import child
from compare.records.graphs import Graph

CUTTERS = {".onnx": "onnx_cut", ".xml": "ir_cut"}


def probe(path: str, names: list[str], folder: Path) -> str:
    return _call("probe", path, names, str(folder))


def cut(path: str, names: list[str], tensors: list[str], folder: Path) -> str:
    return _call("cut", path, names, tensors, str(folder))


def with_neighbours(graph: Graph, names: list[str], steps: int) -> list[str]:
    """`names`, and the nodes within `steps` edges of them, in the graph's order."""
    chosen = set(names)
    for _ in range(steps):
        inside = [node for node in graph.nodes if node.name in chosen]
        read = {tensor for node in inside for tensor in node.inputs}
        written = {tensor for node in inside for tensor in node.outputs}
        chosen.update(
            node.name
            for node in graph.nodes
            if read.intersection(node.outputs) or written.intersection(node.inputs)
        )
    return [node.name for node in graph.nodes if node.name in chosen]


def _call(function: str, path: str, *arguments: object) -> str:
    try:
        return str(child.call(CUTTERS[Path(path).suffix.lower()], function, path, *arguments))
    except Error as error:
        raise Error(f"{path}: cannot be cut there ({error}); try another NODE") from None
