"""What one side answers, when the check of the outputs asks: by running it, or from its store."""

import contextlib
import hashlib
import math
import shutil
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compare.errors import Error
from compare.hosts.process import SideFailed
from compare.measure.budget import Budget
from compare.measure.runners.runner import StartOptions
from compare.measure.runners.worker import WorkerRunner, workers_among
from compare.measure.schedule.loading import started
from compare.measure.schedule.pace import SLOW_S
from compare.models.arrays import Arrays, add_array
from compare.models.graphs import read_graph
from compare.models.stream import Request
from compare.models.values import VARIATIONS
from compare.records.outputs import Members, Precision, SavedAnswers, Scatter
from compare.stats.distances import distance, is_constant
from compare.worker.messages import Files

USUAL = ""  # the inputs that were timed, as against a variation of them
REPEATS = 8  # calls in each of two processes, so that a coin toss cannot pass for a constant
MAX_SAVED_MIB = 512


class Answers(ABC):
    """A `case` is a variation's name or a request's label. Where a side cannot say, it is empty."""

    bits: int
    inputs_digest: str

    @abstractmethod
    def calls(self, case: str) -> dict[int, Arrays]:
        """The outputs by the number of the call: the first, and on the usual inputs late ones."""

    @abstractmethod
    def unoptimised(self, case: str) -> Arrays:
        """The first call's outputs, with the runtime's optimisations off."""

    @abstractmethod
    def scatter(self, case: str) -> dict[str, Scatter]:
        """How well it repeats each output."""

    @abstractmethod
    def precision(self) -> Precision:
        """The graph's own, which may be slow to read."""

    @abstractmethod
    def in_turn(self, requests: Sequence[Request]) -> Generator[Arrays, None, None]:
        """One process's outputs for each request."""

    @abstractmethod
    def remember(self, request: Request, outputs: Arrays) -> None:
        """Make a request a case, with the outputs that `in_turn` gave."""

    def unproven(self, case: str = USUAL) -> set[str]:
        """The outputs that a wrong build could give too: constants, and single values."""
        first = self.calls(case).get(1, {})
        return {name for name, array in first.items() if array.size == 1 or is_constant(array)}


class LiveAnswers(Answers):
    def __init__(self, runner: WorkerRunner, timed: dict[int, Files], budget: Budget) -> None:
        self.runner, self.bits, self._budget = runner, runner.traits.bits, budget
        self.ran_out_of_time = False
        self._requests: dict[str, Request] = {}
        self.inputs_digest = runner.side.inputs.digest()
        self._calls = {USUAL: {call: _opened(files) for call, files in timed.items()}}

    def calls(self, case: str) -> dict[int, Arrays]:
        if case not in self._calls:
            self._calls[case] = dict(enumerate(self._ask(case, StartOptions()), 1))
        return self._calls[case]

    def unoptimised(self, case: str) -> Arrays:
        return next(iter(self._ask(case, StartOptions(unoptimised=True))), {})

    def scatter(self, case: str) -> dict[str, Scatter]:
        repeats = 1 if (self.runner.inference_s or 0) >= SLOW_S else REPEATS
        one, two = (self._ask(case, StartOptions(seed=seed), repeats) for seed in (1, 2))
        first = self.calls(case).get(1, {})
        # A model that keeps state changes from call to call, and alike in every process.
        processes = [
            *zip(one, two, strict=False),
            *((first, each[0]) for each in (one, two) if each),
        ]
        calls = [(first, each) for each in one + two]
        if not calls:  # there was no time for those, and the timed process's calls must do
            first, *late = self.calls(USUAL).values()
            processes = calls = [(first, each) for each in late]
        names = {name for pair in calls for each in pair for name in each}
        return {n: Scatter(_furthest(processes, n), _furthest(calls, n)) for n in sorted(names)}

    def precision(self) -> Precision:
        graph = read_graph(self.runner.side.model.path)
        return graph.precision if graph else "unknown"

    def in_turn(self, requests: Sequence[Request]) -> Generator[Arrays, None, None]:
        with started({self.runner: StartOptions()}, "alone") as instances:
            (worker,) = workers_among(instances)
            for request in requests:
                worker.answer("inference", saves_outputs=True, request=request)
                files = worker.outputs.popitem()[1]
                outputs = {name: np.load(path) for name, path in files.items()}
                for folder in {Path(path).parent for path in files.values()}:
                    shutil.rmtree(folder)
                yield outputs

    def remember(self, request: Request, outputs: Arrays) -> None:
        self._requests[request.label], self._calls[request.label] = request, {1: outputs}

    def _ask(self, case: str, options: StartOptions, repeats: int = 1) -> list[Arrays]:
        """One process's answers. To a variation it gives one: the unproven outputs of its draws."""
        if not self._budget.allows(self.runner.start_s + repeats * (self.runner.inference_s or 0)):
            self.ran_out_of_time = True
            return []
        with contextlib.suppress(SideFailed):  # not every model loads unoptimised, or takes these
            if case == USUAL:
                return self._run(replace(options, saves_outputs=True), [None] * (repeats - 1))
            if case in self._requests:
                return self._run(options, [self._requests[case]] * repeats)
            if draws := self.runner.varied_inputs(case):
                answers = self._run(options, draws)
                return [{name: _joined(answers, name) for name in self.unproven()}]
        return []

    def _run(self, options: StartOptions, feeds: Sequence[Files | Request | None]) -> list[Arrays]:
        with started({self.runner: options}, "alone") as instances:
            (worker,) = workers_among(instances)
            for feed in feeds:
                if isinstance(feed, dict):
                    worker.feed(feed)
                worker.answer("inference", True, feed if isinstance(feed, Request) else None)
            return list(map(_opened, worker.outputs.values()))


class StoredAnswers(Answers):
    def __init__(self, saved: SavedAnswers) -> None:
        self.saved, self.bits, self.inputs_digest = saved, saved.bits, saved.inputs_digest
        self._requests: dict[str, Arrays] = {}

    def calls(self, case: str) -> dict[int, Arrays]:
        if case in self._requests:
            return {1: self._requests[case]}
        return {call: self._opened(m) for call, m in self.saved.calls.get(case, {}).items()}

    def unoptimised(self, case: str) -> Arrays:
        return self._opened(self.saved.unoptimised.get(case, {}))

    def scatter(self, case: str) -> dict[str, Scatter]:
        return self.saved.scatter.get(case) or self.saved.scatter[USUAL]

    def precision(self) -> Precision:
        return self.saved.precision

    def in_turn(self, requests: Sequence[Request]) -> Generator[Arrays, None, None]:
        with np.load(self.saved.file) as arrays:
            for request in requests:
                yield {name: arrays[m] for name, m in self.saved.calls[_case(request)][1].items()}

    def remember(self, request: Request, outputs: Arrays) -> None:
        self._requests[request.label] = outputs

    def _opened(self, members: Members) -> Arrays:
        with np.load(self.saved.file) as arrays:
            return {name: arrays[member] for name, member in members.items()}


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


def save(answers: Answers, requests: Sequence[Request], folder: Path, file: str) -> SavedAnswers:
    """Store all that a later comparison may ask. Equal arrays are kept once."""
    with keeping(folder / file) as keeper:
        return _save(answers, requests, keeper, file)


@contextlib.contextmanager
def keeping(path: Path) -> Iterator["Keeper"]:
    """A new archive, which is deleted unless it is written to the end."""
    path.parent.mkdir(exist_ok=True)
    try:
        with zipfile.ZipFile(path, "w") as archive:
            yield Keeper(archive)
    except BaseException:
        path.unlink(missing_ok=True)
        raise


class Keeper:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive, self._bytes = archive, 0
        self._kept: set[str] = set()

    def keep(self, arrays: Arrays) -> Members:
        members = {name: _digest(array) for name, array in arrays.items()}
        for name, member in members.items():
            if member not in self._kept:
                self._kept.add(member)
                self._bytes += arrays[name].nbytes
                if self._bytes > MAX_SAVED_MIB * 2**20:
                    raise Error(f"they are over the limit of {MAX_SAVED_MIB} MiB")
                add_array(self._archive, member, arrays[name])
        return members


def _save(answers: Answers, requests: Sequence[Request], keeper: Keeper, file: str) -> SavedAnswers:
    variations = [USUAL, *variations_to_try([answers])]
    calls = {v: {n: keeper.keep(a) for n, a in answers.calls(v).items()} for v in variations}
    if requests:
        with contextlib.closing(answers.in_turn(requests)) as answered:
            for request, outputs in zip(requests, answered, strict=True):
                calls[_case(request)] = {1: keeper.keep(outputs)}
    return SavedAnswers(
        file=file,
        inputs_digest=answers.inputs_digest,
        precision=answers.precision(),
        bits=answers.bits,
        calls=calls,
        unoptimised={v: keeper.keep(answers.unoptimised(v)) for v in variations},
        scatter={v: answers.scatter(v) for v in variations},
    )


def _case(request: Request) -> str:
    """A stored request's key. The same files may have other names when they are met again."""
    return request.label if request.index is None else f"request {request.index}"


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
