"""How far one side's outputs are from the other's, or from those that were expected."""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compare.records.jobs import Role
from compare.records.mismatch import Mismatch
from compare.records.outputs import OutputError

STRICTEST = 1e-4  # the relative L2 error that float32's rounding stays within
CHUNK = 2**20  # elements; an output can be as large as its model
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


def errors_between(
    base: Arrays,
    other: Arrays,
    side: Role,
    against: Literal["ref", "expected"],
    needs_classes: bool = False,
) -> list[OutputError]:
    """An error for each output. With `needs_classes`, any float may be taken for scores."""
    names, errors = matched(base, other), []
    naming = {name for name, array in base.items() if _names_classes(name, array)}
    if needs_classes and not naming:
        naming = {name for name, array in base.items() if _width(array) > 1 or not _is_real(array)}
    for name, array in base.items():
        if name not in names:
            errors.append(OutputError(name, side, against, mismatch=Mismatch("missing")))
            continue
        theirs = other[names[name]]
        found = distance(array, theirs)
        has_rows = name in naming and array.shape == theirs.shape
        rows = _rows(array, theirs) if has_rows and not (found.mismatch and _is_real(array)) else {}
        errors.append(OutputError(names[name], side, against, **found._asdict(), **rows))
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
    """The relative L2 error, or why there is none. Neither, if both are one constant."""
    if base.shape != other.shape:
        return Distance(mismatch=Mismatch("shape", list(other.shape), list(base.shape)))
    base, other = base.reshape(-1), other.reshape(-1)
    if base.dtype.kind in "US" or other.dtype.kind in "US":
        wrong = int(np.sum(base.astype(str) != other.astype(str)))
        return Distance(None, Mismatch("strings", [wrong], [base.size])) if wrong else Distance(0)
    wide = np.result_type(base, other, np.float64)
    error = norm = other_norm = step = 0.0
    is_same = np.array_equal(base, other)  # the usual case, in which no length matters
    for start in range(0, 0 if is_same else base.size, CHUNK):
        a, b = (each[start : start + CHUNK].astype(wide) for each in (base, other))
        finite = np.isfinite(a)
        if not finite.all():
            if not np.array_equal(a[np.isinf(a)], b[np.isinf(a)]):
                return Distance(mismatch=Mismatch("lost infinity"))
            a, b = a[finite], b[finite]
        if not np.isfinite(b).all():
            return Distance(mismatch=Mismatch("new NaN"))
        gaps = np.abs(a - b)
        error, step = math.hypot(error, _norm(gaps)), float(gaps.max(initial=step))
        norm, other_norm = math.hypot(norm, _norm(a)), math.hypot(other_norm, _norm(b))
    relative = min(error / (norm or 1.0), 1e300)  # an all-zero base has no scale: use the error
    if other.dtype.kind in "biu" and (wrong := int(np.count_nonzero(base != other))):
        is_narrow = other.dtype.kind != "b" and other.dtype.itemsize <= 2
        cosine = _cosine(norm, other_norm, error) if is_narrow else None
        return Distance(relative, None, wrong / base.size, step if is_narrow else None, cosine)
    if relative <= STRICTEST and is_constant(base):
        return Distance()
    is_vector = other.dtype.kind in "fc" and base.size > 1
    return Distance(relative, cosine=_cosine(norm, other_norm, error) if is_vector else None)


def is_constant(array: NDArray[Any]) -> bool:
    """Whether its several values are all the same, or it has no finite one."""
    values = array.reshape(-1)
    if values.dtype.kind in "fc":
        values = values[np.isfinite(values)]
    return not values.size or (array.size > 1 and bool((values == values[0]).all()))


def _norm(values: NDArray[Any]) -> float:
    """Scaled, since squares can overflow; and without BLAS, whose threads would spin."""
    sizes = np.abs(values)
    largest = float(sizes.max(initial=0.0))
    return largest and largest * math.sqrt(np.square(sizes / largest).sum())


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


def _rows(base: NDArray[Any], other: NDArray[Any]) -> dict[str, Any]:
    if _is_real(base) and base.size:
        base, other = (each.reshape(-1, _width(each)).argmax(axis=1) for each in (base, other))
    return {"rows": base.size, "rows_changed": int(np.count_nonzero(base != other))}
