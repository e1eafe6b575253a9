"""The cases that `builtin:ops` and `builtin:ops/NAME` stand for."""

import functools
import json
from pathlib import Path
from typing import NamedTuple

from compare.builtin import catalog
from compare.errors import Error, suggest


class Case(NamedTuple):
    name: str
    operator: str
    ranges: dict[str, list[float]]  # value ranges, for the inputs that need one

    @property
    def address(self) -> str:
        return f"builtin:ops/{self.name}"


def cases_at(address: str, origin: str) -> list[Case]:
    """Return the cases at a `builtin:ops` address, or nothing for any other address."""
    suite, _, name = address.lower().partition("/")
    if suite != "builtin:ops":
        return []
    cases = _read(catalog.ops_index())
    if name and name not in cases:
        hint = suggest(name, (case.name for case in cases.values()))
        raise Error(f"{origin}: builtin:ops has no case '{address.partition('/')[2]}'; {hint}")
    return [cases[name]] if name else list(cases.values())


@functools.cache
def _read(index: Path) -> dict[str, Case]:
    return {
        name.lower(): Case(name, **rest) for name, rest in json.loads(index.read_text()).items()
    }
