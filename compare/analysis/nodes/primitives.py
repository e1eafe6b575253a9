"""Ties oneDNN's primitives to nodes. Its log has no names, so this goes by kind and shape."""

import math
import re
from collections.abc import Sequence

from compare.records.samples import Node, Primitive

PRIMITIVE_KINDS = {
    "Convolution": ("convolution",),
    "Deconvolution": ("deconvolution",),
    "FullyConnected": ("inner_product", "matmul", "convolution"),
    "MatMul": ("matmul",),
    "Pooling": ("pooling", "pooling_v2"),
    "Reorder": ("reorder",),
    "Softmax": ("softmax", "softmax_v2"),
    "Lrn": ("lrn",),
    "Concatenation": ("concat",),
}


def primitive_of(node: Node, primitives: Sequence[Primitive]) -> Primitive | None:
    """Find the primitive that best fits a node. Identical layers share one primitive."""
    inputs, output = [_sizes(shape) for shape in node.input_shapes], _sizes(node.shape)
    fitting = [
        primitive
        for primitive in primitives
        if primitive.kind in PRIMITIVE_KINDS.get(node.op, ())
        and inputs
        and _fits(primitive.problem, inputs, output)
    ]
    # A runtime may try several primitives before it settles, so the last one wins a tie.
    return max(reversed(fitting), key=lambda each: _likeness(node, each), default=None)


def _sizes(shape: str) -> list[int]:
    """Parse a shape's sizes. Return none if a dimension is open."""
    return [] if re.search(r"\?|\.\.", shape) else [int(n) for n in re.findall(r"\d+", shape)]


def _fits(problem: str, inputs: list[list[int]], output: list[int]) -> bool:
    source, weights = inputs[0], inputs[1] if len(inputs) > 1 else []
    if not problem.startswith(("mb", "g")):  # plain shapes, as in 1x128x384:1x384x384
        logged = [_sizes(part) for part in problem.split(":")]
        if not source:  # the input's shape is open, so match the weights
            return (
                len(logged) > 1 and bool(weights) and sorted(logged[1][-2:]) == sorted(weights[-2:])
            )
        pairs = zip(logged[:2], inputs, strict=False)
        return all(math.prod(a) == math.prod(b) for a, b in pairs)
    given = {key: int(size) for key, size in re.findall(r"([a-z]+)(\d+)", problem)}
    if "ih" not in given and "iw" not in given:  # an inner product
        return len(weights) == 2 and [given.get("oc"), given.get("ic")] == weights
    if len(source) < 3 or len(output) < 3:
        return False
    wanted = {"ic": source[1], "oc": output[1], "iw": source[-1], "ow": output[-1]}
    wanted |= {"ih": source[-2], "oh": output[-2]} if len(source) > 3 else {}
    wanted |= {"kw": weights[-1]} if weights else {}
    return all(given.get(key, size) == size for key, size in wanted.items())


def _likeness(node: Node, primitive: Primitive) -> int:
    """Score a primitive by whether it has the node's layout and fused operators."""
    ops = set(node.sources.values())
    fused = {
        "relu": bool(ops & {"Relu", "ReLU"}),
        "sum": node.op == "Convolution" and len(node.input_shapes) > 3,
        "pooling_max": "MaxPool" in ops,
    }
    same_layout = bool(node.layout and re.search(rf"dst:\w+:{node.layout}\b", primitive.layouts))
    return same_layout + sum(
        (word in primitive.attributes) == is_in for word, is_in in fused.items()
    )
