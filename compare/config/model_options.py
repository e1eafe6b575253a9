"""The options that give an entry's key to every model, such as `--shape` and `--inputs`."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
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
from compare.records.options import Options

Terms = Sequence[str | Mapping[str, Any]]
Row = dict[str, Any]  # a size for each name

MAX_SHAPE_ROWS = 256


def model_options(options: Options) -> dict[str, Any]:
    """Return the keys that were given, checked as an entry's are.

    `shapes` and `generate` are lists, with an item for each row that a model gets.
    """
    shape, inputs, tolerance = options.shape, options.inputs, options.tolerance
    given = {
        "inputs": ("--inputs", [str(local_path(str(each), Path.cwd())) for each in inputs]),
        "tolerance": ("--tolerance", {k: v for each in tolerance for k, v in _terms(each).items()}),
        "rate": ("--rate", options.rate is not None and str(options.rate)),
        "score": ("--score", options.score and str(local_path(options.score, Path.cwd()))),
    }
    keys = {key: _checked(key, value, option) for key, (option, value) in given.items() if value}
    rows = {
        "shapes": [_checked("shapes", each, "--shape") for each in _shape_rows(shape)],
        "generate": [
            _checked("generate", g, "--generate") for g in generations(as_text(options.generate))
        ],
    }
    return keys | {key: values for key, values in rows.items() if values}


def with_options(entry: Entry, options: Mapping[str, Any]) -> list[Entry]:
    if not options:
        return [entry]
    changed = dict(options)
    if "inputs" in options and entry.keys.inputs:
        changed["expected"] = None  # the entry's expected outputs belong to its own inputs
    own = entry.keys.shapes or {}
    shapes = [{"shapes": own | each} for each in options.get("shapes", ())] or [{}]
    generate = [{"generate": each} for each in options.get("generate", ())] or [{}]
    rows = (changed | shape | row for shape in shapes for row in generate)
    return [replace(entry, keys=entry.keys.model_copy(update=row)) for row in rows]


def swept_shape(setting: str) -> Row:
    """Parse one `NAME=SIZE` of `--sweep shapes.NAME`."""
    row = _checked("shapes", dict(_shapes(setting)), "--sweep")
    if ".." in str(list(row.values())):
        raise Error(f"--sweep shapes.{setting}: takes no range; give sizes, as in 1,4,16")
    return row


def _checked(key: str, value: Any, option: str) -> Any:
    return getattr(validate(ModelKeys, {"path": "any", key: value}, option), key)


def _shape_rows(given: Terms) -> list[Row]:
    """Turn the `--shape` options into rows, keeping the sizes of each option together.

    Options that share a name are alternatives. Options with no name in common are combined.
    """
    groups: list[list[Row]] = []
    for row in (row for each in given for row in _rows_of_option(each)):
        sharing = [group for group in groups if any(row.keys() & other for other in group)]
        groups = [group for group in groups if group not in sharing]
        groups.append([*itertools.chain(*sharing), row])
    return _combinations([_filled(group) for group in groups]) if groups else []


def _rows_of_option(given: str | Mapping[str, Any]) -> list[Row]:
    by_name: dict[str, list[Row]] = {}
    for name, size in _shapes(given):
        by_name.setdefault(name, []).append({name: size})
    return _combinations(list(by_name.values())) if by_name else []


def _filled(rows: list[Row]) -> list[Row]:
    """Give a row the names that it lacks, from the first row that has them. Drop repeated rows."""
    firsts: Row = {}
    for row in rows:
        firsts |= {name: size for name, size in row.items() if name not in firsts}
    filled = [firsts | row for row in rows]
    return [row for index, row in enumerate(filled) if row not in filled[:index]]


def _combinations(groups: list[list[Row]]) -> list[Row]:
    if (count := math.prod(map(len, groups))) > MAX_SHAPE_ROWS:
        raise Error(f"--shape: {count:,} rows are past the limit of {MAX_SHAPE_ROWS}; give fewer")
    return [
        {name: size for row in rows for name, size in row.items()}
        for rows in itertools.product(*groups)
    ]


def _shapes(given: str | Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Parse `batch=1,length=8..256` or `x=[1,3,224,224]`, whose brackets are optional."""
    if isinstance(given, Mapping):
        yield from as_text(given).items()
        return
    for item in re.split(r",(?=[^,]*=)", given):
        name, _, text = item.rpartition("=")
        if not name:
            raise Error(f"--shape {given}: expected NAME=SIZE, as in sequence_length=8..256")
        sizes = re.split(r"[,x]", text.strip(" []"))
        yield name.strip(), sizes if len(sizes) > 1 or "[" in text else sizes[0]


def _terms(given: str | float | Mapping[str, Any]) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return as_text(given)
    items = (item.rpartition("=") for item in split_commas(str(given)))
    return {name.lower() or "error": value for name, _, value in items}
