"""Reads the text of an ONNX Runtime option, for the runtime itself and for its engine."""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from typing import Any

from .adapter import BadOption

BOOLEANS = {"true": True, "yes": True, "on": True, "1": True}
BOOLEANS.update({"false": False, "no": False, "off": False, "0": False})


def short_name(member: str) -> str:
    """Shorten ORT_ENABLE_BASIC to `basic`, and ORT_DISABLE_ALL to `disable_all`."""
    return member.lower().removeprefix("ort_").removeprefix("enable_")


def chosen(key: str, text: str, choices: Mapping[str, Any]) -> Any:
    """Return the value that a text names, by its full name or its short one."""
    values, word = {short_name(name): value for name, value in choices.items()}, short_name(text)
    word = "disable_all" if word in ("disable", "disabled", "none") else word
    if word not in values:
        raise BadOption(f"options.{key} cannot be '{text}'; choose from {', '.join(values)}")
    return values[word]


def whole_number(key: str, text: str) -> int:
    if not text.removeprefix("-").isdecimal():
        raise BadOption(f"options.{key} must be a whole number, not '{text}'")
    return int(text)


def as_entry(text: str) -> str:
    """Spell a session entry, whose flags count as on only if they are "1"."""
    return {"true": "1", "false": "0"}.get(text.lower(), text)


def unknown(runtime: str, key: str, known: Sequence[str]) -> BadOption:
    nearest = difflib.get_close_matches(key, known, n=1, cutoff=0)[0]
    return BadOption(f"{runtime} has no option '{key}'; did you mean '{nearest}'?")
