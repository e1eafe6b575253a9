"""Works out which nodes of the user's model each node of a runtime stands for.

Runtimes rename what they fuse, but leave clues: a list of original names, an output tensor, a
name with a suffix. Those anchor a runtime node in the source graph. Source nodes that nothing
names were absorbed, and go to the neighbour that most likely absorbed them.
"""

import re
from collections import defaultdict, deque

from compare.records.graphs import Graph
from compare.records.profiles import Profile
from compare.records.samples import Node

CONVERSION = re.compile(r"Reorder|Memcpy|reorder")
SUBGRAPH = re.compile(r"ExecutionProvider_|^TRTKernel_|^vitis_ai_ep_")
GENERATED_NAME = re.compile(r"[A-Za-z]+(_token)?_\d+")
# These operators are usually optimised away, so no runtime node is credited with them.
FREE = {"Dropout", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Shape", "ShapeOf"}
# These are usually folded into the node before them; anything else, into the node after.
EPILOGUES = {
    *("Relu", "ReLU", "LeakyRelu", "PRelu", "PReLU", "Clip", "Clamp", "Sigmoid", "HardSigmoid"),
    *("Tanh", "Add", "Sum", "Mul", "Multiply", "BatchNormalization", "QuantizeLinear"),
}
FAMILIES = {"Conv": "Conv", "MatMul": "MatMul", "Gemm": "MatMul", "FullyConnected": "MatMul"}
FAMILIES |= {"Pool": "Pool", "conv": "Conv", "matmul": "MatMul", "pool": "Pool"}
TORCH_MATMULS = ("linear", "mm", "addmm", "bmm", "_mkl_linear", "_linear_pointwise")


def is_conversion(op: str) -> bool:
    return bool(CONVERSION.match(op))


def converts(node: Node) -> bool:
    """Whether the runtime inserted a node only to change a tensor's layout, place or type."""
    return is_conversion(node.op) or (node.op in ("Convert", "Cast") and not node.sources)


def is_subgraph(node: Node) -> bool:
    """Whether a node is a part of the model that a provider compiled into one opaque node."""
    return node.provider not in ("", "CPU") and bool(SUBGRAPH.search(node.name))


def family(op: str) -> str | None:
    """Return an operator's family (Conv, MatMul or Pool), across the runtimes' spellings."""
    if "convert" in op.lower():
        return None
    if op in TORCH_MATMULS:
        return "MatMul"
    return next((kind for word, kind in FAMILIES.items() if word in op), None)


def attribute(profile: Profile, graph: Graph | None) -> None:
    """Fill in each node's `sources` and `tensors`."""
    if graph is None:  # without a graph, use the runtime's labels as source names
        for node, labels in zip(profile.nodes, profile.labels, strict=True):
            real = [label for label in labels if not GENERATED_NAME.fullmatch(label)]
            node.sources = (
                {}
                if is_conversion(node.op) or is_subgraph(node)
                else dict.fromkeys(real or labels[:1], "")
            )
        return
    claims = _Claims(profile, graph)
    claims.anchor()
    claims.find_heavy_operators()
    claims.absorb_epilogues()
    claims.absorb_prologues()
    for index, source in enumerate(graph.nodes):
        for position in claims.owners.get(index, ()):
            profile.nodes[position].sources[source.name] = source.op
            profile.nodes[position].tensors[:] = source.outputs[:1]


class _Claims:
    """`owners` maps a source node's index to the positions of the runtime nodes that cover it."""

    def __init__(self, profile: Profile, graph: Graph) -> None:
        self.profile, self.sources = profile, graph.nodes
        self.owners: dict[int, list[int]] = {}
        self.writer = {t: index for index, node in enumerate(graph.nodes) for t in node.outputs}
        self.by_name = self.writer | {node.name: index for index, node in enumerate(graph.nodes)}
        self.readers: dict[str, list[int]] = defaultdict(list)
        for index, node in enumerate(graph.nodes):
            for tensor in set(node.inputs):
                self.readers[tensor].append(index)

    def anchor(self) -> None:
        for position, node in enumerate(self.profile.nodes):
            if is_conversion(node.op):  # its name and its output come from a neighbour
                continue
            labels = self.profile.labels[position]
            found = [self.by_name[label] for label in labels if label in self.by_name]
            if not found:
                found = [index for label in labels if (index := self._prefix(label)) is not None]
            for index in set(found):
                self.owners.setdefault(index, []).append(position)

    def find_heavy_operators(self) -> None:
        """Find the Conv or MatMul of each fused node that is named only after its activation."""
        anchors: dict[int, list[int]] = defaultdict(list)
        for index, positions in self.owners.items():
            for position in positions:
                anchors[position].append(index)
        for position, indices in sorted(anchors.items()):
            kind = family(self.profile.nodes[position].op)
            if kind and all(family(self.sources[index].op) != kind for index in indices):
                for index in self._path_back(indices, kind):
                    self.owners[index] = [position]

    def absorb_epilogues(self) -> None:
        for index, node in enumerate(self.sources):
            if index in self.owners or node.op not in EPILOGUES:
                continue
            fused_away = [
                self.writer[tensor]
                for tensor in node.inputs
                if self.writer.get(tensor) in self.owners
                and len(self.readers[tensor]) == 1
                and tensor not in self.profile.live_tensors
            ]
            if fused_away:  # a sum is fused into the input that runs last
                self.owners[index] = [max(max(self.owners[each]) for each in fused_away)]

    def absorb_prologues(self) -> None:
        for index, node in reversed(list(enumerate(self.sources))):
            if index in self.owners or node.op in FREE:
                continue
            readers = [each for tensor in node.outputs for each in self.readers[tensor]]
            owners = {min(self.owners[each]) for each in readers if each in self.owners}
            if len(owners) == 1:
                self.owners[index] = list(owners)

    def _prefix(self, label: str) -> int | None:
        """Find the source node that a label starts with, as in `r2_nchwc`, but not `Add_1307`."""
        if GENERATED_NAME.fullmatch(label) and label.count("_") == 1 + ("_token" in label):
            return None
        cuts = reversed([match.start() for match in re.finditer(r"[_/.:]", label)])
        return next(
            (self.by_name[label[:cut]] for cut in cuts if label[:cut] in self.by_name), None
        )

    def _path_back(self, start: list[int], kind: str) -> list[int]:
        waiting: deque[tuple[int, list[int]]] = deque((index, []) for index in sorted(start))
        seen = set(start)
        while waiting:
            index, path = waiting.popleft()
            for tensor in self.sources[index].inputs:
                before = self.writer.get(tensor)
                if before is None or before in seen or before in self.owners:
                    continue
                seen.add(before)
                if family(self.sources[before].op) == kind:
                    return [*path, before]
                waiting.append((before, [*path, before]))
        return []
