"""The work that a pair of processes does, and that a metric requires of a pair."""

from dataclasses import dataclass
from typing import Literal, get_args

# From the cheapest to the most faithful. together: side by side, untimed. sliced: in alternate
# 5 ms slices. alone: one process starts and loads, and then the other.
Loading = Literal["together", "sliced", "alone"]
_LOADINGS: tuple[Loading, ...] = get_args(Loading)


@dataclass(frozen=True, slots=True)
class Work:
    """The defaults are the cheapest pair: fork, load, and run the model once."""

    fresh: bool = False  # new interpreters, and not forks
    loading: Loading = "together"
    timed: bool = False  # the sides warmed up, and took turns
    calls: int = 0  # the minimum number of timed calls per side
    is_long: bool = False  # its turns go on for as long as they may, so that a rare stall recurs
    unsliced: bool = False  # its timed calls ran whole

    def __or__(self, other: "Work") -> "Work":
        """Return the cheapest work that covers both."""
        return Work(
            fresh=self.fresh or other.fresh,
            loading=max(self.loading, other.loading, key=_LOADINGS.index),
            timed=self.timed or other.timed,
            calls=max(self.calls, other.calls),
            is_long=self.is_long or other.is_long,
            unsliced=self.unsliced or other.unsliced,
        )

    def covers(self, other: "Work") -> bool:
        return (
            self.fresh >= other.fresh
            and _LOADINGS.index(self.loading) >= _LOADINGS.index(other.loading)
            and self.timed >= other.timed
            and self.calls >= other.calls
            and self.is_long >= other.is_long
            and self.unsliced >= other.unsliced
        )
