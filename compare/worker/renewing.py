"""Gives a generated input other values at each step, for the price of a copy.

Step N has the input's values moved up by N rows of spare ones. Those come from the same rule, so
they are valid too. Drawing every value again would take as long as a small network's call.
"""

from __future__ import annotations

from typing import Any

import numpy as np


class Spares:
    def __init__(self, path: str) -> None:
        self._rows = np.load(path)
        self._lap, self._values = 0, self._rows.reshape(-1)

    def renewed(self, array: Any, step: int) -> Any:
        """Return a new array for a step, which is at least 1."""
        lap, row = divmod(step - 1, len(self._rows))
        if lap != self._lap:  # shuffled, so that no step repeats one of an earlier lap
            rows = np.random.default_rng(lap).permutation(self._rows) if lap else self._rows
            self._lap, self._values = lap, rows.reshape(-1)
        moved = (row + 1) * self._rows.shape[1]
        parts = array.reshape(-1)[moved:], self._values[max(0, moved - array.size) : moved]
        return np.concatenate(parts).reshape(array.shape)
