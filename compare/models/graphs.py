"""Reads a model's graph, and lists the files that make up a model."""

import functools
import os
import re
import shutil
from pathlib import Path

from compare import redaction
from compare.config.cache import file_version
from compare.hosts import child
from compare.models import ir_graph
from compare.records.graphs import Graph
from compare.worker.watch.model_files import EXTERNAL_DATA_KEY, WEIGHTS_SUFFIXES

log = redaction.logger(__name__)

FIRST_GGUF_PART = re.compile(r"(.+)-00001-of-(\d{5})(\.gguf)", re.IGNORECASE)
CHUNK = 2**20
READ_HERE_BYTES = 32 * 2**20  # a larger file is read in a child process, which takes a second


def read_graph(path: str) -> Graph | None:
    """Read the graph. Return None if we cannot parse the format, or the file is broken."""
    return _read(path, file_version(path))


@functools.lru_cache(maxsize=4)
def _read(path: str, _version: tuple[int, ...]) -> Graph | None:
    suffix = Path(path).suffix.lower()
    try:
        if suffix == ".onnx":
            return read_onnx(path)
        if suffix == ".xml":
            return ir_graph.read(path)
    except Exception as error:  # a graph can be malformed in any way
        log.debug("%s: cannot read the graph: %s", path, error)  # the runtime reports the error
    return None


def read_onnx(path: str, keep_constant: bool = False) -> Graph:
    if os.path.getsize(path) > READ_HERE_BYTES:
        return child.call("models.onnx_graph", "read", path, keep_constant)
    from compare.models import onnx_graph

    return onnx_graph.read(path, keep_constant)


def weight_files(path: str) -> list[str]:
    """List the names of the weights files beside a model."""
    return _weight_files(path, file_version(path))


@functools.cache
def _weight_files(path: str, _version: tuple[int, ...]) -> list[str]:
    suffix = Path(path).suffix.lower()
    if suffix in WEIGHTS_SUFFIXES:
        return [Path(path).with_suffix(WEIGHTS_SUFFIXES[suffix]).name]
    if split := FIRST_GGUF_PART.fullmatch(Path(path).name):
        stem, count, ending = split.groups()
        return [f"{stem}-{part:05}-of-{count}{ending}" for part in range(2, int(count) + 1)]
    # Reading the graph is slow, and most files can be ruled out without that.
    graph = read_graph(path) if suffix == ".onnx" and holds(path, EXTERNAL_DATA_KEY) else None
    return graph.weight_files if graph else []


def size_of(path: str) -> int:
    """Return the size in bytes of a model and its weights."""
    return sum(file.stat().st_size for file in _files_of(path))


def copy_model(path: str, folder: Path) -> Path:
    """Copy a model and its weights to `folder`, under the stem `model`."""
    source = Path(path)
    copy = folder / f"model{source.suffix.lower()}"
    shutil.copyfile(source, copy)
    for name in weight_files(path):
        to = (
            copy.with_suffix(Path(name).suffix)
            if copy.suffix in WEIGHTS_SUFFIXES
            else folder / name
        )
        if (source.parent / name).is_file() and to.resolve().is_relative_to(folder.resolve()):
            to.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source.parent / name, to)
    return copy


def copy_with_links(path: str, folder: Path) -> Path:
    """Copy a model as `copy_model` does, but keep each file that is a symbolic link a link.

    A runtime may refuse weights whose real place is outside the model's folder.
    """
    files, source = _files_of(path), Path(path)
    if not any(file.is_symlink() for file in files):
        return copy_model(path, folder)
    places = list(dict.fromkeys(file.resolve().parent for file in files))
    for file in files:
        name, real = os.path.relpath(file, source.parent), file.resolve()
        if ".." not in Path(name).parts:
            copy = folder / "model" / name
            content = folder / f"files{places.index(real.parent)}" / real.name
            for each in (copy, content) if file.is_symlink() else (copy,):
                each.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, content if file.is_symlink() else copy)
            if file.is_symlink():
                copy.symlink_to(os.path.relpath(content, copy.parent))
    return folder / "model" / source.name


def warm_page_cache(path: str) -> None:
    """Read a model's files once, so that neither side waits for the disk."""
    buffer = bytearray(CHUNK)
    for each in _files_of(path):
        with each.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def _files_of(path: str) -> list[Path]:
    files = [Path(path), *(Path(path).parent / name for name in weight_files(path))]
    return [file for file in files if file.is_file()]


def holds(path: str, marker: bytes) -> bool:
    with open(path, "rb") as file:
        tail = b""
        while chunk := file.read(CHUNK):
            if marker in chunk or marker in tail + chunk[: len(marker)]:
                return True
            tail = chunk[-len(marker) :]
    return False
