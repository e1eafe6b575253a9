"""Searches with costly trials: bisecting a row of builds, and minimising a list."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

Item = TypeVar("Item")

MIN_PART = 0.25  # steps smaller than this fraction of the whole change are ignored


class Level(NamedTuple):
    """How much of a change a build has: 0 at the good end, and 1 at the bad end."""

    part: float
    error: float = 0.0


def find_steps(count: int, level_of: Callable[[int], Level | None]) -> list[tuple[int, int]]:
    """Find the neighbours between which the level rises. `level_of` returns None to skip one.

    Both halves are searched if both rise, or if the readings cannot tell which one rises.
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
                or (rise > MIN_PART and (rise > 2 * error or max(rises) - rise < 2 * sum(errors)))
                for step in between(*half)
            ]
        return [(low, high)]

    return between(0, Level(0), count - 1, Level(1))


def minimise(items: Sequence[Item], will_do: Callable[[list[Item]], bool]) -> list[Item]:
    """Drop items, last first, until no single item can be dropped. At least one is kept.

    `will_do` is called on ever smaller lists, and each list that it accepts is reduced further.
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
