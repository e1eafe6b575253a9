"""Lists the files of a model, where the onnx package may not be installed."""

from __future__ import annotations

import mmap
import os
import re

from .watcher import CannotRecord

WEIGHTS_SUFFIXES = {".xml": ".bin", ".pdmodel": ".pdiparams"}
EXTERNAL_DATA_KEY = b"\n\x08location\x12"  # the protobuf bytes that precede a weights file's name


def files_of(path: str, suffix: str, weights_folder: str | None = None) -> dict[str, str]:
    """Return the paths of a model and its weights, by the names that a copy must give them."""
    stem = os.path.splitext(path)[0]
    name = re.sub(r"[^\w.-]+", "_", os.path.basename(stem), flags=re.ASCII).strip("._-") or "model"
    files = {name + suffix: path}
    if suffix in WEIGHTS_SUFFIXES and os.path.isfile(stem + WEIGHTS_SUFFIXES[suffix]):
        files[name + WEIGHTS_SUFFIXES[suffix]] = stem + WEIGHTS_SUFFIXES[suffix]
    for weights in _external_data(path) if suffix == ".onnx" else ():
        if os.path.isabs(weights) or ".." in re.split(r"[/\\]", weights):
            raise CannotRecord(f"its weights are outside its folder, at {weights}")
        source = os.path.join(weights_folder or os.path.dirname(path), weights)
        if not os.path.isfile(source):
            raise CannotRecord(f"its weights, {weights}, did not come from a file")
        files[weights] = source
    return files


def _external_data(path: str) -> set[str]:
    names = set()
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        at = data.find(EXTERNAL_DATA_KEY)
        while at >= 0:
            at += len(EXTERNAL_DATA_KEY)
            length, at = data[at], at + 1
            if length >= 0x80:  # a varint of two bytes
                length, at = length - 0x80 + 0x80 * data[at], at + 1
            names.add(os.fsdecode(data[at : at + length]))
            at = data.find(EXTERNAL_DATA_KEY, at)
    return names
