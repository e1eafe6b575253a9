"""A bounded sample of one model's requests in one process, which is always up to date on disk.

It holds the smallest request, the largest, and a uniform draw from all of them.
"""

from __future__ import annotations

import json
import os
import random
from typing import Any, Callable

import numpy as np

DRAWN = 30
MAX_BYTES = 256 * 2**20  # large requests get fewer draws
# A request that passes an end by this factor is saved, even if saving has used up its time.
NEW_END = 1.25
SMALL = 2**14  # values in a request
STALE = 1.02  # a process that is killed loses no more of its counts than this factor

ABOUT = "about.json"  # each request lies beside it, as SIZE-CALL.npz


class Sample:
    def __init__(self, folder: str, about: dict[str, Any]) -> None:
        self._folder, self._about = folder, about
        self._calls, self._seconds, self._written = 0, 0.0, (0, 0.0)
        self._kept: dict[str | int, tuple[int, int]] = {}  # a size and a call, by end or by draw
        self._draws, self._random = DRAWN, random.Random(0)
        self.write_counts()

    def count(self, seconds: float) -> None:
        self._calls, self._seconds = self._calls + 1, self._seconds + seconds
        if self._calls > STALE * self._written[0] or self._seconds > STALE * self._written[1]:
            self.write_counts()

    def offer(self, size: int, arrays: Callable[[], dict[str, Any]], has_time: bool) -> None:
        """Save the request that was counted last, if the sample has a place for it."""
        kept, places = self._kept, list[Any]()
        has_time |= size <= SMALL and self._calls <= self._draws  # these few cost little in all
        margin = 1 if has_time else NEW_END
        if not kept or size * margin < kept["least"][0]:
            places.append("least")
        if not kept or size > kept["most"][0] * margin:
            places.append("most")
        if has_time or not kept:
            drawn = max(0, len(kept) - 2)
            draw = drawn if drawn < self._draws else self._random.randrange(self._calls)
            places += [draw] if draw < self._draws else []
        if not places:
            return
        self._save(self._file((size, self._calls)), arrays())
        replaced = {kept[place] for place in places if place in kept}
        kept.update(dict.fromkeys(places, (size, self._calls)))
        for request in replaced.difference(kept.values()):
            os.unlink(self._file(request))

    def write_counts(self) -> None:
        self._written, path = (self._calls, self._seconds), os.path.join(self._folder, ABOUT)
        with open(f"{path}.new", "w", encoding="utf-8") as file:
            file.write(json.dumps({**self._about, "calls": self._calls, "seconds": self._seconds}))
        os.replace(f"{path}.new", path)

    def _file(self, request: tuple[int, int]) -> str:
        return os.path.join(self._folder, "{}-{}.npz".format(*request))

    def _save(self, path: str, arrays: dict[str, Any]) -> None:
        import zipfile

        size = 0
        with zipfile.ZipFile(f"{path}.new", "w") as archive:
            for name, value in arrays.items():
                array = np.asarray(value)
                size += array.nbytes
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, array.astype(str) if array.dtype == object else array)
        os.replace(f"{path}.new", path)
        self._draws = min(self._draws, max(1, MAX_BYTES // (size or 1)))
