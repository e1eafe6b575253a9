"""From the pairs' changes to an estimate, its interval and its test.

Only scipy.special is used: scipy.stats takes a second to import. The tests compare the two.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from scipy.special import stdtr, stdtrit

from compare.records.metrics import WIDEST
from compare.records.results import Estimate

TRIM = 0.2
TRIMMING_COST = 1.1  # the error of a trimmed mean over that of a plain one, without outliers
MIN_SPREAD = 0.001  # equal readings mean a coarse clock, and not zero noise


def trimmed_mean(
    logs: Sequence[float], min_spread: float = MIN_SPREAD, trim: float = TRIM
) -> Estimate:
    """Return the trimmed mean with Yuen's standard error, which are robust to a few outliers."""
    ordered = sorted(logs)
    cut = int(trim * len(ordered))
    kept = ordered[cut : len(ordered) - cut]
    centre = math.fsum(kept) / len(kept)
    if len(kept) < 2:
        return Estimate(centre)
    winsorised = [kept[0]] * cut + kept + [kept[-1]] * cut
    mean = math.fsum(winsorised) / len(winsorised)
    squares = math.fsum((value - mean) ** 2 for value in winsorised)
    error = math.sqrt(squares / (len(kept) * (len(kept) - 1)))
    return Estimate(centre, max(error, min_spread / math.sqrt(len(ordered))), len(kept) - 1)


def robust_mean(values: Sequence[float], min_spread: float) -> Estimate:
    """Return the trimmed mean, with Yuen's error where outliers make that the narrower choice.

    Trimming costs degrees of freedom, so other samples keep the error of their plain mean.
    """
    trimmed, plain = trimmed_mean(values, min_spread), trimmed_mean(values, min_spread, trim=0)
    if not (trimmed.error and plain.error) or trimmed.df == plain.df:
        return trimmed
    whole = Estimate(trimmed.change, TRIMMING_COST * plain.error, plain.df)
    return min(whole, trimmed, key=lambda each: critical_t(each.df, 0.001) * (each.error or 0))


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    """Return the mean of independent estimates, with Satterthwaite's degrees of freedom.

    An estimate from one reading is taken to be as noisy as the noisiest reading of the others.
    """
    centre = math.fsum(each.change for each in estimates) / len(estimates)
    variances = [(each.error**2, each.df) for each in estimates if each.error]
    if not variances:
        return Estimate(centre)
    noisiest = max((variance * (df + 1), df) for variance, df in variances)
    variances += [noisiest] * (len(estimates) - len(variances))
    total = math.fsum(variance for variance, _ in variances)
    df = total**2 / math.fsum(variance**2 / df for variance, df in variances)
    allowance = statistics.fmean(each.allowance for each in estimates)  # drift is shared by all
    return Estimate(centre, math.sqrt(total) / len(estimates), df, allowance=allowance)


def difference(a: Estimate, b: Estimate) -> Estimate:
    """Return `a` minus `b`, for independent estimates."""
    half = mean_of([a, replace(b, change=-b.change)])
    error = half.error and 2 * half.error
    return Estimate(2 * half.change, error, half.df, allowance=2 * half.allowance)


def welch(
    ref: Sequence[float], target: Sequence[float], min_spread: float, min_error: float
) -> Estimate:
    """Estimate the change between unpaired log readings, with Welch's standard error."""
    centre = statistics.fmean(target) - statistics.fmean(ref)
    if min(len(ref), len(target)) < 2:
        return Estimate(centre)
    parts = [
        (max(statistics.variance(logs), min_spread**2) / len(logs), len(logs) - 1)
        for logs in (ref, target)
    ]
    total = math.fsum(variance for variance, _ in parts)
    df = total**2 / math.fsum(variance**2 / df for variance, df in parts)
    return Estimate(centre, max(math.sqrt(total), min_error), df)


def critical_t(df: float, tail: float) -> float:
    return -float(stdtrit(df, tail))


def interval(estimate: Estimate) -> tuple[float, float] | None:
    """Return the 95% interval of the change."""
    if estimate.error is None:
        return None
    half = critical_t(estimate.df, 0.025) * estimate.error + estimate.allowance
    return estimate.change - half, estimate.change + half


def as_ratios(bounds: tuple[float, float] | None) -> tuple[float, float] | None:
    """Convert an interval of a log-ratio to one of the ratio."""
    return bounds and (math.exp(max(bounds[0], -WIDEST)), math.exp(min(bounds[1], WIDEST)))


def p_value(estimate: Estimate) -> float:
    """Return the one-sided p-value against no change, in the direction of the estimate."""
    if estimate.error is None:
        return 1.0
    return float(stdtr(estimate.df, (estimate.allowance - abs(estimate.change)) / estimate.error))
