"""The ways to write `generate`, in a config, on the command line and in Python."""

import re
from typing import Any

from compare.redaction import masked

SHORT = re.compile(
    r"\s*(?:(\d{1,9})\s*,\s*(\d{1,9})|prompt=(.*?)(?:,\s*(\d{1,9}))?)\s*", re.I | re.S
)


def generations(value: Any) -> list[Any]:
    """Split `value` into one item per row. A list of two numbers is a single item."""
    if not isinstance(value, list | tuple):
        return [value]
    is_pair = len(value) == 2 and all(str(each).isdecimal() for each in value)
    return [f"{value[0]},{value[1]}"] if is_pair else list(value)


def generation_keys(value: Any) -> Any:
    """Parse `128,32` or `prompt=TEXT,32` into keys. A map is returned unchanged."""
    if isinstance(value, dict):
        return value
    match = SHORT.fullmatch(",".join(map(str, value)) if isinstance(value, list) else str(value))
    if not match:
        raise ValueError(
            f"{masked(repr(value)):.60} gives no lengths; write the prompt's tokens and the new "
            "ones, as in 128,32, or a text, as in 'prompt=Once upon a time,32'"
        )
    keys = {"prompt_tokens": match[1], "prompt": match[3], "new_tokens": match[2] or match[4]}
    return {key: text for key, text in keys.items() if text is not None}
