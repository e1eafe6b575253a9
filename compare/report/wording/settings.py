"""Changes to a config, as words and as lines to paste. Users' text is not escaped yet."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from compare.report.wording import text

Keys = Mapping[str, Any]


def in_brief(keys: Keys) -> str:
    """Describe config changes on one line, much as `--set` takes them."""

    def setting(key: str, value: object) -> str:
        if value is None:
            return f"{key} unset"
        return f"{key}={text.names(value) if isinstance(value, list) else value}"

    flat: dict[str, object] = {}
    for key, value in keys.items():
        is_map = isinstance(value, dict)
        flat |= {f"{key}.{k}": v for k, v in value.items()} if is_map else {key: value}
    return " and ".join(setting(*item) for item in flat.items())


def config_lines(keys: Keys) -> list[str]:
    """Format config changes as YAML, with JSON values, which are valid YAML."""
    lines = []
    for key, value in keys.items():
        if isinstance(value, dict):
            names = {k: k if k.replace(".", "_").isidentifier() else json.dumps(k) for k in value}
            lines += [f"{key}:", *(f"  {names[k]}: {json.dumps(v)}" for k, v in value.items())]
        else:
            lines.append(f"{key}: {json.dumps(value)}")
    return lines


def code_lines(keys: Keys, code: Sequence[str]) -> list[str]:
    """Put the changes to the environment before the code that loads a model."""
    variables = [
        f"os.environ.pop({name!a}, None)" if value is None else f"os.environ[{name!a}] = {value!a}"
        for name, value in keys.get("env", {}).items()
    ]
    if not variables:
        return list(code)
    return ["import os", "", *variables, "# Only now import the runtime.", *code]
