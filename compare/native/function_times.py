"""Sums samples by function, and finds which functions of two builds are the same."""

import bisect
import contextlib
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from compare.native.library import Library, Stretch
from compare.native.perf_script import Region
from compare.records.jobs import ROLES, Role
from compare.records.samples import Function, rounded

GENERATED = "generated code"
MIN_SHARE = 0.002  # functions under this share of the time on both sides are dropped
ALIKE = 0.85  # unnamed functions that share this fraction of instructions are the same function
WAITING = 0.25  # a function is an idle loop if this fraction of its samples follow a pause
MAX_INSTRUCTION_LENGTH = 15
LIBRARY_VERSION = re.compile(r"(-[0-9a-f]{8})?(\.cpython-[^.]*)?\.so.*|[\d.]+$")


class FunctionTimes:
    """One side's time by function, over several processes."""

    def __init__(self, libraries: dict[str, Library | None]) -> None:
        self._libraries = libraries  # by path, shared with the other side
        self._functions: dict[str, Function] = {}
        self._us: list[Counter[str]] = []
        self.instructions: dict[str, Counter[str]] = {}  # of unnamed functions, by key

    @classmethod
    def of_both_sides(cls) -> "dict[Role, FunctionTimes]":
        libraries: dict[str, Library | None] = {}
        return {role: cls(libraries) for role in ROLES}

    def add(
        self, addresses: Iterable[int], us_each: float, files: list[Region], kernels: list[Region]
    ) -> None:
        """Add one process's samples. Each sample stands for `us_each` of an inference."""
        by_stretch: dict[tuple[str, Stretch], Counter[int]] = {}
        counts: Counter[str] = Counter()
        files, kernels = sorted(files), sorted(kernels)
        for address, count in Counter(addresses).items():
            file, kernel = _region_at(files, address), _region_at(kernels, address)
            if file and not kernel and (library := self._library(file.name)):
                own = library.address_of(address - file.start + file.offset)
                by_stretch.setdefault((file.name, library.stretch_at(own)), Counter())[own] = count
            else:
                counts[self._known(_outside_libraries(file, kernel))] += count
        for (path, stretch), samples in by_stretch.items():
            counts[self._known(self._described(path, stretch, samples))] += samples.total()
        self._us.append(Counter({key: count * us_each for key, count in counts.items()}))

    @property
    def functions(self) -> list[Function]:
        return [
            replace(function, us=[rounded(each[key]) for each in self._us])
            for key, function in self._functions.items()
        ]

    def _known(self, function: Function) -> str:
        if function.key not in self._functions or function.is_waiting:
            self._functions[function.key] = function
        return function.key

    def _library(self, path: str) -> Library | None:
        if path not in self._libraries:
            self._libraries[path] = None
            with contextlib.suppress(ValueError):
                self._libraries[path] = Library(path) if os.path.isfile(path) else None
        return self._libraries[path]

    def _described(self, path: str, stretch: Stretch, samples: Counter[int]) -> Function:
        library, file = self._libraries[path], os.path.basename(path)
        assert library
        family = LIBRARY_VERSION.sub("", file)
        # a gap may hold kernels for several CPUs, so inspect only those that ran
        if stretch.is_gap:
            ran = (library.instructions(at, at + MAX_INSTRUCTION_LENGTH)[:1] for at in samples)
            bits = max((each.vector_bits for first in ran for each in first), default=0)
            return Function(f"{family} gap {bits}", None, file, vector_bits=bits or None)
        code = library.instructions(stretch.start, stretch.end)
        mnemonics = [each.mnemonic for each in code if each.mnemonic != "nop"]
        # Key by name alone, since a build may rename a library. Without a name, key by the code.
        key = stretch.name or f"{family} {zlib.crc32(' '.join(mnemonics).encode()):08x}"
        if not stretch.name:
            self.instructions[key] = Counter(mnemonics)
        paused = sum(count for at, count in samples.items() if library.follows_a_pause(at))
        return Function(
            key,
            stretch.name,
            file,
            offset=stretch.start,
            size=stretch.end - stretch.start,
            vector_bits=max((each.vector_bits for each in code), default=0) or None,
            is_waiting=paused > WAITING * samples.total(),
        )


def matched(sides: dict[Role, FunctionTimes]) -> dict[Role, list[Function]]:
    """Return each side's significant functions. Matching functions get the same key."""
    found = {role: sides[role].functions for role in ROLES}
    large = {role: _large(found[role]) for role in ROLES}
    ref_keys, target_keys = ({each.key for each in found[role]} for role in ROLES)
    gone = {k: code for k, code in sides["ref"].instructions.items() if k not in target_keys}
    keys: dict[str, str] = {}
    for key in (key for key in large["target"] if key not in ref_keys):
        if code := sides["target"].instructions.get(key):
            nearest = max(gone, key=lambda old: _likeness(gone[old], code), default=None)
            if nearest and _likeness(gone[nearest], code) >= ALIKE:
                keys[key] = nearest
                del gone[nearest]
    found["target"] = [replace(f, key=keys.get(f.key, f.key)) for f in found["target"]]
    kept = {*large["ref"], *_large(found["target"])}
    return {role: [each for each in found[role] if each.key in kept] for role in ROLES}


def _large(functions: Sequence[Function]) -> list[str]:
    """Return the keys of the functions above the minimum share, largest first."""
    least = MIN_SHARE * sum(sum(each.us) for each in functions)
    by_time = sorted(functions, key=lambda each: -sum(each.us))
    return [each.key for each in by_time if sum(each.us) > least]


def _likeness(one: Counter[str], other: Counter[str]) -> float:
    return (one & other).total() / max(1, (one | other).total())


def _region_at(regions: list[Region], address: int) -> Region | None:
    at = bisect.bisect(regions, address, key=lambda region: region.start)
    return regions[at - 1] if at and address < regions[at - 1].end else None


def _outside_libraries(file: Region | None, kernel: Region | None) -> Function:
    if kernel:
        return Function(kernel.name, kernel.name, GENERATED)
    where = os.path.basename(file.name) if file and "anon" not in file.name else GENERATED
    return Function(where, None, where)
