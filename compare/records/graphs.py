"""A model's graph without its weights."""

from dataclasses import dataclass, field

from compare.records.outputs import Precision

# A size, or an open dimension: its name, its [min, max], or None.
Dim = int | str | list[int] | None


@dataclass(frozen=True)
class InputSpec:
    name: str
    dtype: str  # empty where it is not known
    shape: list[Dim] | None
    example: str | None = None  # a .npy file, for a model that carries its own inputs

    @property
    def is_fixed(self) -> bool:
        return self.shape is not None and all(isinstance(dim, int) for dim in self.shape)


@dataclass(frozen=True)
class GraphNode:
    name: str  # an unnamed node takes its first output's name
    op: str
    inputs: list[str]
    outputs: list[str]
    domain: str = ""
    named: bool = True
    axis: int = 0
    categories: list[str] = field(default_factory=list)  # the values that an encoder knows


@dataclass
class Graph:
    """A model's graph. `nodes` are in topological order, without the constant ones."""

    nodes: list[GraphNode] = field(default_factory=list)
    inputs: list[InputSpec] = field(default_factory=list)
    outputs: list[InputSpec] = field(default_factory=list)
    constant_shapes: dict[str, list[int]] = field(default_factory=dict)
    indices: dict[str, list[int]] = field(default_factory=dict)  # the short integer constants
    weight_files: list[str] = field(default_factory=list)  # relative to the model's folder
    precision: Precision = "f32"
    has_4_bit_weights: bool = False  # or fewer bits
    opset: int = 0
