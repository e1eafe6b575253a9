"""Chooses the shapes of a model's inputs, from the user's sizes and from defaults."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from compare.errors import Error, suggest
from compare.records.graphs import Dim, InputSpec

DEFAULT_CHANNELS = 3
DEFAULT_ITEMS = 4
MAX_FORMULA_LENGTH = 200  # characters
OPERATORS: dict[object, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    "floor": math.floor,
    "ceil": math.ceil,
    "ceiling": math.ceil,
}

Asked = Mapping[str, int | list[int]]  # a size by dimension name, or a shape by input name


class Sizes(NamedTuple):
    """The sizes that open dimensions get."""

    sequence: int
    height: int
    width: int
    has_states: bool = True  # the open dimensions of a recurrent state are its batch


# The first is the default. The others are tried in turn where no side runs that: the usual lengths
# of audio frames, seconds and spectrograms, and the usual sizes of text lines and of pictures.
GUESSES = (
    Sizes(128, 224, 224, has_states=False),
    Sizes(128, 48, 320),
    Sizes(512, 48, 192),
    Sizes(576, 32, 128),
    Sizes(1536, 640, 640),
    Sizes(16000, 256, 256),
    Sizes(3000, 112, 112),
)
STATE = re.compile(r"state|hidden|cell|(^|[\W_])[hc](\d*|n|_?in)$", re.IGNORECASE)


class Shape(NamedTuple):
    sizes: list[int]
    defaulted: bool  # at least one size is our default


def choose_shapes(specs: Sequence[InputSpec], asked: Asked, guess: int = 0) -> dict[str, Shape]:
    """Choose a shape for each input. Dimensions with the same name get the same size."""
    named = {key: size for key, size in asked.items() if isinstance(size, int)}
    for spec in specs:
        if isinstance(shape := asked.get(spec.name), list):
            sizes = zip(spec.shape or [], shape, strict=False)
            named |= {dim: size for dim, size in sizes if isinstance(dim, str)}
    dimensions = _Dimensions(specs, named, GUESSES[guess])
    return {spec.name: _shape(spec, asked.get(spec.name), dimensions) for spec in specs}


def batch_size(specs: Sequence[InputSpec], shapes: Mapping[str, list[int]]) -> int:
    """Return the size of the open dimension that is named as a batch, or else of an open first one.

    Return 0 if the model has neither.
    """
    found = [
        ("batch" in name, shapes[spec.name][axis])
        for spec in specs
        if len(shapes.get(spec.name, ())) == len(spec.shape or ())
        for axis, dim in enumerate(spec.shape or ())
        if not isinstance(dim, int)
        if "batch" in (name := str(dim).lower()) or not (axis or re.search("seq|len|items", name))
    ]
    return max(found, key=lambda each: each[0], default=(False, 0))[1]


def dimension_names(specs: Sequence[InputSpec]) -> list[str]:
    """List the names of the open dimensions, including names used inside formulas."""
    dims = [dim for spec in specs for dim in spec.shape or [] if isinstance(dim, str)]
    return list(dict.fromkeys([*dims, *(name for dim in dims for name in _names_in(dim))]))


def check_shapes(specs: Sequence[InputSpec], asked: Asked) -> None:
    """Refuse `shapes` that do not fit the model."""
    inputs, dims = {spec.name: spec for spec in specs}, dimension_names(specs)
    for key, size in asked.items():
        if isinstance(size, int) and key not in dims:
            hint = suggest(key, dims) if dims else "give an input's whole shape, as in x: [1, 128]"
            raise Error(f"shapes: the model has no open dimension '{key}'; {hint}")
        if isinstance(size, list):
            if key not in inputs:
                raise Error(f"shapes: the model has no input '{key}'; {suggest(key, inputs)}")
            check_fit(inputs[key], size, "shapes")


def check_fit(spec: InputSpec, shape: list[int], origin: str) -> None:
    if not spec.shape:  # ONNX Runtime describes an unknown rank as a scalar
        return
    fixed_differ = (isinstance(a, int) and a != b for a, b in zip(spec.shape, shape, strict=False))
    if len(shape) != len(spec.shape) or any(fixed_differ):
        declared = ", ".join(str(dim) if isinstance(dim, int | str) else "?" for dim in spec.shape)
        raise Error(
            f"{origin}: {shape} does not fit the input '{spec.name}', which is [{declared}]; "
            "only open dimensions can be chosen"
        )


class _Dimensions:
    """Resolves a dimension to a size: the user's, the value of a formula, or a default."""

    def __init__(self, specs: Sequence[InputSpec], asked: dict[str, int], usual: Sizes) -> None:
        self.asked, self.usual = asked, usual
        self.defaults: dict[str, int] = {}
        for spec in specs:
            for axis, dim in enumerate(spec.shape or []):
                if isinstance(dim, str) and dim.isidentifier():
                    self.defaults.setdefault(dim, self._default(spec, axis))
        names = dimension_names(specs)
        self.past = next((n for n in names if re.fullmatch(r"(?i)past\w*", n)), None)
        self.new = next((n for n in names if re.fullmatch(r"(?i)(decoder_)?seq\w*", n)), None)
        if self.new and asked.get(self.past or ""):  # a step with a filled cache adds one token
            self.defaults[self.new] = 1

    def size(self, spec: InputSpec, axis: int) -> tuple[int, bool]:
        """Return one dimension's size, and whether it depends on a default."""
        dim = (spec.shape or [])[axis]
        if isinstance(dim, int):
            return dim, False
        if not isinstance(dim, str):
            return self._default(spec, axis), True
        if dim in self.asked:
            return self.asked[dim], False
        formula = self._meaning(dim)
        names = _names_in(formula)
        sizes = (
            {name: _default([1, name], 1, self.usual) for name in names}
            | self.defaults
            | self.asked
        )
        if names and (size := _evaluated(formula, sizes)) is not None:
            return size, not self.asked.keys() >= set(names)
        return self._default(spec, axis), True

    def _default(self, spec: InputSpec, axis: int) -> int:
        shape = spec.shape or []
        is_layered = len(shape) == 3 and isinstance(shape[0], int) and shape[0] > 1
        is_a_state = len(shape) <= 3 and (is_layered or STATE.search(spec.name))
        if self.usual.has_states and is_a_state and isinstance(shape[-1], int):
            return 1
        return _default(shape, axis, self.usual)

    def _meaning(self, dim: str) -> str:
        """Rewrite a mask's `past + 1` or `total_seq` as `past + sequence`, which exporters mean."""
        is_whole = re.fullmatch(rf"{self.past} ?\+ ?1|total_seq\w*", dim)
        return f"{self.past} + {self.new}" if is_whole and self.past and self.new else dim


def _shape(spec: InputSpec, asked: int | list[int] | None, dimensions: _Dimensions) -> Shape:
    if isinstance(asked, list):
        return Shape(asked, defaulted=False)
    if spec.shape is None:
        raise Error(
            f"the input '{spec.name}' has no known shape; give it under `shapes`, or give `inputs`"
        )
    found = [dimensions.size(spec, axis) for axis in range(len(spec.shape))]
    return Shape([size for size, _ in found], any(is_default for _, is_default in found))


def _parsed(formula: str) -> ast.expr | None:
    """Parse a formula. Return None for a plain name or for invalid text."""
    if formula.isidentifier() or len(formula) > MAX_FORMULA_LENGTH:
        return None
    try:
        return ast.parse(formula.strip(), mode="eval").body
    except (SyntaxError, ValueError):
        return None


def _names_in(formula: str) -> list[str]:
    tree = _parsed(formula)
    nodes = ast.walk(tree) if isinstance(tree, ast.BinOp | ast.Call) else []
    return [node.id for node in nodes if isinstance(node, ast.Name) and node.id not in OPERATORS]


def _evaluated(formula: str, sizes: Mapping[str, int]) -> int | None:
    def value(node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(int() as number):
                return number
            case ast.Name(name):
                return sizes[name]
            case ast.BinOp(left, sign, right):
                return OPERATORS[type(sign)](value(left), value(right))
            case ast.Call(ast.Name(name), [argument]):
                return OPERATORS[name](value(argument))
        raise KeyError(formula)

    try:
        size = int(value(_parsed(formula)))
    except (KeyError, ArithmeticError):
        return None
    return size if size >= 0 else None


def _default(shape: list[Dim], axis: int, usual: Sizes) -> int:
    dim = shape[axis]
    name = dim.lower() if isinstance(dim, str) else ""
    if re.match(r"past\w*$", name):  # an empty cache, so that `past + sequence` is `sequence`
        size = 0
    elif name.endswith(".items"):  # the number of items in a sequence or a map
        size = DEFAULT_ITEMS
    elif "batch" in name or (axis == 0 and not re.search("seq|len", name)):
        size = 1
    elif "channel" in name or (len(shape) == 4 and axis == 1 and not name and shape[3] != 3):
        size = DEFAULT_CHANNELS
    elif re.search("height|width", name) or (len(shape) == 4 and not re.search("seq|len", name)):
        is_first = axis == (1 if shape[-1] == DEFAULT_CHANNELS else 2)
        size = (
            usual.height if "height" in name or ("width" not in name and is_first) else usual.width
        )
    else:
        size = usual.sequence
    return min(max(size, dim[0]), dim[1]) if isinstance(dim, list) else size
