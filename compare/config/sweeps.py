"""`--sweep KEY=A,B,C`: the settings of each target."""

import itertools
import math
import re
from collections.abc import Sequence

from compare.config.builds import shown_setting
from compare.errors import Error

AUTO = "auto"
MAX_TARGETS = 64
_VALUE = re.compile(r"(?:\[[^\]]*\]|\{[^}]*\}|[^,])+")  # a list or a map keeps its commas


def swept_settings(sweeps: Sequence[str], targets: int) -> list[tuple[str, ...]]:
    """List every combination of the values as `KEY=VALUE`s.

    Without a sweep, there is one, empty.
    """
    by_key: dict[str, list[str]] = {}
    for sweep in sweeps:
        key, _, text = sweep.partition("=")
        key = key.strip().removeprefix("target.")
        values = [each.strip() for each in _VALUE.findall(text) if each.strip()]
        sweep = shown_setting(sweep)
        if not (key and values):
            raise Error(f"--sweep {sweep}: expected KEY=A,B,C, such as threads=1,2,4; or {AUTO}")
        if key.startswith("ref."):
            raise Error(f"--sweep {sweep}: there is one ref; sweep the target, and --set the ref")
        by_key.setdefault(key, []).extend(f"{key}={value}" for value in values)
    axes = [list(dict.fromkeys(settings)) for settings in by_key.values()]
    if (count := targets * math.prod(map(len, axes))) > MAX_TARGETS:
        raise Error(f"{count:,} targets are past the limit of {MAX_TARGETS}; give fewer")
    return list(itertools.product(*axes))
