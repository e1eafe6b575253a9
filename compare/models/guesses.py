"""Guesses valid values for an input from its name and from the nodes that read it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from compare.models.categories import categories_by_column
from compare.records.graphs import Graph, GraphNode, InputSpec
from compare.records.jobs import InputRule

# Operators that pass their first input's values on unchanged.
MOVERS = {
    *("Cast", "Convert", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Slice", "StridedSlice", "Expand", "Broadcast", "Concat", "Split"),
}
DIVISIONS = {"Div", "Divide", "Mod", "FloorMod"}
NEED_POSITIVE = {"Log", "Sqrt", "Reciprocal", "Pow", "Power"}
# (operator, input index)
TAKE_LENGTHS = {("RNN", 4), ("GRU", 4), ("LSTM", 4), ("ReverseSequence", 1)}
LENGTH = re.compile(r"(?!max|min)(.*?)(?:(?:^|[\W_])(?:seq)?len(?:s|gths?)?)")
FACTOR = re.compile(r"(.*_)?(scales?|speed|temperature)")
SAMPLE_RATE = re.compile(r"sr|sampl(e|ing)_rate")
FEW = 8  # an input with more elements than this is data, and not a setting


@dataclass(frozen=True)
class Guess:
    """The values to generate. With no rule and no categories, any value is valid."""

    rule: InputRule | None = None
    categories: dict[int, list[str]] = field(default_factory=dict)  # by column
    reason: str = ""


class Guesser:
    """Guesses the inputs of one model. `shapes` covers every input, including given ones."""

    def __init__(
        self, specs: Sequence[InputSpec], shapes: Mapping[str, list[int]], graph: Graph | None
    ) -> None:
        self.specs, self.shapes, self.graph = specs, shapes, graph or Graph()
        self.categories = categories_by_column(self.graph)
        self.consumers: dict[str, list[tuple[GraphNode, int]]] = defaultdict(list)
        for node in self.graph.nodes:
            for position, name in enumerate(node.inputs):
                self.consumers[name].append((node, position))

    def guess(self, spec: InputSpec) -> Guess:
        name, kind = spec.name.lower(), np.dtype(spec.dtype).kind
        if own := {at: each for (of, at), each in self.categories.items() if of == spec.name}:
            return Guess(categories=own)
        if "mask" in name and kind != "U":
            return Guess(InputRule(value=1))
        if kind == "b":
            return Guess(InputRule(value=0) if "use_cache" in name else InputRule(range=(0, 1)))
        uses = list(self._uses(spec.name))
        is_positive = any(node.op in (DIVISIONS if at else NEED_POSITIVE) for node, at in uses)
        if kind in "iu":
            return self._setting(spec, uses) or Guess(self._integers(spec, uses, is_positive))
        if FACTOR.fullmatch(name) and kind == "f" and np.prod(self.shapes[spec.name]) <= FEW:
            return Guess(InputRule(value=1))
        return Guess(InputRule(range=(0.5, 1.5)) if is_positive else None)

    def _setting(self, spec: InputSpec, uses: list[tuple[GraphNode, int]]) -> Guess | None:
        """Guess a sequence length or a sample rate. Return None if the input is neither."""
        name, shape = spec.name.lower(), self.shapes[spec.name]
        if SAMPLE_RATE.fullmatch(name):
            return Guess(InputRule(value=16000))
        named = LENGTH.fullmatch(name)
        read = [node.inputs[0] for node, at in uses if (node.op, at) in TAKE_LENGTHS]
        if not (named or read) or any(size != 1 for size in shape[1:]):
            return None
        stem, others = named[1] if named else "", [s for s in self.specs if s is not spec]
        sequences = [each for each in others if len(self.shapes[each.name]) > len(shape[:1])]
        sequence = max(
            sequences,
            key=lambda each: (
                each.name in read,
                spec.name in (each.shape or []),
                bool(stem) and stem in each.name.lower(),
            ),
            default=None,
        )
        if sequence is None:
            return None
        length = self._length(sequence, spec.name, batch=shape[0] if shape else 1)
        return Guess(InputRule(value=length), reason=f"the length of {sequence.name}")

    def _length(self, sequence: InputSpec, length_name: str, batch: int) -> int:
        """Return the sequence's size along the axis that is most likely to be time."""
        sizes = self.shapes[sequence.name]
        dims = sequence.shape if len(sequence.shape or []) == len(sizes) else None

        def likeness(axis: int) -> tuple[bool, ...]:
            dim = dims[axis] if dims else None
            name = dim.lower() if isinstance(dim, str) else ""
            return (
                dim == length_name,
                bool(re.search("seq|len|time|frame|token", name)),
                not ("batch" in name or (axis < 2 and sizes[axis] == batch)),
                not isinstance(dim, int),
            )

        return sizes[max(range(len(sizes)), key=likeness)]

    def _integers(
        self, spec: InputSpec, uses: list[tuple[GraphNode, int]], is_positive: bool
    ) -> InputRule | None:
        rows = [
            table[node.axis % len(table)]
            for node, position in uses
            if node.op.startswith("Gather") and position == 1
            if (table := self.graph.constant_shapes.get(node.inputs[0]))
        ]
        if rows:
            return InputRule(range=(0, min(rows) - 1))
        if is_positive:
            return InputRule(range=(1, 9))
        if spec.dtype in ("uint8", "int8"):
            return InputRule(range=(0, np.iinfo(spec.dtype).max))
        # 0 is always a valid index. A single integer is more often a count, so it gets 1.
        if re.search("idx|index", spec.name.lower()):
            return InputRule(value=0)
        is_lone = all(dim == 1 for dim in spec.shape or [])
        return InputRule(value=1) if is_lone else None

    def _uses(self, tensor: str) -> Iterator[tuple[GraphNode, int]]:
        """Yield each node that the input's values reach unchanged, with the input's index there."""
        seen, waiting = {tensor}, [tensor]
        while waiting:
            for node, position in self.consumers[waiting.pop()]:
                yield node, position
                if node.op in MOVERS and (position == 0 or node.op == "Concat"):
                    waiting += set(node.outputs) - seen
                    seen.update(node.outputs)
