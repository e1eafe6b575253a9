"""A runtime's profile, in a form that is common to all runtimes."""

from dataclasses import dataclass, field

from compare.records.samples import Node


@dataclass
class Profile:
    """`nodes` are in the order that they ran.

    `turns[turn][stream][position]` is a node's microseconds per inference. `labels[position]`
    are the names that may tie a node to the user's model: of nodes first, then of tensors.
    """

    nodes: list[Node]
    turns: list[list[list[float]]]
    labels: list[list[str]]
    live_tensors: set[str] = field(default_factory=set)  # tensors that still exist after fusion
