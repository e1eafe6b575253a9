"""Which request each step of a stream takes.

The order jumps about by the golden ratio. So any few steps in a row span all of the sizes, and no
request comes twice until every one has come.
"""

import bisect
import itertools
import math
from collections.abc import Iterator

from compare.records.jobs import Model, SizeRange
from compare.records.requests import Request

# The fraction of each range that one step advances by. They are irrational, so that two ranges do
# not repeat together.
STRIDES = ((math.sqrt(5) - 1) / 2, math.sqrt(2) - 1, math.sqrt(3) - 1, math.sqrt(7) - 2)
SURVEYED_STEPS = 4096

Focus = tuple[int, int] | list[str] | None  # a range of sizes, or the labels of some requests


class Stream:
    """The order of a model's requests. Step 0 has the median size."""

    def __init__(self, model: Model) -> None:
        self._labels = model.request_labels
        # Inputs with the same range on the same axis, such as ids and their mask, vary together.
        self._together: dict[object, list[SizeRange]] = {}
        for each in model.ranges:
            tie = each.key if each.axis is None else (each.axis, each.min, each.max)
            self._together.setdefault(tie, []).append(each)
        self._ranges = [group[0] for group in self._together.values()]
        sizes = model.request_sizes or [0] * len(self._labels)
        self._by_size = sorted(range(len(sizes)), key=sizes.__getitem__)
        self._file_sizes = sizes
        self.count = len(sizes) or math.prod(each.count for each in self._ranges)
        self.size_name = model.size_name or " x ".join(map(_name, self._ranges))
        surveyed = range(min(self.count, SURVEYED_STEPS))
        self._sizes = sorted(self.at(step).size for step in surveyed)

    def at(self, step: int) -> Request:
        if self._by_size:
            return self._file(self._by_size[_place(step, self.count, 0)])
        places = (_place(step, each.count, number) for number, each in enumerate(self._ranges))
        return self._sized([e.min + at for e, at in zip(self._ranges, places, strict=True)])

    def from_step(self, first: int, focus: Focus = None) -> Iterator[Request]:
        """Yield requests endlessly from step `first`, only those in `focus` if that is given."""
        if isinstance(focus, list):
            return itertools.cycle(filter(None, map(self.named, focus)))
        requests = map(self.at, itertools.count(first))
        return (each for each in requests if not focus or focus[0] <= each.size <= focus[1])

    def named(self, label: str) -> Request | None:
        requests = itertools.chain(self.to_check(2), map(self.at, range(SURVEYED_STEPS)))
        return next((each for each in requests if each.label == label), None)

    def rank(self, size: int) -> float:
        """Return the fraction of requests that are smaller, counting equal sizes as half."""
        below, up_to = bisect.bisect_left(self._sizes, size), bisect.bisect(self._sizes, size)
        return (below + up_to) / 2 / len(self._sizes)

    def ends(self) -> list[Request]:
        """Return the smallest and the largest request that the ranges allow."""
        return [self._sized([getattr(e, end) for e in self._ranges]) for end in ("min", "max")]

    def to_check(self, max_sizes: int) -> list[Request]:
        """List the requests whose outputs are checked: all the user's, or a sample of the sizes."""
        if self._by_size:
            return list(map(self._file, range(self.count)))
        return list(dict.fromkeys([*self.ends(), *map(self.at, range(max_sizes - 2))]))

    def _file(self, index: int) -> Request:
        return Request(self._labels[index], self._file_sizes[index], index)

    def _sized(self, sizes: list[int]) -> Request:
        groups = list(zip(self._together.values(), sizes, strict=True))
        label = ",".join(f"{_name(group[0])}={size}" for group, size in groups)
        chosen = tuple((each, size) for group, size in groups for each in group)
        return Request(label, math.prod(sizes), chosen=chosen)


def _name(each: SizeRange) -> str:
    return each.key if each.axis is None else f"{each.key}[{each.axis}]"


def _place(step: int, count: int, number: int) -> int:
    """Return the step's index among `count` values.

    Range `number` shifts at each lap, so that the ranges form new combinations.
    """
    ideal = round(count * STRIDES[number % len(STRIDES)])
    nearby = (ideal + sign * offset for offset in range(count) for sign in (1, -1))
    stride = next(each for each in nearby if math.gcd(each, count) == 1)
    return (count // 2 + step * stride + number * (step // count)) % count
