"""Model entries, from a config, the command line or a list file."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from compare.config import files, secrets
from compare.config.schema import ModelKeys, rows_of, validate
from compare.errors import Error
from compare.records.jobs import FILE_KEYS
from compare.records.recordings import RECORDING
from compare.worker.registry import KINDS

MAX_LIST_DEPTH = 20
YAML_SUFFIXES = (".yaml", ".yml")
TEXT_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", "")
MODEL_SUFFIXES = {runtime: kind.suffixes.split() for runtime, kind in KINDS.items()}
_ANY_SUFFIX = "|".join(re.escape(s) for each in MODEL_SUFFIXES.values() for s in each)
# Paths can hold spaces, so the first column ends at a closing quote or after a model's suffix.
_FIRST_COLUMN = re.compile(
    rf"""["'](.+?)["'](?=[\s,;]|$)|(\w+://\S+|.+?\.py:[\w.]+|builtin:[\w*/]+(?:\.\w+)?|.+?(?:{_ANY_SUFFIX})(?=[\s,;]|$))""",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Entry:
    keys: ModelKeys
    written: str  # the path before `${VAR}` was expanded, which is what identifies a model
    base: Path
    origin: str  # where it was written, for errors
    from_text_list: bool = False
    templates: secrets.Templates = field(default_factory=dict)

    def shown(self, key: str, text: str) -> str:
        """Put `${VAR}` back into a text that came from one of the entry's keys."""
        return secrets.unexpander(self.templates[key])(text) if key in self.templates else text


def is_address(path: str) -> bool:
    return bool(re.match(r"builtin:|[a-z]\w+://", path, re.IGNORECASE))


def read_entries(
    items: list[Any], base: Path, origin: str, inherited: Sequence[str] = ()
) -> list[Entry]:
    """Return the entries of `items`, with every list file among them read in its place.

    `inherited` are the texts with `${VAR}` that led to `base`.
    """
    return _entries([(item, origin) for item in items], base, (), set(), inherited)


def _entries(
    items: list[tuple[Any, str]],
    base: Path,
    parents: tuple[Path, ...],
    read: set[Path],
    inherited: Sequence[str],
    text: bool = False,
) -> list[Entry]:
    entries: list[Entry] = []
    for data, origin in ((row, origin) for item, origin in items for row in rows_of(item)):
        templates = _templates(data, inherited)
        keys = validate(ModelKeys, files.expand_variables(data, origin), origin)
        list_file = _list_file(keys.path, base)
        if list_file is None:
            entries.append(Entry(keys, data["path"], base, origin, text, templates))
        elif len(data) > 1:
            raise Error(f"{origin}: {keys.path} is a list, so put its models' keys inside it")
        elif list_file.resolve() in parents:
            raise Error(f"{origin}: {keys.path} includes itself; remove that line")
        elif len(parents) >= MAX_LIST_DEPTH:
            raise Error(
                f"{origin}: lists are nested past the limit of {MAX_LIST_DEPTH}; flatten them"
            )
        elif list_file not in read:
            read.add(list_file)
            within = (*parents, list_file.resolve())
            entries += _read_list(list_file, within, read, templates.get("path", ()))
    return entries


def _templates(data: Any, inherited: Sequence[str]) -> secrets.Templates:
    """Register an entry's secrets, and return its texts with `${VAR}` by key."""
    if not isinstance(data, dict):
        return {}
    secrets.register_keys(data)
    found = secrets.templates_in(data)
    found |= {key: [*found[key], *inherited] for key in (*FILE_KEYS, "custom_ops") if key in found}
    return {key: templates for key, templates in found.items() if templates}


def _list_file(path: str, base: Path) -> Path | None:
    if is_address(path):
        return None
    file = files.local_path(path, base)
    if os.path.isfile(file / RECORDING):
        return file / RECORDING
    suffix = os.path.splitext(path)[1].lower()
    is_a_list = suffix in YAML_SUFFIXES + TEXT_SUFFIXES and (suffix or file.is_file())
    return file if is_a_list else None


def _read_list(
    path: Path, parents: tuple[Path, ...], read: set[Path], inherited: Sequence[str]
) -> list[Entry]:
    if path.suffix.lower() in YAML_SUFFIXES:
        data = files.read_yaml(path) or []
        if isinstance(data, dict) and list(data) == ["models"]:
            data = data["models"] or []
        if not isinstance(data, list):
            raise Error(f"{path}: expected a list of models, each line starting with `- `")
        items = [(item, f"{path}, model {number}") for number, item in enumerate(data, 1)]
        return _entries(items, path.parent, parents, read, inherited)
    lines = files.read_text(path, files.MAX_LIST_MIB).splitlines()
    items = [
        (column, f"{path}, line {number}")
        for number, line in enumerate(lines, 1)
        if (column := _first_column(line))
    ]
    return _entries(items, path.parent, parents, read, inherited, text=True)


def _first_column(line: str) -> str:
    line = line.strip()
    if line.startswith("#"):
        return ""
    if match := _FIRST_COLUMN.match(line if line[:1] in "\"'" else re.split(r"\s#", line)[0]):
        return match[1] or match[2]
    return re.split(r"\s#|\t", line)[0].strip(" ,;")
