"""Leaves out the rounds in which the kernel saw other work take a side's CPUs.

A build's own stall shows as CPU time or as a sleep, so it does not count as waiting. Nor does the
waiting of a build that starts too many threads, since those threads keep the CPUs busy themselves.
"""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from compare.records.series import Series

DISTURBED = 0.1  # a turn that lost more than this part of its time
MIN_KEPT = 0.25  # where fewer rounds are undisturbed, noise is the normal state, and all count
# A neighbour disturbs both sides alike. A side that is disturbed more than twice as often as the
# other, and in this many turns more than that, gets in its own way.
LOPSIDED_TURNS = 2
# A round has a stall if its two turns are further apart than this many times what they lost.
STALL_FACTOR = 2


def undisturbed(
    one: Sequence[Series], other: Sequence[Series]
) -> tuple[list[Series], list[Series]]:
    """Return both sides' turns, less the rounds in which either side was disturbed."""
    hit = [{at for at, turn in enumerate(side) if _is_disturbed(turn)} for side in (one, other)]
    fewer, more = sorted(map(len, hit))
    left_out = set() if more > 2 * fewer + LOPSIDED_TURNS else hit[0] | hit[1]
    # A sleep draws the neighbour to the idle CPU, so a stall's round is often disturbed as well.
    left_out -= _stalled_rounds(one, other)
    kinds = defaultdict(set)  # such as a generation's prompts and steps, which must both remain
    for side in (one, other):
        for at, turn in enumerate(side):
            kinds[side is one, frozenset(turn)].add(at)
    for rounds in kinds.values():
        if len(rounds - left_out) < max(2, MIN_KEPT * len(rounds)):
            left_out -= rounds
    kept = ([turn for at, turn in enumerate(side) if at not in left_out] for side in (one, other))
    return next(kept), next(kept)


def _is_disturbed(turn: Series) -> bool:
    return "lost_ms" in turn and turn["lost_ms"][0] > DISTURBED * turn["wall_ms"][0]


def _stalled_rounds(one: Sequence[Series], other: Sequence[Series]) -> set[int]:
    """Find the rounds that waiting cannot explain, given the usual ratio of the sides' turns."""
    rounds = {
        at: (a, b)
        for at, (a, b) in enumerate(zip(one, other, strict=False))
        if "lost_ms" in a and "lost_ms" in b
    }
    if not rounds:
        return set()
    usual = statistics.median(b["wall_ms"][0] / a["wall_ms"][0] for a, b in rounds.values())
    return {
        at
        for at, (a, b) in rounds.items()
        if abs(b["wall_ms"][0] - usual * a["wall_ms"][0])
        > STALL_FACTOR * (b["lost_ms"][0] + usual * a["lost_ms"][0])
    }
