"""Gathers one side's node times over several profiles."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from compare.analysis.nodes.attribution import attribute
from compare.records.graphs import Graph
from compare.records.profiles import Profile
from compare.records.samples import Node, rounded


def first_nodes(profile: Profile, graph: Graph | None) -> list[Node]:
    """The nodes that later profiles' times are added to."""
    attribute(profile, graph)
    streams = max(len(turn) for turn in profile.turns)
    whole = [turn for turn in profile.turns if len(turn) == streams]
    for position, node in enumerate(profile.nodes if streams > 1 else []):
        node.stream_us = [
            rounded(statistics.median(turn[stream][position] for turn in whole))
            for stream in range(streams)
        ]
    return profile.nodes


def add_times(known: list[Node], launched: list[Node], times: Sequence[float]) -> None:
    """Give each known node its time in one more launch, whose inserted nodes may be renamed."""
    stable = {n.name for n in known if "_token_" not in n.name and not n.op.startswith("Reorder")}
    stable &= {node.name for node in launched}

    def key(node: Node) -> tuple[str, ...]:
        return (node.op, node.name) if node.name in stable else (node.op, "", node.shape)

    waiting = defaultdict(list)
    for node, us in reversed(list(zip(launched, times, strict=True))):
        waiting[key(node)].append(us)
    for node in known:
        node.us.append(rounded(waiting[key(node)].pop()) if waiting[key(node)] else 0.0)
