"""A cure, as words and as lines to paste. Users' text is not escaped yet."""

import json

from compare.diagnose.findings import ConfigKeys, Cure, Repro
from compare.report.wording import figures, text


def in_brief(keys: ConfigKeys) -> str:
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


def config_lines(keys: ConfigKeys) -> list[str]:
    """Format config changes as YAML, with JSON values, which are valid YAML."""
    lines = []
    for key, value in keys.items():
        if isinstance(value, dict):
            names = {k: k if k.replace(".", "_").isidentifier() else json.dumps(k) for k in value}
            lines += [f"{key}:", *(f"  {names[k]}: {json.dumps(v)}" for k, v in value.items())]
        else:
            lines.append(f"{key}: {json.dumps(value)}")
    return lines


def code_lines(cure: Cure) -> list[str]:
    variables = [
        f"os.environ.pop({name!a}, None)" if value is None else f"os.environ[{name!a}] = {value!a}"
        for name, value in cure.keys.get("env", {}).items()
    ]
    if not variables:
        return cure.code
    return ["import os", "", *variables, "# Only now import the runtime.", *cure.code]


def cost(found: Repro, cure: Cure) -> str:
    """Describe the cure's effect on the whole model's speed, and anything that it makes worse."""
    result, main = cure.result, cure.result.main or ""
    cured, uncured = result.metrics[main], found.model.metrics.get(main)
    words = f"With it, the whole model's {main} is {figures.change_with_interval(cured)} against "
    words += "the ref"
    if uncured and uncured.ratio and cured.ratio and uncured.count > 1:
        words += f", and {text.change(cured.ratio / uncured.ratio)} against the target without it"
    if result.verdict == "regressed":
        words += f". That leaves {text.names(result.because)} regressed"
    if result.outputs.verdict != "match":
        words += f". Its outputs are {result.outputs.verdict}"
    return f"{words}."


def none_found(found: Repro) -> str:
    tried = text.counted(len(found.tried), "change")
    if found.untried:
        return (
            f"No cure yet: time ran out after {tried} to the target's settings, with "
            f"{found.untried:,} to go; raise --max-time."
        )
    return f"No cure: none of {tried} to the target's settings removes it."


def tried_in_brief(found: Repro) -> str:
    """List the names of the settings that were tried."""
    names = [
        name
        for keys, _ in found.tried
        for key, value in keys.items()
        for name in (value if isinstance(value, dict) else [key])
    ]
    return f"Tried: {', '.join(dict.fromkeys(names))}." if names else ""
