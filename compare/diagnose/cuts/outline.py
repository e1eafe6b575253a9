"""A graph representation that is common to ONNX and IR, and operations that make it smaller."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True, eq=False)
class Op:
    """A node or a weight. It keeps its identity through every edit."""

    name: str
    type: str
    inputs: tuple[str, ...]  # an omitted optional input is ""
    outputs: tuple[str, ...]
    source: Any  # the original ONNX or XML object
    bodies: tuple["Outline", ...] = ()  # of an If or a Loop; `then` comes before `else`
    is_random: bool = False
    variable: str | None = None  # the state that it reads or writes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Op) and self.source is other.source

    def __hash__(self) -> int:
        return id(self.source)

    @property
    def reads(self) -> list[str]:
        """The op's inputs, and the outer tensors that its bodies read."""
        tensors = [name for name in self.inputs if name]
        for body in self.bodies:
            own = {*body.inputs, *(name for op in body.ops for name in op.outputs)}
            used = [*(name for op in body.ops for name in op.reads), *body.outputs]
            tensors += [name for name in used if name not in own]
        return tensors


@dataclass(frozen=True)
class Binding:
    """How a body's inputs and outputs map to its node's, on its first iteration."""

    inputs: dict[str, int] = field(default_factory=dict)  # body input name to node input index
    outputs: dict[int, int] = field(default_factory=dict)  # node output index to body output index
    counters: dict[str, int | bool] = field(default_factory=dict)  # values of the other inputs


@dataclass(frozen=True)
class Outline:
    inputs: tuple[str, ...]
    ops: tuple[Op, ...]  # in topological order
    outputs: tuple[str, ...]
    binding: Binding | None = None  # for a body that can run without its node

    @property
    def nodes(self) -> list[Op]:
        """The ops whose results are not constant. Constant ops follow the ops that read them."""
        return _varying(self.ops, set())

    @property
    def inner_nodes(self) -> list[Op]:
        """The nodes inside its bodies, at any depth."""
        return list(_inner_nodes(self, set()))


def cut(whole: Outline, nodes: Collection[Op]) -> Outline:
    """Keep only these nodes and their constants.

    Tensors on the boundary become inputs or outputs.
    """
    users = Counter(op.variable for op in nodes)
    # State is read and written by a pair of nodes, and neither loads without the other.
    chosen = {op for op in nodes if not op.variable or users[op.variable] > 1}
    varying = set(whole.nodes)
    kept = [op for op in whole.ops if op in chosen]
    inside = {name for op in kept for name in op.reads}
    outside = {*whole.outputs, *(name for op in varying - chosen for name in op.reads)}
    outputs = [
        name
        for op in kept
        for name in [n for n in op.outputs if n in outside]
        or (op.outputs[:1] if inside.isdisjoint(op.outputs) else ())
    ]
    return _closed([op for op in whole.ops if op in chosen or op not in varying], outputs)


def computing(whole: Outline, tensors: Collection[str]) -> Outline:
    """Return the part of the graph that computes these tensors, with them as its outputs."""
    return _closed(list(whole.ops), list(tensors))


def inlined(whole: Outline, node: Op, body: Outline) -> Outline:
    """Replace a node by one run of its body. The body's counters become inputs."""
    assert body.binding
    binding, at = body.binding, whole.ops.index(node)
    inner = _renamed(body, {name: node.inputs[index] for name, index in binding.inputs.items()})
    results = {node.outputs[ours]: inner.outputs[its] for ours, its in binding.outputs.items()}
    after = _renamed(replace(whole, ops=whole.ops[at + 1 :]), results)
    return _closed([*whole.ops[:at], *inner.ops, *after.ops], list(after.outputs))


def bypassed(whole: Outline, nodes: Collection[Op]) -> Outline:
    """Remove these nodes from the bodies. Their readers get each node's first varying input."""
    smaller = _bypassed(whole, set(nodes), set())
    return _closed(list(smaller.ops), list(smaller.outputs))


def with_neighbours(whole: Outline, nodes: Collection[Op], steps: int) -> list[Op]:
    """Return these nodes and the nodes within `steps` edges of them, in the graph's order."""
    chosen, everyone = set(nodes), whole.nodes
    for _ in range(steps):
        read = {name for op in chosen for name in op.reads}
        written = {name for op in chosen for name in op.outputs}
        chosen.update(
            op for op in everyone if read.intersection(op.outputs) or written.intersection(op.reads)
        )
    return [op for op in everyone if op in chosen]


def nested(op: Op) -> Iterator[Op]:
    """Yield the op, and every op inside its bodies."""
    yield op
    for body in op.bodies:
        for inner in body.ops:
            yield from nested(inner)


def _varying(ops: Collection[Op], constants: set[str]) -> list[Op]:
    """Return the ops that are not constant, and add the other ops' outputs to `constants`."""
    found = []
    for op in ops:
        if op.is_random or op.variable or op.bodies or not constants.issuperset(op.reads):
            found.append(op)
        else:
            constants.update(op.outputs)
    return found


def _inner_nodes(outline: Outline, constants: set[str]) -> Iterator[Op]:
    for op in _varying(outline.ops, constants):
        for body in op.bodies:
            yield from _varying(body.ops, set(constants))
            yield from _inner_nodes(body, set(constants))


def _needed(ops: list[Op], outputs: Collection[str]) -> list[Op]:
    kept, needed = [], set(outputs)
    for op in reversed(ops):
        if op.variable or needed.intersection(op.outputs):
            kept.append(op)
            needed.update(op.reads)
    return kept[::-1]


def _closed(ops: list[Op], outputs: list[str]) -> Outline:
    """Make a graph of the ops that the outputs need. A tensor that no op makes is an input."""
    outputs = list(dict.fromkeys(filter(None, outputs)))
    ops = _needed(ops, outputs)
    made = {name for op in ops for name in op.outputs}
    used = [*(name for op in ops for name in op.reads), *outputs]
    inputs = dict.fromkeys(name for name in used if name not in made)
    return Outline(tuple(inputs), tuple(ops), tuple(outputs))


def _renamed(outline: Outline, names: Mapping[str, str]) -> Outline:
    """Return the outline with every use of some tensors renamed."""
    ops = tuple(
        replace(
            op,
            inputs=tuple(names.get(name, name) if name else "" for name in op.inputs),
            bodies=tuple(_renamed(body, names) for body in op.bodies),
        )
        for op in outline.ops
    )
    return replace(outline, ops=ops, outputs=tuple(names.get(n, n) for n in outline.outputs))


def _bypassed(outline: Outline, nodes: set[Op], constants: set[str]) -> Outline:
    _varying(outline.ops, constants)
    names: dict[str, str] = {}
    ops = []
    for op in outline.ops:
        source = next((name for name in op.reads if name not in constants), None)
        if op in nodes and source:
            names |= dict.fromkeys(op.outputs, names.get(source, source))
        else:
            bodies = tuple(_bypassed(body, nodes, set(constants)) for body in op.bodies)
            ops.append(replace(op, bodies=bodies))
    smaller = _renamed(replace(outline, ops=tuple(ops)), names)
    return replace(smaller, ops=tuple(_needed(list(smaller.ops), smaller.outputs)))
