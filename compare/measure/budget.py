"""The time that one model may take: `--max-time`."""

import time


class Budget:
    """With no limit, it allows anything."""

    def __init__(self, limit_s: float | None = None) -> None:
        self._limit_s, self._started = limit_s, time.monotonic()

    @property
    def spent_s(self) -> float:
        return time.monotonic() - self._started

    @property
    def left_s(self) -> float | None:
        return self._limit_s and max(self._limit_s - self.spent_s, 1e-3)

    def share(self, part: float) -> "Budget":
        """A budget of that part of what is left."""
        return Budget(self.left_s and part * self.left_s)

    def allows(self, seconds: float = 0.0) -> bool:
        """Whether work that takes this long would end in time."""
        return not self._limit_s or self.spent_s + seconds <= self._limit_s
