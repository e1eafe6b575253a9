"""`--shape`, `--inputs`, `--generate` and `--tolerance`: an entry's keys, for every model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from compare.config.builds import as_text
from compare.config.files import local_path
from compare.config.generations import generations
from compare.config.model_lists import Entry
from compare.config.rule import split_commas
from compare.config.schema import ModelKeys, validate
from compare.errors import Error

Settings = Sequence[str | Mapping[str, Any]]


def model_options(
    shape: Settings, inputs: Sequence[Any], tolerance: Settings, generate: Sequence[Any]
) -> dict[str, Any]:
    """The keys that were given, checked as an entry's are. `generate` is a list, a row each."""
    given = {
        "shapes": ("--shape", {k: v for each in shape for k, v in _shapes(each).items()}),
        "inputs": ("--inputs", [str(local_path(str(each), Path.cwd())) for each in inputs]),
        "tolerance": ("--tolerance", {k: v for each in tolerance for k, v in _terms(each).items()}),
    }
    keys = {key: _checked(key, value, option) for key, (option, value) in given.items() if value}
    rows = [_checked("generate", each, "--generate") for each in generations(as_text(generate))]
    return keys | ({"generate": rows} if rows else {})


def with_options(entry: Entry, options: Mapping[str, Any]) -> list[Entry]:
    changed = dict(options)
    if "shapes" in options:
        changed["shapes"] = (entry.keys.shapes or {}) | options["shapes"]
    if "inputs" in options and entry.keys.inputs:
        changed["expected"] = None  # those are the answers to other requests
    rows = [changed | {"generate": each} for each in options.get("generate", ())] or [changed]
    return [replace(entry, keys=entry.keys.model_copy(update=row)) for row in rows]


def _checked(key: str, value: Any, option: str) -> Any:
    return getattr(validate(ModelKeys, {"path": "any", key: value}, option), key)


def _shapes(given: str | Mapping[str, Any]) -> dict[str, Any]:
    """`batch=1,length=8..256` or `x=[1,3,224,224]`, whose brackets are optional."""
    if isinstance(given, Mapping):
        return as_text(given)
    shapes = {}
    for item in re.split(r",(?=[^,]*=)", given):
        name, _, text = item.rpartition("=")
        if not name:
            raise Error(f"--shape {given}: expected NAME=SIZE, as in sequence_length=8..256")
        sizes = re.split(r"[,x]", text.strip(" []"))
        shapes[name.strip()] = sizes if len(sizes) > 1 or "[" in text else sizes[0]
    return shapes


def _terms(given: str | float | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return as_text(given)
    items = (item.rpartition("=") for item in split_commas(str(given)))
    return {name.lower() or "error": value for name, _, value in items}
