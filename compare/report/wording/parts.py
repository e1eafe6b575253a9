"""Says where a function's time goes, and which part changed. Users' text is not escaped yet."""

from compare.records.results import Comparison, ModelResult, PartResult
from compare.report.wording import text

MAX_PARTS = 6


def changed(model: ModelResult) -> list[str]:
    """Describe each part that got slower, if the function did."""
    lines = [
        f"slower {_place(part)}: {_times(part)}, {_change(part)}" for part in model.guilty_parts
    ]
    if lines and all(part.verdict == "unchanged" for part in model.parts if part.is_a_model):
        lines[0] += (
            "; its models are unchanged, so look at its own code and the packages that it calls"
        )
    return lines


def overview(model: ModelResult) -> str:
    """Give the time of the parts that `changed` does not."""
    rest = [part for part in model.parts if part not in model.guilty_parts]
    largest = sorted(rest, key=lambda part: (part.is_a_model, -part.ref_ms))[:MAX_PARTS]
    said = [
        f"{_place(part)} {_times(part)}"
        + (f" ({part.verdict})" if part.verdict in ("regressed", "improved") else "")
        for part in rest
        if part in largest
    ]
    more = [f"{len(rest) - len(largest):,} more"] if len(rest) > len(largest) else []
    return f"time {'; '.join(said + more)}" if said else ""


def total_time(comparison: Comparison) -> list[str]:
    if (total := comparison.total_time) is None:
        return []
    words = f"the application's time in its models: {text.change(total.ratio)}"
    words += f" ({text.interval(total.low, total.high)})" if total.low else ""
    return [
        words if total.share > 0.995 else f"{words}, for the {total.share:.0%} that was compared"
    ]


def _place(part: PartResult) -> str:
    return f"in {part.name}" if part.is_a_model else part.name


def _times(part: PartResult) -> str:
    like = max(part.ref_ms, part.target_ms)
    times = " -> ".join(text.duration(ms, like) for ms in (part.ref_ms, part.target_ms))
    calls = " -> ".join(dict.fromkeys(f"{n:.3g}" for n in (part.ref_calls, part.calls)))
    return f"{times} for {calls} calls" if part.is_a_model and calls != "1" else times


def _change(part: PartResult) -> str:
    return text.change(part.target_ms / part.ref_ms) if part.ref_ms else "which is new"
