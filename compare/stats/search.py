"""Where in a row of builds a change came in, from noisy readings of how much of it each has."""

import math
from collections.abc import Callable
from typing import NamedTuple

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
