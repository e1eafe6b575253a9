"""Weighs the changes of a recorded application's models by their shares of its time."""

import math
from collections.abc import Sequence
from dataclasses import replace

from compare.records.jobs import judging_model
from compare.records.results import ModelResult, TotalTime
from compare.stats.intervals import as_ratios, interval, mean_of


def total_time(models: Sequence[ModelResult]) -> TotalTime | None:
    """Go by `throughput`, since a total counts every call, and the large ones most."""
    found = [
        (share, result.estimate)
        for model in models
        if (result := model.metrics.get("throughput")) and result.estimate
        if (share := judging_model(model.record.models).share)
    ]
    if not found:
        return None
    before = sum(share for share, _ in found)
    after = [share * math.exp(-estimate.change) for share, estimate in found]
    # To first order, the total's log-ratio is a weighted mean of the models' log-ratios.
    weights = [len(found) * each / sum(after) for each in after]
    weighted = [
        replace(each, error=each.error and weight * each.error, allowance=weight * each.allowance)
        for weight, (_, each) in zip(weights, found, strict=True)
    ]
    ratio = sum(after) / before
    bounds = as_ratios(interval(replace(mean_of(weighted), change=math.log(ratio))))
    return TotalTime(ratio, bounds and bounds[0], bounds and bounds[1], min(1.0, before))
