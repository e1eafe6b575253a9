"""Searches that cost a trial a step: where in a row a change came in, and what little keeps it."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")

LEAST_PART = 0.25  # of the whole change; a smaller step is not looked for


class Level(NamedTuple):
    """0 is the good end, and 1 the bad."""

    part: float
    error: float = 0.0


def find_steps(count: int, level_of: Callable[[int], Level | None]) -> list[tuple[int, int]]:
    """The neighbours that the level rises between, in order. None means that one has no level.

    Both halves are followed wherever both rise, or the readings cannot tell which does.
    """

    def between(low: int, at_low: Level, high: int, at_high: Level) -> list[tuple[int, int]]:
        for middle in sorted(range(low + 1, high), key=lambda index: abs(2 * index - low - high)):
            if (level := level_of(middle)) is None:
                continue
            halves = (low, at_low, middle, level), (middle, level, high, at_high)
            rises = [b.part - a.part for _, a, _, b in halves]
            errors = [math.hypot(a.error, b.error) for _, a, _, b in halves]
            return [
                step
                for half, rise, error in zip(halves, rises, errors, strict=True)
                if rise == max(rises)
                or (rise > LEAST_PART and (rise > 2 * error or max(rises) - rise < 2 * sum(errors)))
                for step in between(*half)
            ]
        return [(low, high)]

    return between(0, Level(0), count - 1, Level(1))


def minimise(items: Sequence[Item], will_do: Callable[[list[Item]], bool]) -> list[Item]:
    """Drop items, the last ones first, until no single one can go. The last one stays.

    `will_do` is asked of ever smaller lists, and each that it accepts is the base of the next.
    """
    kept, size = list(items), len(items)
    while len(kept) > 1:
        size, before = max(1, min(size, len(kept)) // 2), len(kept)
        for end in range(len(kept), 0, -size):
            rest = kept[: max(0, end - size)] + kept[end:]
            if rest and will_do(rest):
                kept = rest
        if size == 1 and len(kept) == before:
            break
    return kept
