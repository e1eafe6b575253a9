"""Turns the figures that a sliced program printed into true ones.

A program's clock runs on while it is frozen. So slices stretch a mean, and the time of a call that
is many slices long. They leave alone the median of calls that are much shorter than a slice.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from compare.measure.schedule.slicing import Rhythm
from compare.parsers.parsed import Parsed
from compare.records.metrics import METRICS, with_sums

# Short slices cancel more noise, and long ones cost less: threads take a while to get going again.
SLICE_S = 0.005
MAX_SLICE_S = 0.02
SLICES_IN_A_TIMING = 80
CALL_FIGURES = ("latency", "latency_avg", "throughput", "first_token", "next_token")
LOAD_FIGURES = ("load", "first_result")
# These say more of where the slices fell than of the program.
SPOILT = (
    "latency_min",
    "latency_p95",
    "latency_p99",
    "first_inference",
    "voluntary_switches",
    "involuntary_switches",
)
# A median is left alone if this many calls fit in a slice, and stretched if a call takes this many.
CALLS_IN_A_SLICE = 5
SLICES_IN_A_CALL = 3
MIN_SLICE_S = 0.002
# A trial lets each side run for a quarter of the time, so that noise cannot pass for stretching.
TRIAL_RESTS = 2
LEFT_ALONE = (0.5, 2.0)
STRETCHED = (2.0, 8.0)


def true_figures(log: Parsed, share: float, slice_s: float, unstretched: Collection[str]) -> Parsed:
    """Correct the log of a program that was let run for `share` of the time."""
    printed, factors = with_sums(log.metrics), {}
    for name in printed.keys() & {*CALL_FIGURES, *LOAD_FIGURES} - {*unstretched}:
        is_within_a_slice = name in LOAD_FIGURES and printed[name] < 1000 * slice_s
        factors[name] = 1.0 if is_within_a_slice else share ** METRICS[name].sign
    metrics, resolution = (
        {name: value * factors.get(name, 1.0) for name, value in figures.items()}
        for figures in (printed, log.resolution)
    )
    return replace(log, metrics=metrics, resolution=resolution)


def rhythm_for(timed_s: float) -> Rhythm:
    """Choose the slices for the mean of calls that take this long together."""
    return Rhythm(min(max(SLICE_S, timed_s / SLICES_IN_A_TIMING), MAX_SLICE_S))


def trial_rhythm(call_s: Sequence[float]) -> Rhythm:
    """Choose slices that either stretch the median of such calls in full, or leave it alone."""
    if min(call_s) >= SLICES_IN_A_CALL * MIN_SLICE_S:
        return Rhythm(min(SLICE_S, min(call_s) / SLICES_IN_A_CALL), TRIAL_RESTS)
    return Rhythm(max(SLICE_S, CALLS_IN_A_SLICE * max(call_s)), TRIAL_RESTS)


def left_alone(whole: Sequence[Parsed], tried: Sequence[Parsed], slice_s: float) -> set[str] | None:
    """Name the figures that a trial did not stretch. Each argument has a log for each side.

    Return None if a figure of the calls fits neither kind, as when a program polls a clock.
    """
    found = set()
    before, after = ([with_sums(log.metrics) for log in logs] for logs in (whole, tried))
    for name in (*CALL_FIGURES, *LOAD_FIGURES):
        if not all(name in figures for figures in (*before, *after)):
            continue
        whole_s = [_seconds(name, figures[name]) for figures in before]
        factors = [_seconds(name, b[name]) / a for a, b in zip(whole_s, after, strict=True)]
        is_short = name in LOAD_FIGURES or max(whole_s) < slice_s / 2
        if is_short and _all_within(factors, LEFT_ALONE):
            found.add(name)
        elif name in CALL_FIGURES and not _all_within(factors, STRETCHED):
            return None
    return found


def _seconds(name: str, value: float) -> float:
    return 1 / value if name == "throughput" else value / 1000


def _all_within(factors: Sequence[float], bounds: tuple[float, float]) -> bool:
    return all(bounds[0] <= factor < bounds[1] for factor in factors)
