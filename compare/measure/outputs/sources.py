"""Gives one side's outputs on demand, by running that side or from what it stored."""

import contextlib
import math
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compare.hosts.process import SideFailed
from compare.measure.budget import Budget
from compare.measure.runners.runner import StartOptions
from compare.measure.runners.worker import WorkerRunner
from compare.measure.schedule.loading import started
from compare.measure.schedule.pace import SLOW_S
from compare.models.arrays import Arrays
from compare.models.graphs import read_graph
from compare.records.outputs import Members, Precision, SavedOutputs, Scatter
from compare.records.requests import Request
from compare.stats.distances import distance, is_constant
from compare.worker.messages import Files

USUAL = ""  # the case of the inputs that were timed
# Each of two processes repeats a call this often, so that a coin toss cannot pass for a constant.
REPEATS = 8

Calls = Mapping[int, Arrays]


class OutputSource(ABC):
    """A `case` is USUAL, a variation's name or a request's label.

    Each method returns an empty result for a case that the side cannot run or did not store.
    """

    bits: int  # of the narrowest float that the runtime computes in
    inputs_digest: str

    @abstractmethod
    def calls(self, case: str) -> Calls:
        """Return the outputs by the number of the call. The usual case also has late calls."""

    @abstractmethod
    def unoptimised(self, case: str) -> Arrays:
        """Return the first call's outputs with the runtime's optimisations off."""

    @abstractmethod
    def scatter(self, case: str) -> dict[str, Scatter]:
        """Return how well the side repeats each output."""

    @abstractmethod
    def precision(self) -> Precision:
        """Return the graph's own precision, which may be slow to read."""

    @abstractmethod
    def in_turn(self, requests: Sequence[Request]) -> Generator[Arrays, None, None]:
        """Yield one process's outputs for each request."""

    @abstractmethod
    def remember(self, request: Request, outputs: Arrays) -> None:
        """Make a request a case, with the outputs that `in_turn` gave for it."""

    def unproven(self, case: str = USUAL) -> set[str]:
        """Name the outputs that a wrong build could give too: constants, and single values."""
        first = self.calls(case).get(1, {})
        return {name for name, array in first.items() if array.size == 1 or is_constant(array)}


class LiveOutputs(OutputSource):
    """`files` are the outputs that the first timed process wrote."""

    def __init__(self, runner: WorkerRunner, files: dict[int, Files], budget: Budget) -> None:
        self.runner, self.files, self._budget = runner, files, budget
        self.bits, self.inputs_digest = runner.traits.bits, runner.side.inputs.digest()
        self.ran_out_of_time = False
        self._requests: dict[str, Request] = {}
        self._calls: dict[str, Calls] = {USUAL: _OpenedOnUse(files, _opened)}

    def calls(self, case: str) -> Calls:
        if case not in self._calls:
            self._calls[case] = dict(enumerate(self._run_case(case, StartOptions()), 1))
        return self._calls[case]

    def unoptimised(self, case: str) -> Arrays:
        return next(iter(self._run_case(case, StartOptions(unoptimised=True))), {})

    def scatter(self, case: str) -> dict[str, Scatter]:
        repeats = 1 if (self.runner.inference_s or 0) >= SLOW_S else REPEATS
        one, two = (self._run_case(case, StartOptions(seed=seed), repeats) for seed in (1, 2))
        first = self.calls(case).get(1, {})
        # A model that keeps state changes from call to call, but alike in every process.
        processes = [
            *zip(one, two, strict=False),
            *((first, each[0]) for each in (one, two) if each),
        ]
        calls = [(first, each) for each in one + two]
        if not calls:  # there was no time for more processes, so the timed one's calls must do
            first, *late = self.calls(USUAL).values()
            processes = calls = [(first, each) for each in late]
        names = {name for pair in calls for each in pair for name in each}
        return {n: Scatter(_max_error(processes, n), _max_error(calls, n)) for n in sorted(names)}

    def precision(self) -> Precision:
        graph = read_graph(self.runner.side.model.path)
        return graph.precision if graph else "unknown"

    def in_turn(self, requests: Sequence[Request]) -> Generator[Arrays, None, None]:
        with started({self.runner: StartOptions()}, "alone") as processes:
            (worker,) = processes.workers
            for request in requests:
                worker.call("inference", saves_outputs=True, request=request)
                files = worker.outputs.popitem()[1]
                outputs = {name: np.load(path) for name, path in files.items()}
                for folder in {Path(path).parent for path in files.values()}:
                    shutil.rmtree(folder)
                yield outputs

    def remember(self, request: Request, outputs: Arrays) -> None:
        self._requests[request.label], self._calls[request.label] = request, {1: outputs}

    def _run_case(self, case: str, options: StartOptions, repeats: int = 1) -> list[Arrays]:
        """Run a case in a new process. A variation's draws are joined into one set of outputs."""
        if not self._budget.allows(self.runner.start_s + repeats * (self.runner.inference_s or 0)):
            self.ran_out_of_time = True
            return []
        # Not every model loads without optimisations, or takes other inputs.
        with contextlib.suppress(SideFailed):
            if case == USUAL:
                return self._run(replace(options, saves_outputs=True), [None] * (repeats - 1))
            if case in self._requests:
                return self._run(options, [self._requests[case]] * repeats)
            if draws := self.runner.varied_inputs(case):
                outputs = self._run(options, draws)
                return [{name: _joined(outputs, name) for name in self.unproven()}]
        return []

    def _run(self, options: StartOptions, feeds: Sequence[Files | Request | None]) -> list[Arrays]:
        with started({self.runner: options}, "alone") as processes:
            (worker,) = processes.workers
            for feed in feeds:
                if isinstance(feed, dict):
                    worker.feed(feed)
                worker.call("inference", True, feed if isinstance(feed, Request) else None)
            return list(map(_opened, worker.outputs.values()))


class StoredOutputs(OutputSource):
    def __init__(self, saved: SavedOutputs) -> None:
        self.saved, self.bits, self.inputs_digest = saved, saved.bits, saved.inputs_digest
        self._requests: dict[str, Arrays] = {}

    def calls(self, case: str) -> Calls:
        if case in self._requests:
            return {1: self._requests[case]}
        return _OpenedOnUse(self.saved.calls.get(case, {}), self._opened)

    def unoptimised(self, case: str) -> Arrays:
        return self._opened(self.saved.unoptimised.get(case, {}))

    def scatter(self, case: str) -> dict[str, Scatter]:
        return self.saved.scatter.get(case) or self.saved.scatter[USUAL]

    def precision(self) -> Precision:
        return self.saved.precision

    def in_turn(self, requests: Sequence[Request]) -> Generator[Arrays, None, None]:
        with np.load(self.saved.file) as arrays:
            for members in (self.saved.calls[stored_case(request)][1] for request in requests):
                yield {name: arrays[member] for name, member in members.items()}

    def remember(self, request: Request, outputs: Arrays) -> None:
        self._requests[request.label] = outputs

    def _opened(self, members: Members) -> Arrays:
        with np.load(self.saved.file) as arrays:
            return {name: arrays[member] for name, member in members.items()}


class _OpenedOnUse(Calls):
    """Opens a call's arrays only when they are asked for, since a side may have thousands."""

    def __init__(self, names: Mapping[int, Files], opened: Callable[[Files], Arrays]) -> None:
        self._names, self._opened = names, opened

    def __getitem__(self, call: int) -> Arrays:
        return self._opened(self._names[call])

    def __iter__(self) -> Iterator[int]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def stored_case(request: Request) -> str:
    """Return a request's key in the store. The same files may later come under other names."""
    return request.label if request.index is None else f"request {request.index}"


def _opened(files: Files) -> Arrays:
    return {name: np.load(path, mmap_mode="r") for name, path in files.items()}


def _joined(outputs: list[Arrays], name: str) -> NDArray[Any]:
    parts = [each[name].reshape(-1) for each in outputs if name in each]
    return np.concatenate(parts) if parts else np.empty(0)


def _max_error(pairs: Iterable[tuple[Arrays, Arrays]], name: str) -> float:
    """Return the largest error of one output within the pairs. A mismatch counts as infinite."""
    largest = 0.0
    for one, other in pairs:
        if (name in one) != (name in other):
            return math.inf
        if name in one:
            found = distance(one[name], other[name])
            largest = max(largest, math.inf if found.mismatch else found.error or 0)
    return largest
