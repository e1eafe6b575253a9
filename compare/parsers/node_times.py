"""Builds profiles from node names and times alone, without a graph."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from compare.records.profiles import Profile
from compare.records.samples import Node


def from_runs(data: dict[str, Any], turn_sizes: Sequence[int]) -> Profile:
    """Read an adapter's `nodes` format: each node's fields by name, and each inference's times."""
    names, runs = list(data["nodes"]), data["runs"][-sum(turn_sizes) :]
    turns = []
    for size in turn_sizes:
        turn, runs = runs[:size], runs[size:]
        if turn := turn[1:] or turn:  # skip the first run, which has cold caches
            turns.append(
                [[statistics.median(run.get(name, 0.0) for run in turn) for name in names]]
            )
    return Profile(
        [Node(name, **data["nodes"][name]) for name in names], turns, [[] for _ in names]
    )


def from_streams(streams: Sequence[Sequence[Node]], are_names_clues: bool = True) -> Profile:
    """Read a log's tables of node times. There is one table per stream."""
    tables = [_by_unique_name(stream) for stream in streams]
    nodes = {
        name: replace(node, name=name, us=[]) for table in tables for name, node in table.items()
    }
    turn = [[table[name].us[0] if name in table else 0.0 for name in nodes] for table in tables]
    # TensorRT joins the names of fused layers.
    labels = [name.split(" + ") if are_names_clues else [] for name in nodes]
    return Profile(list(nodes.values()), [turn], labels)


def _by_unique_name(nodes: Sequence[Node]) -> dict[str, Node]:
    """Index nodes by name, numbering duplicates. Tables truncate names, so duplicates occur."""
    seen: Counter[str] = Counter()
    table = {}
    for node in nodes:
        seen[node.name] += 1
        table[node.name if seen[node.name] == 1 else f"{node.name} ({seen[node.name]})"] = node
    return table
