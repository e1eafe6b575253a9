"""Finds the groups that repeat in every layer, since 30 small rows would hide one large cause."""

import re
import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence

from compare.records.node_diffs import NodeGroup

LAYER_NUMBER = re.compile(r"(?<=[./])\d+(?=[./])")
SERIAL_NUMBER = re.compile(r"\d+$")
# A layer whose change differs from the usual one by this share of their sum gets its own row.
OWN_ROW_SHARE = 0.2


def repeats(
    rows: Sequence[NodeGroup], shapes: Sequence[Hashable], by_serial_number: bool
) -> list[list[int]]:
    """List the sets of rows to sum. A layer that makes much of a change is kept apart.

    Names such as `Add_12` mark repeats only with `by_serial_number`: any network has those.
    """
    alike = defaultdict(list)
    for position, row in enumerate(rows):
        pattern, kernels = pattern_of(row), (row.ref_kernel, row.target_kernel)
        is_layered = any(map(LAYER_NUMBER.search, (*row.sources, *row.target, *row.ref)))
        name = pattern if is_layered or by_serial_number else position
        alike[row.op, name, kernels, len(row.ref), len(row.target), shapes[position]].append(
            position
        )
    families = []
    for positions in alike.values():
        added = [rows[position].added_us for position in positions]
        usual, total = statistics.median(added), abs(sum(added))
        apart = [
            position
            for position, us in zip(positions, added, strict=True)
            if rows[position].verdict in ("regressed", "improved")
            and abs(us - usual) > OWN_ROW_SHARE * total
        ]
        families += [[position] for position in apart]
        families.append([position for position in positions if position not in apart])
    return [family for family in families if family]


def pattern_of(row: NodeGroup) -> str:
    """Return the row's name with * for the layer's number, or else for its serial number."""
    names = [*row.sources, *row.target, *row.ref]
    layered = [name for name in names if LAYER_NUMBER.search(name)]
    name = next((each for each in layered if row.op in each), (layered or names)[0])
    return (LAYER_NUMBER if layered else SERIAL_NUMBER).sub("*", name, count=1)
