"""How far one side's outputs are from the other's, or from those that were expected."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compare.records.jobs import Role
from compare.records.mismatch import Mismatch
from compare.records.outputs import Measures, OutputError
from compare.stats.measures import (
    MAX_MEASURE,
    distribution_measures,
    gap_between,
    top_class_measures,
)
from compare.worker.messages import FORM

STRICTEST = 1e-4  # the relative L2 error that float32's rounding stays within
OVERFLOW = 1e10  # no healthy output has many different values past this
ALL_MEASURES = ("error", "local", "top1", "swing", "scale", "distribution", "length")
SCORES = re.compile(r"logit|prob|score|softmax|class|pred", re.IGNORECASE)
LABELS = re.compile(r"label|class|pred|argmax", re.IGNORECASE)
FEATURES = re.compile(r"embed|hidden|feature|pool|box|audio|wave|present|state", re.IGNORECASE)

Arrays = Mapping[str, NDArray[Any]]


class Distance(NamedTuple):
    """The fields of an OutputError that two arrays give."""

    error: float | None = None
    mismatch: Mismatch | None = None
    changed: float | None = None
    step: float | None = None
    cosine: float | None = None
    local: float | None = None  # the error of the worst row or channel


def errors_between(
    base: Arrays,
    other: Arrays,
    side: Role,
    against: Literal["ref", "expected"],
    needs_classes: bool = False,
) -> list[OutputError]:
    """An error for each output. With `needs_classes`, any float may be taken for scores."""
    errors = []
    if FORM in base and FORM in other and base[FORM] != other[FORM]:
        errors.append(OutputError(FORM, side, against, mismatch=Mismatch("form")))
    # Two results of one form are no evidence by that alone: both may be empty.
    base, other = ({k: v for k, v in each.items() if k != FORM} for each in (base, other))
    names = matched(base, other)
    naming = {name for name, array in base.items() if _names_classes(name, array)}
    if needs_classes and not naming:
        naming = {name for name, array in base.items() if _width(array) > 1 or not _is_real(array)}
    for name, array in base.items():
        if name not in names:
            errors.append(OutputError(name, side, against, mismatch=Mismatch("missing")))
            continue
        found = _error_of(names[name], array, other[names[name]], has_classes=name in naming)
        overflow = overflow_of(array) if against == "ref" else None
        errors.append(replace(found, side=side, against=against, overflow=overflow))
    if against == "ref":  # a sequence that grew has changed its shape; a new output is no fault
        extra = [name for name in other if name not in names.values() and name.endswith("]")]
        errors += [OutputError(name, side, against, mismatch=Mismatch("extra")) for name in extra]
    return errors


def matched(base: Arrays, other: Arrays) -> dict[str, str]:
    """The name in `other` for each in `base` that has one. Renamed ones go by position."""
    renamed = [name for name in base if name not in other]
    spare = [name for name in other if name not in base]
    return {name: name for name in base if name in other} | dict(zip(renamed, spare, strict=False))


def distance(base: NDArray[Any], other: NDArray[Any]) -> Distance:
    """Return the relative L2 error, or why there is none. A shared constant has neither."""
    if base.shape != other.shape:
        return Distance(mismatch=Mismatch("shape", list(other.shape), list(base.shape)))
    if base.dtype.kind in "US" or other.dtype.kind in "US":
        wrong = int(np.sum(base.astype(str) != other.astype(str)))
        return Distance(None, Mismatch("strings", [wrong], [base.size])) if wrong else Distance(0)
    is_vector = other.dtype.kind in "fc" and base.size > 1
    if np.array_equal(base, other):  # the usual case
        return Distance() if is_constant(base) else Distance(0, cosine=1.0 if is_vector else None)
    if not np.array_equal(base[np.isinf(base)], other[np.isinf(base)]):
        return Distance(mismatch=Mismatch("lost infinity"))
    if (np.isfinite(base) & ~np.isfinite(other)).any():
        return Distance(mismatch=Mismatch("new NaN"))
    gap = gap_between(base, other)
    error = min(gap.apart / (gap.base or 1.0), MAX_MEASURE)  # an all-zero base has no scale
    cosine = _cosine(gap.base, gap.other, gap.apart)
    if other.dtype.kind in "biu":
        changed = int(np.count_nonzero(base != other)) / base.size
        if other.dtype.kind == "b" or other.dtype.itemsize > 2:
            return Distance(error, None, changed)
        step = float(np.abs(base.astype(np.float32) - other).max())
        return Distance(error, None, changed, step, cosine, gap.local)
    if error <= STRICTEST and is_constant(base):
        return Distance()
    return Distance(error, cosine=cosine if is_vector else None, local=gap.local)


def measures_of(found: OutputError) -> Measures:
    """Return all of an error's measures. One that a mismatch leaves undefined is infinite."""
    if found.mismatch:
        return dict.fromkeys(ALL_MEASURES, math.inf) | found.measures
    return {"error": found.error or 0.0} | found.measures


def measures_between(name: str, base: NDArray[Any], other: NDArray[Any]) -> Measures:
    return measures_of(_error_of(name, base, other, _names_classes(name, base)))


def largest_measures(pairs: Sequence[tuple[Arrays, Arrays]]) -> dict[str, Measures]:
    """Return the largest value of each measure within any of the pairs, for each output."""
    largest: dict[str, Measures] = defaultdict(dict)
    for one, other in pairs:
        for name in one.keys() | other.keys():
            found = dict.fromkeys(ALL_MEASURES, math.inf)
            if name in one and name in other:
                found = measures_between(name, one[name], other[name])
            largest[name] |= {k: max(v, largest[name].get(k, 0.0)) for k, v in found.items()}
    return dict(largest)


def overflow_of(array: NDArray[Any]) -> float | None:
    """Return an array's peak if its values have overflowed. A mask's one huge value has not."""
    if array.dtype.kind != "f" or float(np.abs(array).max(initial=0)) <= OVERFLOW:
        return None
    if 2 * np.count_nonzero(np.isnan(array) | np.isposinf(array)) > array.size:
        return math.inf
    sizes = np.abs(array[np.isfinite(array)]).astype(np.float64)
    huge = np.unique(sizes[sizes > OVERFLOW])
    return float(huge[-1]) if len(huge) >= min(3, array.size) else None


def _error_of(name: str, base: NDArray[Any], other: NDArray[Any], has_classes: bool) -> OutputError:
    fields = (found := distance(base, other))._asdict()
    measures: Measures = {"local": local} if (local := fields.pop("local")) else {}
    is_reshaped = found.mismatch and found.mismatch.kind == "shape"
    if (found.error or is_reshaped) and not {base.dtype.kind, other.dtype.kind} & {"U", "S"}:
        measures |= distribution_measures(base, other)
    if has_classes and not (is_reshaped or (found.mismatch and _is_real(base))):
        if _is_real(base) and base.size:
            base, other = (each.reshape(-1, _width(each)) for each in (base, other))
            measures |= top_class_measures(base, other) if found.error else {}
            base, other = base.argmax(axis=1), other.argmax(axis=1)
        fields |= {"rows": base.size, "rows_changed": int(np.count_nonzero(base != other))}
    return OutputError(name, "target", "ref", measures=measures, **fields)


def is_constant(array: NDArray[Any]) -> bool:
    """Whether its several values are all the same, or it has no finite one."""
    values = array.reshape(-1)
    if values.dtype.kind in "fc":
        values = values[np.isfinite(values)]
    return not values.size or (array.size > 1 and bool((values == values[0]).all()))


def _cosine(a: float, b: float, apart: float) -> float:
    """Of the angle between two vectors, from their lengths and the distance between them."""
    if not (a and b):
        return float(a == b)
    excess = (apart - abs(a - b)) / a * ((apart + abs(a - b)) / b)
    return min(1.0, max(-1.0, 1 - excess / 2))


def _is_real(array: NDArray[Any]) -> bool:
    return array.dtype.kind == "f"


def _width(array: NDArray[Any]) -> int:
    """How many values make a row: the size of the last axis that has several."""
    rows_apart = array.shape[1:] if array.ndim > 1 else array.shape
    return next((size for size in reversed(rows_apart) if size > 1), 1)


def _names_classes(name: str, array: NDArray[Any]) -> bool:
    """Whether an output looks like classes' scores, or like their labels."""
    if not _is_real(array):
        return bool(LABELS.search(name)) and not name.endswith(".keys")
    is_table = (
        array.ndim <= 2 or array.size == len(array) * _width(array) == len(array) * array.shape[1]
    )
    return _width(array) > 1 and bool(
        SCORES.search(name) or (is_table and not FEATURES.search(name))
    )
