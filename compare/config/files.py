"""Reads users' text and YAML files, within limits."""

import os
import re
from pathlib import Path
from typing import Any

import charset_normalizer
from ruamel.yaml import YAML, events
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from compare.errors import Error

# Limit the candidates, or a short file with a few accents is detected as Cyrillic.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
MAX_YAML_MIB = 4
MAX_LIST_MIB = 32
MAX_LOG_MIB = 128
MAX_YAML_DEPTH = 20
MAX_YAML_VALUES = 500_000  # values added by expanding aliases


class NotText(Error):
    pass


def read_text(path: Path, limit_mib: int) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit_mib * 2**20 + 1)
    except OSError as error:
        raise Error(f"{path}: {error.strerror}; check the path") from None
    if len(data) > limit_mib * 2**20:
        raise Error(f"{path}: is over the limit of {limit_mib} MiB; split it, or check the path")
    text = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS).best()
    if text is None:
        raise NotText(f"{path}: is not text; check the path, or save it as UTF-8")
    return str(text)


def local_path(text: str, base: Path) -> Path:
    """Make a path absolute, accepting either slash. Links are kept, since they name models."""
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        raise Error(f"{text}: this locale cannot spell that path; set PYTHONUTF8=1") from None
    return Path(os.path.abspath(base / os.path.expanduser(text.replace("\\", "/"))))


class _TextConstructor(SafeConstructor):
    """Keeps scalars as typed: `3.10` is not 3.1, `1234e5` is no number, and `NO` is a word."""


for _tag in ("int", "float", "bool", "timestamp", "value"):
    _TextConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_scalar)


def read_yaml(path: Path) -> Any:
    return parse_yaml(read_text(path, MAX_YAML_MIB), str(path))


def parse_yaml(text: str, origin: str) -> Any:
    yaml = YAML(typ="safe")
    yaml.Constructor = _TextConstructor
    try:
        _refuse_giants(text, origin)
        return yaml.load(text)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{origin}, line {mark.line + 1}" if mark else origin
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        hint = "check its indentation and quotes"
        if "escape" in problem or "hexadecimal" in problem:
            hint = "put a path with backslashes in single quotes"
        elif "duplicate key" in problem:
            problem, hint = problem.partition(" with value")[0], "keep one of the two"
        raise Error(f"{where}: is not valid YAML ({problem}); {hint}") from None
    except TypeError:
        raise Error(f"{origin}: a key is a map or a list; quote any value with braces") from None


def _refuse_giants(text: str, origin: str) -> None:
    """Check the limits on nesting and aliases from the parser's events, before building values."""
    open_anchors: list[tuple[str | None, int]] = []
    sizes: dict[str, int] = {}
    total = added = 0
    for event in YAML(typ="safe").parse(text):
        total += 1
        if isinstance(event, events.AliasEvent):
            total += sizes.get(event.anchor, 0)
            added += sizes.get(event.anchor, 0)
        elif isinstance(event, events.CollectionStartEvent):
            open_anchors.append((event.anchor, total))
            if event.anchor:  # an alias inside its own anchor would expand forever
                sizes[event.anchor] = MAX_YAML_VALUES + 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start = open_anchors.pop()
            if anchor:
                sizes[anchor] = total - start
        if len(open_anchors) > MAX_YAML_DEPTH:
            raise Error(f"{origin}: is nested past the limit of {MAX_YAML_DEPTH}; flatten it")
        if added > MAX_YAML_VALUES:
            raise Error(
                f"{origin}: holds over {MAX_YAML_VALUES:,} values once its aliases are written "
                "out, which is the limit; use fewer aliases"
            )


def expand_variables(value: Any, origin: str) -> Any:
    """Replace `${VAR}` in every string of a YAML value."""

    def lookup(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise Error(f"{origin}: {match[0]} is not set; export it, or write the value out")
        return os.environ[match[1]]

    if isinstance(value, str):
        return re.sub(r"\$\{(\w+)\}", lookup, value)
    if isinstance(value, list):
        return [expand_variables(item, origin) for item in value]
    if isinstance(value, dict):
        return {key: expand_variables(item, origin) for key, item in value.items()}
    return value
