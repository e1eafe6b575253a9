"""Which native functions' time changed."""

import math
import statistics
from dataclasses import replace

from compare.records.jobs import ROLES, Role
from compare.records.results import FunctionChange
from compare.records.samples import Function
from compare.stats import intervals

FALSE_BLAME_RATE = 0.005  # for each function that is past the two sizes below
LEAST_SHARE = 0.02  # of the ref's whole time
LEAST_CHANGE = 0.10  # of its own
LEAST_SPREAD = 0.002  # of the whole time: a few samples
ABSENT = 0.02  # of its time on the other side


def function_changes(sides: dict[Role, list[Function]]) -> list[FunctionChange]:
    """Every function, by time added. Threads that wait come last: they only mirror the others."""
    if not all(sides.get(role) for role in ROLES):
        return []
    ref, target = ({each.key: each for each in sides[role]} for role in ROLES)
    totals = [math.fsum(pair) for pair in zip(*(each.us for each in sides["ref"]), strict=True)]
    whole_us = statistics.median(totals)
    # The machine's speed moves between pairs, and alike for both sides of one.
    scales = [whole_us / (total or 1) for total in totals]
    rows = []
    for key, function in (ref | target).items():
        before, after = (
            [us * scale for us, scale in zip(side[key].us, scales, strict=True)]
            if key in side
            else [0.0] * len(scales)
            for side in (ref, target)
        )
        row = FunctionChange(function, statistics.fmean(before), statistics.fmean(after), None)
        is_waiting = any(side[key].is_waiting for side in (ref, target) if key in side)
        if not is_waiting and _is_proven(before, after, whole_us):
            row = _named(row)
        rows.append(row)
    return sorted(rows, key=lambda row: (row.function.is_waiting, -row.added_us))


def _is_proven(before: list[float], after: list[float], whole_us: float) -> bool:
    added = [b - a for a, b in zip(before, after, strict=True)]
    estimate = intervals.trimmed_mean(added, least_spread=LEAST_SPREAD * whole_us, trim=0)
    least = max(LEAST_SHARE * whole_us, LEAST_CHANGE * statistics.fmean(before))
    return abs(estimate.change) > least and intervals.p_value(estimate) < FALSE_BLAME_RATE


def _named(row: FunctionChange) -> FunctionChange:
    if row.added_us > 0:
        return replace(row, change="appeared" if row.ref_us < ABSENT * row.target_us else "grew")
    return replace(row, change="vanished" if row.target_us < ABSENT * row.ref_us else "shrank")
