"""The interface that a model format implements so that its models can be cut."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from compare.diagnose.cuts.outline import Op, Outline
from compare.models.graphs import CHUNK

ALIGNMENT = 4096  # so that a runtime can map a weight


class InputType(NamedTuple):
    """The type and shape of a cut's input. A size is None if it varies between requests."""

    dtype: np.dtype[Any]
    shape: list[int | None]


class Span(NamedTuple):
    """Where a weight's bytes are."""

    file: Path
    offset: int
    size: int

    def chunks(self) -> Iterator[bytes]:
        with self.file.open("rb") as source:
            source.seek(self.offset)
            for done in range(0, self.size, CHUNK):
                yield source.read(min(CHUNK, self.size - done))

    def checksum(self) -> int:
        total = 0
        for chunk in self.chunks():
            total = zlib.crc32(chunk, total)
        return total


class WeightsFile:
    """Copies weights from file to file in chunks, so that no weight is held in memory."""

    def __init__(self, file: BinaryIO, alignment: int) -> None:
        self._file, self._alignment = file, alignment
        self._offsets: dict[Span, int] = {}

    def add(self, span: Span) -> int:
        """Copy a weight, and return its offset in the new file."""
        if span not in self._offsets:
            self._file.write(bytes(-self._file.tell() % self._alignment))
            self._offsets[span] = self._file.tell()
            self._file.writelines(span.chunks())
        return self._offsets[span]


class Source(ABC):
    """A model's file, opened to be cut."""

    outline: Outline

    @abstractmethod
    def write(self, outline: Outline, fed: Mapping[str, InputType], folder: Path) -> Path:
        """Write a part of the model as a model of its own. `fed` describes its tensor inputs."""

    @abstractmethod
    def attributes(self, op: Op) -> dict[str, str]:
        """Return a node's attributes as text."""

    @abstractmethod
    def weight(self, op: Op) -> tuple[str, int] | None:
        """Return a weight's type and shape as text, and its checksum. None for any other op."""
