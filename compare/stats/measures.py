"""Measures of the gap between two arrays that a few large values cannot dominate."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compare.records.outputs import Measures

CHUNK = 2**20  # elements; an output can be as large as its model
# Values are outliers, such as a mask's, if they are this large and this far above all the rest.
MIN_OUTLIER = 64.0
OUTLIER_GAP_OCTAVES = 5
MIN_USUAL_VALUES = 3  # fewer values below the gap may just happen to be near zero
MIN_USUAL_SIZE = 0.1  # smaller values below the gap may be the outliers' rounding noise
QUIET_SLICE = 0.1  # a slice counts as at least this fraction of the typical size
TIE = 0.05  # a row's top value stands at least this fraction of itself above the row's mean
SAMPLED_VALUES = 2**16
QUANTILES = np.linspace(0.02, 0.98, 25)
MAX_MEASURE = 1e300
_MIN_EXPONENT = -1100  # below that of any float64

Array = NDArray[Any]


class Magnitudes(NamedTuple):
    cutoff: float  # values above this are outliers; infinite if there are none
    typical: float  # roughly the root mean square of the other values


class Gap(NamedTuple):
    """Norms with each outlier scaled down to the typical size."""

    base: float
    other: float
    apart: float
    local: float  # the largest relative error of a row or a channel


def magnitudes(array: Array) -> Magnitudes:
    """Find an array's outliers from a histogram of its values' exponents."""
    counts = np.zeros(-2 * _MIN_EXPONENT)
    for (chunk,) in _chunks(array.reshape(-1, 1)):
        sizes = np.abs(chunk[np.isfinite(chunk) & (chunk != 0)])
        counts += np.bincount(np.frexp(sizes)[1] - _MIN_EXPONENT, minlength=len(counts))
    used = np.flatnonzero(counts)
    if not used.size:
        return Magnitudes(math.inf, 1.0)
    gaps = (
        low
        for low, high in itertools.pairwise(used)
        if high - low > OUTLIER_GAP_OCTAVES
        and high + _MIN_EXPONENT > math.log2(MIN_OUTLIER)
        and counts[: low + 1].sum() >= MIN_USUAL_VALUES
    )
    top = int(next(gaps, used[-1]) if array.dtype.kind in "fc" else used[-1])
    squares = counts[: top + 1] * np.exp2(2.0 * (np.arange(top + 1) - top))
    mean_square = squares.sum() / (array.size - counts[top + 1 :].sum())
    typical = math.ldexp(0.7 * math.sqrt(mean_square), top + _MIN_EXPONENT)
    if top == used[-1]:
        return Magnitudes(math.inf, typical or 1.0)
    return Magnitudes(math.ldexp(1.0, top + _MIN_EXPONENT), max(typical, MIN_USUAL_SIZE))


def gap_between(base: Array, other: Array) -> Gap:
    """Compare two arrays of one shape. Places where `base` is not finite are left out."""
    cutoff, typical = magnitudes(base)
    shape = tuple(size for size in base.shape if size > 1)
    shape = shape if len(shape) > 1 else (base.size, 1)
    by_row, by_column, other_squares = [], np.zeros((2, shape[-1])), 0.0
    with np.errstate(all="ignore"):
        for a, b in _chunks(base.reshape(-1, shape[-1]), other.reshape(-1, shape[-1])):
            unit = np.where(np.abs(a) > cutoff, np.abs(a), typical)
            a, b = (np.where(np.isfinite(a), each / unit, 0) for each in (a, b))
            squares = np.square(np.abs([a, a - b]))
            by_row.append(squares.sum(axis=2))
            by_column += squares.sum(axis=1)
            other_squares += float(np.square(np.abs(b)).sum())
        rows = np.concatenate(by_row, axis=1)
        leading = rows.reshape(2, *shape[:-1])
        axes = range(1, leading.ndim)
        channels = (leading.sum(axis=tuple(set(axes) - {axis})) for axis in axes)
        local = max(_worst_slice(each, base.size) for each in (rows, by_column, *channels))
    norms = (*by_column.sum(axis=1), other_squares)
    base_norm, apart, other_norm = (min(math.sqrt(each), MAX_MEASURE) for each in norms)
    return Gap(base_norm, other_norm, apart, local)


def top_class_measures(base: Array, other: Array) -> Measures:
    """Measure how far the top class moved, in two tables with a row of scores for each case.

    `top1` is how far below its row's top `base` puts the class that `other` chose, so a tie gives
    zero. `swing` is how far a difference of this size could have moved it. Both are fractions of
    the top's lead over its row's mean, so an offset that all scores share hides nothing.
    """
    cutoff, found = magnitudes(base).cutoff, {"top1": 0.0, "swing": 0.0}
    with np.errstate(all="ignore"):
        for a, b in _chunks(base, other):
            is_usual = np.isfinite(a) & (np.abs(a) <= cutoff)
            counts = np.maximum(is_usual.sum(axis=1), 1)
            top, chosen = (a[np.arange(len(a)), each.argmax(axis=1)] for each in (a, b))
            lead = np.abs(top - np.where(is_usual, a, 0).sum(axis=1) / counts) + TIE * np.abs(top)
            noise = np.sqrt(np.square(np.where(is_usual, a - b, 0)).sum(axis=1) / counts)
            for name, sizes in (("top1", top - chosen), ("swing", 2 * noise)):
                largest = np.nan_to_num(sizes / lead, nan=0.0, posinf=MAX_MEASURE).max()
                found[name] = max(found[name], float(largest))
    return found


def distribution_measures(base: Array, other: Array) -> Measures:
    """Compare two arrays as samples, regardless of their shapes and of their values' order."""
    cutoff = magnitudes(base).cutoff
    ours, theirs = (_sample(each, cutoff) for each in (base, other))
    length = _log_ratio(base.size, other.size)
    if not (ours.size and theirs.size):
        return dict.fromkeys(("scale", "distribution"), _log_ratio(ours.size, theirs.size)) | {
            "length": length
        }
    with np.errstate(all="ignore"):
        unit = float(np.abs(ours).max()) or 1.0
        ours, theirs = ours / unit, theirs / unit
        moved = _rms(np.quantile(ours, QUANTILES) - np.quantile(theirs, QUANTILES))
        scales = (_log_ratio(_rms(ours), _rms(theirs)), _log_ratio(ours.std(), theirs.std()))
    distribution = moved / (_rms(ours) or 1.0)
    return {"scale": max(scales), "distribution": min(MAX_MEASURE, distribution), "length": length}


def _worst_slice(squares: Array, total: int) -> float:
    """Return the largest relative error among equal slices, from their two sums of squares."""
    floor = 1 + QUIET_SLICE**2 * total / squares.shape[1]  # a single value is set against 1
    return min(math.sqrt((squares[1] / (squares[0] + floor)).max()), MAX_MEASURE)


def _chunks(*tables: Array) -> Iterator[list[Array]]:
    """Yield the same rows of each table, a few at a time and in double precision."""
    rows, wide = max(1, CHUNK // max(1, tables[0].shape[1])), np.result_type(*tables, np.float64)
    for start in range(0, len(tables[0]), rows):
        yield [table[start : start + rows].astype(wide) for table in tables]


def _sample(array: Array, cutoff: float) -> Array:
    values = array.reshape(-1)
    if values.size > SAMPLED_VALUES:
        values = values[np.sort(np.random.default_rng(0).integers(0, values.size, SAMPLED_VALUES))]
    values = np.abs(values) if values.dtype.kind == "c" else values.astype(np.float64)
    return values[np.isfinite(values) & (np.abs(values) <= cutoff)]


def _rms(values: Array) -> float:
    return math.sqrt(np.square(values).mean())


def _log_ratio(a: float, b: float) -> float:
    if a == b:
        return 0.0
    return abs(math.log(a) - math.log(b)) if a > 0 and b > 0 else math.inf
