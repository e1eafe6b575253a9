"""Gathers one side's node times over several profiles."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from compare.records.profiles import Profile
from compare.records.samples import Node, rounded


def add_times(known: list[Node], profile: Profile, times: Sequence[float]) -> None:
    """Append one more launch's time to each known node. Inserted nodes may have new names."""
    stable = {n.name for n in known if "_token_" not in n.name and not n.op.startswith("Reorder")}
    stable &= {node.name for node in profile.nodes}

    def key(node: Node) -> tuple[str, ...]:
        return (node.op, node.name) if node.name in stable else (node.op, "", node.shape)

    waiting = defaultdict(list)
    launched = zip(profile.nodes, times, _times_by_stream(profile), strict=True)
    for node, us, stream_us in reversed(list(launched)):
        waiting[key(node)].append((us, stream_us))
    for node in known:
        us, stream_us = waiting[key(node)].pop() if waiting[key(node)] else (0.0, [])
        node.us.append(rounded(us))
        # On a busy machine, one launch may not show every stream.
        node.stream_us = max(node.stream_us, stream_us, key=len)


def _times_by_stream(profile: Profile) -> list[list[float]]:
    """Each node's time on each stream, where there are several."""
    count = max(len(turn) for turn in profile.turns)
    whole = [turn for turn in profile.turns if len(turn) == count]
    streams = range(count if count > 1 else 0)
    return [
        [rounded(statistics.median(turn[stream][position] for turn in whole)) for stream in streams]
        for position in range(len(profile.nodes))
    ]
