"""What one side answers, when the check of the outputs asks: by running it, or from its store."""

import contextlib
import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compare.errors import Error
from compare.hosts.process import SideFailed
from compare.measure.runners.runner import StartOptions
from compare.measure.runners.worker import WorkerRunner, workers_among
from compare.measure.schedule.loading import started
from compare.measure.schedule.pace import SLOW_S
from compare.models.arrays import Arrays, read_arrays, write_arrays
from compare.models.graphs import read_graph
from compare.models.values import VARIATIONS
from compare.records.samples import Members, Precision, SavedAnswers, Scatter
from compare.stats.outputs import distance, is_constant
from compare.worker.messages import Files

USUAL = ""  # the inputs that were timed, as against a variation of them
REPEATS = 8  # calls in each of two processes, so that a coin toss cannot pass for a constant
MAX_SAVED_MIB = 512


class Answers(ABC):
    """Each method takes the name of a variation, and gives nothing where the side cannot say."""

    bits: int
    inputs_digest: str

    @abstractmethod
    def calls(self, variation: str) -> dict[int, Arrays]:
        """The outputs by the number of the call: the first, and on the usual inputs late ones."""

    @abstractmethod
    def unoptimised(self, variation: str) -> Arrays:
        """The first call's outputs, with the runtime's optimisations off."""

    @abstractmethod
    def scatter(self, variation: str) -> dict[str, Scatter]:
        """How well it repeats each output."""

    @abstractmethod
    def precision(self) -> Precision:
        """The graph's own, which may be slow to read."""

    def unproven(self, variation: str = USUAL) -> set[str]:
        """The outputs that a wrong build could give too: constants, and single values."""
        first = self.calls(variation).get(1, {})
        return {name for name, array in first.items() if array.size == 1 or is_constant(array)}


class LiveAnswers(Answers):
    def __init__(self, runner: WorkerRunner, timed: dict[int, Files]) -> None:
        self.runner, self.bits = runner, runner.traits.bits
        self.inputs_digest = runner.side.inputs.digest()
        self._calls = {USUAL: {call: _opened(files) for call, files in timed.items()}}

    def calls(self, variation: str) -> dict[int, Arrays]:
        if variation not in self._calls:
            self._calls[variation] = dict(enumerate(self._ask(variation, StartOptions()), 1))
        return self._calls[variation]

    def unoptimised(self, variation: str) -> Arrays:
        return next(iter(self._ask(variation, StartOptions(unoptimised=True))), {})

    def scatter(self, variation: str) -> dict[str, Scatter]:
        repeats = 1 if (self.runner.inference_s or 0) >= SLOW_S else REPEATS
        one, two = (self._ask(variation, StartOptions(seed=seed), repeats) for seed in (1, 2))
        first = self.calls(variation).get(1, {})
        # A model that keeps state changes from call to call, and alike in every process.
        processes = [
            *zip(one, two, strict=False),
            *((first, each[0]) for each in (one, two) if each),
        ]
        calls = [(first, each) for each in one + two]
        names = {
            name for each in [first, *one, *two] for name in each
        }  # a sequence's length varies
        return {n: Scatter(_furthest(processes, n), _furthest(calls, n)) for n in sorted(names)}

    def precision(self) -> Precision:
        graph = read_graph(self.runner.side.model.path)
        return graph.precision if graph else "unknown"

    def _ask(self, variation: str, options: StartOptions, repeats: int = 1) -> list[Arrays]:
        """One process's answers. To a variation it gives one: the unproven outputs of its draws."""
        with contextlib.suppress(SideFailed):  # not every model loads unoptimised, or takes these
            if variation == USUAL:
                return self._run(options, [None] * (repeats - 1), with_first=True)
            if draws := self.runner.varied_inputs(variation):
                answers = self._run(options, draws, with_first=False)
                return [{name: _joined(answers, name) for name in self.unproven()}]
        return []

    def _run(
        self, options: StartOptions, feeds: Sequence[Files | None], with_first: bool
    ) -> list[Arrays]:
        with started(
            {self.runner: replace(options, saves_outputs=with_first)}, "alone"
        ) as instances:
            (worker,) = workers_among(instances)
            for files in feeds:
                if files:
                    worker.feed(files)
                worker.answer("inference", saves_outputs=True)
            return list(map(_opened, worker.outputs.values()))


class StoredAnswers(Answers):
    def __init__(self, saved: SavedAnswers) -> None:
        self.saved, self.bits, self.inputs_digest = saved, saved.bits, saved.inputs_digest
        self._arrays = read_arrays(saved.file)

    def calls(self, variation: str) -> dict[int, Arrays]:
        return {call: self._opened(m) for call, m in self.saved.calls.get(variation, {}).items()}

    def unoptimised(self, variation: str) -> Arrays:
        return self._opened(self.saved.unoptimised.get(variation, {}))

    def scatter(self, variation: str) -> dict[str, Scatter]:
        return self.saved.scatter.get(variation, {})

    def precision(self) -> Precision:
        return self.saved.precision

    def _opened(self, members: Members) -> Arrays:
        return {name: self._arrays[member] for name, member in members.items()}


def variations_to_try(sides: Sequence[Answers]) -> list[str]:
    """The variations, up to the first after which no output is left unproven."""
    tried: list[str] = []
    unproven = set.union(*(side.unproven() for side in sides))
    for variation in VARIATIONS:
        if not unproven:
            break
        if all(side.calls(variation) for side in sides):
            tried.append(variation)
            unproven &= set.union(*(side.unproven(variation) for side in sides))
    return tried


def save(answers: Answers, folder: Path, file: str) -> SavedAnswers:
    """Store all that a later comparison may ask. Equal arrays are kept once."""
    if sum(array.nbytes for array in answers.calls(USUAL)[1].values()) > MAX_SAVED_MIB * 2**20:
        raise Error(f"they are over the limit of {MAX_SAVED_MIB} MiB")
    kept: Arrays = {}

    def members(arrays: Arrays) -> Members:
        names = {name: _digest(array) for name, array in arrays.items()}
        kept.update({names[name]: array for name, array in arrays.items()})
        return names

    variations = [USUAL, *variations_to_try([answers])]
    saved = SavedAnswers(
        file=file,
        inputs_digest=answers.inputs_digest,
        precision=answers.precision(),
        bits=answers.bits,
        calls={v: {n: members(a) for n, a in answers.calls(v).items()} for v in variations},
        unoptimised={v: members(answers.unoptimised(v)) for v in variations},
        scatter={v: answers.scatter(v) for v in variations},
    )
    (folder / file).parent.mkdir(exist_ok=True)
    write_arrays(folder / file, kept)
    return saved


def _digest(array: NDArray[Any]) -> str:
    content = hashlib.sha256(np.ascontiguousarray(array).tobytes())
    content.update(f"{array.dtype} {array.shape}".encode())
    return content.hexdigest()[:24]


def _opened(files: Files) -> Arrays:
    return {name: np.load(path, mmap_mode="r") for name, path in files.items()}


def _joined(answers: list[Arrays], name: str) -> NDArray[Any]:
    parts = [each[name].reshape(-1) for each in answers if name in each]
    return np.concatenate(parts) if parts else np.empty(0)


def _furthest(pairs: Iterable[tuple[Arrays, Arrays]], name: str) -> float:
    """The largest error of one output within the pairs. Any other mismatch counts as infinite."""
    furthest = 0.0
    for one, other in pairs:
        if (name in one) != (name in other):
            return math.inf
        if name in one:
            found = distance(one[name], other[name])
            furthest = max(furthest, math.inf if found.mismatch else found.error or 0)
    return furthest
