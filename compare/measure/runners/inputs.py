"""One model's input files. They are made once, for the first side to ask, and shared."""

import hashlib
import math
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compare.errors import Error
from compare.hosts.process import SideFailed
from compare.models.digests import file_digest
from compare.models.inputs import make_inputs
from compare.models.values import Draw
from compare.records.graphs import InputSpec
from compare.records.jobs import Model, Role
from compare.records.requests import Request
from compare.records.samples import Input

# Draws per variation. Small inputs need several, since each exercises little of a model.
DRAWS = 8
LARGE_DRAWS = 2
LARGE_VALUES = 10_000
# Limits on a stream's input files on disk.
KEPT_REQUESTS = 512
KEPT_BYTES = 64 * 2**20


class Inputs:
    """The inputs of one request."""

    def __init__(self, folder: Path, draw: Draw | None = None) -> None:
        self.folder, self._draw = folder, draw
        self._made: dict[str, tuple[Input, Path]] = {}
        self._spares: dict[str, Callable[[], NDArray[Any] | None]] = {}
        self._bytes = 0
        self._varied: dict[str, list[Inputs]] = {}
        self._by_request: dict[Request, Inputs] = {}

    def varied(self, variation: str) -> list["Inputs"]:
        """Return other draws of the same shapes, which both sides also share."""
        if variation not in self._varied:
            is_large = sum(math.prod(each.shape) for each in self.described) > LARGE_VALUES
            self._varied[variation] = [
                Inputs(self._new_folder(), Draw(variation, number))
                for number in range(1, 1 + (LARGE_DRAWS if is_large else DRAWS))
            ]
        return self._varied[variation]

    def of_requests(self, requests: Sequence[Request]) -> list["Inputs"]:
        """Return the inputs of the coming requests. Earlier ones may be deleted to make room."""
        kept = self._by_request
        if len(kept) > KEPT_REQUESTS or sum(each._bytes for each in kept.values()) > KEPT_BYTES:
            for request in kept.keys() - requests:
                shutil.rmtree(kept.pop(request).folder, ignore_errors=True)
        for request in requests:
            if request not in kept:
                kept[request] = Inputs(self._new_folder())
        return [kept[request] for request in requests]

    def digest(self) -> str:
        """Hash the values, regardless of their names and order."""
        digests = sorted(file_digest(path) for _, path in self._made.values())
        return hashlib.sha256("".join(digests).encode()).hexdigest()[:32]

    @property
    def described(self) -> list[Input]:
        return [each for each, _ in self._made.values()]

    def for_side(self, role: Role, model: Model, specs: list[InputSpec]) -> list[tuple[Input, str]]:
        """Return each of `specs` with a .npy file, in this side's name and type."""
        try:
            if specs and not self._made:
                self._make(model, specs)
        except Error as error:
            raise SideFailed(role, "inputs", str(error)) from None
        files = []
        for spec, name in self._matched(role, specs):
            made, path = self._made[name]
            dtype = spec.dtype or made.dtype
            if dtype != made.dtype:
                values, path = np.load(path), path.with_suffix(f".{role}.npy")
                np.save(path, values.astype(dtype))
            files.append((replace(made, name=spec.name, dtype=dtype), str(path)))
        return files

    def spares_for(self, role: Role, specs: list[InputSpec]) -> dict[str, str]:
        """Return a file of more values for each generated input that may change between calls."""
        files = {}
        for spec, name in self._matched(role, specs):
            made, path = self._made[name]
            if (values := self._spares[name]()) is not None:
                files[spec.name] = str(path.with_suffix(f".{role}.spares.npy"))
                np.save(files[spec.name], values.astype(spec.dtype or made.dtype))
        return files

    def _matched(self, role: Role, specs: list[InputSpec]) -> Iterator[tuple[InputSpec, str]]:
        """Yield each spec with its input's name. Those that a conversion renamed go by position."""
        unnamed = [name for name in self._made if name not in {spec.name for spec in specs}]
        for spec in specs:
            if spec.name not in self._made and not unnamed:
                raise SideFailed(role, "inputs", f"the other side has no input '{spec.name}'")
            yield spec, spec.name if spec.name in self._made else unnamed.pop(0)

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def _make(self, model: Model, specs: list[InputSpec]) -> None:
        for position, (name, fed) in enumerate(make_inputs(model, specs, self._draw).items()):
            path = self.folder / f"input-{position}.npy"
            np.save(path, np.asarray(fed.values, order="C"))
            dtype, shape = specs[position].dtype or fed.values.dtype.name, list(fed.values.shape)
            self._made[name] = Input(name, dtype, shape, fed.defaulted, fed.guess), path
            self._spares[name] = fed.spares
            self._bytes += fed.values.nbytes
