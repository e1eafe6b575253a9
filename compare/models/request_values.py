"""Hands a request to the user's own code, as the user gave it. worker/user_code.py reads it."""

import json
from pathlib import Path
from typing import Any

from compare.models.arrays import ARRAYS_FOLDER
from compare.models.request_lines import value_on
from compare.records.jobs import Model


def write_request(model: Model, file: Path) -> str:
    """Write the only request of a model: a line's value, a file's path, or named arrays."""
    path = model.inputs if isinstance(model.inputs, str) else None
    request: tuple[str, Any] = ("value", path)
    if path and model.request_lines:
        request = ("value", value_on(path, model.request_lines[0]))
    elif path and (not model.is_function or ARRAYS_FOLDER in Path(path).parts):
        request = ("arrays", path)
    file.write_text(json.dumps(request), encoding="utf-8")
    return str(file)
