"""Finds the few requests of a stream that are far slower on the target.

A pair times a few dozen requests, so it may never meet such a one. The outputs pass runs them all.
"""

import statistics
from collections.abc import Mapping

from compare.records.requests import Request

FAR_SLOWER = 2  # times the target's usual ratio to the ref
MAX_REQUESTS = 8
MIN_PART = 0.1  # of what the worst request adds; a smaller excess beside it is likely noise

Times = Mapping[Request, float]


def far_slower(ref: Times, target: Times, threshold: float) -> list[Request]:
    """List the worst such requests, if they add more than `threshold` to the time of the set."""
    both = [request for request in ref if request in target]
    if not both:
        return []
    usual = max(1.0, statistics.median(target[each] / ref[each] for each in both))
    added = {
        each: target[each] - usual * ref[each]
        for each in both
        if target[each] > FAR_SLOWER * usual * ref[each]
    }
    if sum(added.values()) <= threshold * sum(ref[each] for each in both):
        return []
    worst = sorted(added, key=added.__getitem__, reverse=True)[:MAX_REQUESTS]
    return [each for each in worst if added[each] >= MIN_PART * added[worst[0]]]
