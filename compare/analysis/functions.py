"""Which native functions' time changed."""

import math
import statistics
from dataclasses import replace

from compare.records.jobs import ROLES, Role
from compare.records.results import FunctionChange
from compare.records.samples import Function
from compare.stats import intervals

FALSE_BLAME_RATE = 0.005  # per function that passes the two limits below
MIN_SHARE = 0.02  # the smallest change, as a fraction of the ref's total time
MIN_CHANGE = 0.10  # the smallest change, as a fraction of the function's own time
MIN_SPREAD = 0.002  # as a fraction of the total time; a few samples
ABSENT = 0.02  # a function under this fraction of the other side's time counts as absent


def function_changes(sides: dict[Role, list[Function]]) -> list[FunctionChange]:
    """List every function by time added. Idle loops come last, since they only mirror others."""
    if not all(sides.get(role) for role in ROLES):
        return []
    ref, target = ({each.key: each for each in sides[role]} for role in ROLES)
    totals = [math.fsum(pair) for pair in zip(*(each.us for each in sides["ref"]), strict=True)]
    whole_us = statistics.median(totals)
    # Rescale each pair, since the machine's speed varies between pairs.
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
    estimate = intervals.trimmed_mean(added, min_spread=MIN_SPREAD * whole_us, trim=0)
    min_change = max(MIN_SHARE * whole_us, MIN_CHANGE * statistics.fmean(before))
    return abs(estimate.change) > min_change and intervals.p_value(estimate) < FALSE_BLAME_RATE


def _named(row: FunctionChange) -> FunctionChange:
    if row.added_us > 0:
        return replace(row, change="appeared" if row.ref_us < ABSENT * row.target_us else "grew")
    return replace(row, change="vanished" if row.target_us < ABSENT * row.ref_us else "shrank")
