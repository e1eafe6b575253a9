"""What every format says of native functions. Users' text is not escaped yet."""

import re
from collections.abc import Sequence
from typing import Any

from compare.records.results import FunctionChange
from compare.records.samples import Function
from compare.report.wording import text

MAX_NAME_LENGTH = 90
SIDES = ("the ref", "the target")


def label(function: Function, runtime: str | None = None) -> str:
    library = re.sub(r"\.cpython-[^.]*", "", function.library)
    bits = f", {function.vector_bits}-bit registers" if function.vector_bits else ""
    if function.name:
        return f"{text.shortened(function.name, MAX_NAME_LENGTH)} ({library})"
    if function.is_waiting:
        return f"a thread's idle loop ({library})"
    if function.size is None:
        return f"code without bounds, such as hand-written kernels ({library}{bits})"
    place = f"{function.size:,} bytes at {function.offset:#x}"
    whose = " of its own" if runtime and runtime in library else ""
    return f"an unnamed function{whose} ({library}, {place}{bits})"


def sentences(
    changes: Sequence[FunctionChange], sides: Sequence[str] = SIDES, runtime: str | None = None
) -> list[str]:
    """Describe the one or two functions that gained most time, and the one that lost most."""
    proven = [each for each in changes if each.change]
    grown = [each for each in proven[:2] if each.added_us > max(0, proven[0].added_us / 5)]
    shrunk = [each for each in proven if each.added_us < 0][-1:]
    lines = []
    for each in [*grown, *shrunk]:
        (less, other), (more, side) = sorted(zip((each.ref_us, each.target_us), sides, strict=True))
        rest = "none" if each.change in ("appeared", "vanished") else _duration(less, more)
        lines.append(
            f"{side} spends {_duration(more, more)} in {label(each.function, runtime)}, "
            f"where {other} spends {rest}"
        )
    return lines if lines or not changes else ["no native function's time is proven to differ"]


def markdown_table(changes: Sequence[FunctionChange]) -> str:
    rows = [
        [
            text.markdown(label(each.function)),
            *map(text.figure, (each.ref_us, each.target_us)),
            text.signed(each.added_us),
            each.change or "",
        ]
        for each in changes
    ]
    header = ["function", "ref us", "target us", "added us", "change"]
    return text.markdown_table(header, rows, range(1, 4))


def fields(each: FunctionChange) -> dict[str, Any]:
    """Return a function's fields for report.json and repro.json."""
    known = ("name", "library", "offset", "size", "vector_bits")
    return {key: getattr(each.function, key) for key in known} | {
        "ref_us": round(each.ref_us, 3),
        "target_us": round(each.target_us, 3),
        "change": each.change,
    }


def _duration(us: float, like: float) -> str:
    return text.duration(us / 1000, like / 1000)
