"""Gives one side's outputs on demand, by running that side or from what it stored."""

import contextlib
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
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
from compare.models.perturbing import perturbed, with_perturbed_weights
from compare.records.jobs import Role
from compare.records.outputs import BufferUse, Members, Precision, Rounding, SavedOutputs, Scatter
from compare.records.requests import Request
from compare.stats.distances import distance, is_constant, largest_measures
from compare.worker.messages import Files

USUAL = ""  # the case of the inputs that were timed
# Each of two processes repeats a call this often, so that a coin toss cannot pass for a constant.
REPEATS = 8
# A scatter is steady if its largest error is within this factor of its smallest.
STEADY_SPREAD = 1.5

Calls = Mapping[int, Arrays]


class OutputSource(ABC):
    """A `case` is USUAL, a variation's name or a request's label.

    Each method returns an empty result for a case that the side cannot run or did not store.
    """

    bits: int  # of the narrowest float that the runtime computes in
    inputs_digest: str
    failures: dict[str, SideFailed]  # by the variation that the side failed on
    missed: set[str]  # the cases with a run that the budget or a failure prevented
    buffers: BufferUse | None = None

    @abstractmethod
    def calls(self, case: str) -> Calls:
        """Return the outputs by the number of the call. The usual case also has late calls."""

    @abstractmethod
    def unoptimised(self, case: str) -> Arrays:
        """Return the first call's outputs with the runtime's optimisations off."""

    @abstractmethod
    def perturbed(self, case: str, rounding: Rounding) -> Calls:
        """Return the outputs with noise of that size in the inputs or the weights."""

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

    @abstractmethod
    def weights(self) -> Rounding:
        """Return the type of a quantised graph's weights."""

    def unproven(self, case: str = USUAL) -> set[str]:
        """Name the outputs that a wrong build could give too: constants, and single values."""
        first = self.calls(case).get(1, {})
        return {name for name, array in first.items() if array.size == 1 or is_constant(array)}


class LiveOutputs(OutputSource):
    """`files` are the outputs that the first timed process wrote."""

    def __init__(self, runner: WorkerRunner, files: dict[int, Files], budget: Budget) -> None:
        self.runner, self.files, self._budget = runner, files, budget
        self.bits, self.inputs_digest = runner.traits.bits, runner.side.inputs.digest()
        self.failures, self.missed = {}, set()
        self.request_ms: dict[Request, float] = {}  # each request's time in the last `in_turn`
        self._requests: dict[str, Request] = {}
        self._calls: dict[str, Calls] = {USUAL: _OpenedOnUse(files, _opened)}
        self._unoptimised: dict[str, Arrays] = {}
        self._perturbed: dict[str, Calls] = {}
        self._scatter: dict[str, dict[str, Scatter]] = {}

    def calls(self, case: str) -> Calls:
        if case not in self._calls:
            try:
                self._calls[case] = dict(enumerate(self._run_case(case, StartOptions()), 1))
            except SideFailed as failed:
                self._calls[case], self.failures[case] = {}, failed
        return self._calls[case]

    def unoptimised(self, case: str) -> Arrays:
        if case not in self._unoptimised:
            self._unoptimised[case] = {}
            with contextlib.suppress(SideFailed):  # not every model loads without optimisations
                for outputs in self._run_case(case, StartOptions(unoptimised=True)):
                    self._unoptimised[case] = outputs
        return self._unoptimised[case]

    def perturbed(self, case: str, rounding: Rounding) -> Calls:
        if case not in self._perturbed:
            self._perturbed[case] = {}
            feeds = self._feeds(case)
            in_inputs = "quantised" if rounding == "int4" else rounding  # only weights have 4 bits
            noisy = [self._with_noise(files, in_inputs) for files in feeds]
            # Noise in the inputs is enough for float32, and is much cheaper than a new model.
            needs_weights = noisy == feeds or rounding not in ("f32", "unknown")
            with contextlib.suppress(SideFailed):
                path = self.perturbed_model(rounding) if needs_weights else None
                if path or noisy != feeds:
                    outputs = self._run_case(case, StartOptions(path=path), noisy)
                    self._perturbed[case] = dict(enumerate(outputs, 1))
        return self._perturbed[case]

    def perturbed_model(self, rounding: Rounding) -> str | None:
        """Write a copy of the model with noise in its weights, if the side can run one."""
        if not (self.runner.loads_the_file and self._budget.allows()):
            return None
        folder = Path(tempfile.mkdtemp(dir=self.runner.folder))
        return with_perturbed_weights(self.runner.side.model.path, rounding, folder)

    def scatter(self, case: str) -> dict[str, Scatter]:
        if case not in self._scatter:
            repeats = 1 if (self.runner.inference_s or 0) >= SLOW_S else REPEATS
            try:
                runs = [self._run_case(case, StartOptions(seed=n), repeats=repeats) for n in (1, 2)]
            except SideFailed:
                runs = [[], []]
                self.missed.add(case)
            self._scatter[case] = _scatter(self.calls(case).get(1, {}), *runs)
        return self._scatter[case]

    def precision(self) -> Precision:
        graph = read_graph(self.runner.side.model.path)
        return graph.precision if graph else "unknown"

    def weights(self) -> Rounding:
        graph = read_graph(self.runner.side.model.path)
        return "int4" if graph and graph.has_4_bit_weights else "int8"

    def in_turn(self, requests: Sequence[Request]) -> Generator[Arrays, None, None]:
        with started({self.runner: StartOptions()}, "alone") as processes:
            (worker,) = processes.workers
            for request in requests:
                self.request_ms[request] = worker.call("inference", True, request)
                files = worker.outputs.popitem()[1]
                outputs = {name: np.load(path) for name, path in files.items()}
                for folder in {Path(path).parent for path in files.values()}:
                    shutil.rmtree(folder)
                yield outputs

    def remember(self, request: Request, outputs: Arrays) -> None:
        self._requests[request.label], self._calls[request.label] = request, {1: outputs}

    def _feeds(self, case: str) -> list[Files]:
        """Return the input files of a case. A variation has several draws, or none."""
        if case == USUAL:
            return [self.runner.input_files or {}]
        if case in self._requests:
            return self.runner.files_of([self._requests[case]])
        return self.runner.varied_inputs(case)

    def _with_noise(self, files: Files, rounding: Rounding) -> Files:
        noisy, folder = dict(files), Path(tempfile.mkdtemp(dir=self.runner.folder))
        for number, (name, path) in enumerate(files.items()):
            values = perturbed(original := np.load(path), rounding)
            if values.tobytes() != original.tobytes():
                noisy[name] = str(folder / f"{number}.npy")
                np.save(noisy[name], values)
        return noisy

    def _run_case(
        self, case: str, options: StartOptions, feeds: list[Files] | None = None, repeats: int = 1
    ) -> list[Arrays]:
        """Run a case in a new process. A variation's draws are joined into one set of outputs."""
        feeds = feeds or self._feeds(case)
        is_a_variation = case != USUAL and case not in self._requests
        calls = len(feeds) if is_a_variation else repeats
        if not feeds:
            return []
        if not self._budget.allows(self.runner.start_s + calls * (self.runner.inference_s or 0)):
            self.missed.add(case)
            return []
        # The usual case is the process's own first call, as it was in the timed process.
        is_first_call = case == USUAL and feeds == self._feeds(USUAL)
        options = replace(options, saves_outputs=is_first_call)
        with started({self.runner: options}, "alone") as processes:
            (worker,) = processes.workers
            for files in feeds:
                if not is_first_call:
                    worker.feed(files)
                for _ in range((1 if is_a_variation else repeats) - is_first_call):
                    worker.call("inference", saves_outputs=True)
            outputs = list(map(_opened, worker.outputs.values()))
        if is_a_variation:
            return [{name: _joined(outputs, name) for name in self.unproven()}]
        return outputs


class StoredOutputs(OutputSource):
    def __init__(self, role: Role, saved: SavedOutputs) -> None:
        self.saved, self.bits, self.inputs_digest = saved, saved.bits, saved.inputs_digest
        self.failures = {
            case: SideFailed(role, "inference", message) for case, message in saved.failures.items()
        }
        self.missed, self.buffers = set(saved.missed), saved.buffers
        self._requests: dict[str, Arrays] = {}

    def calls(self, case: str) -> Calls:
        if case in self._requests:
            return {1: self._requests[case]}
        return _OpenedOnUse(self.saved.calls.get(case, {}), self._opened)

    def unoptimised(self, case: str) -> Arrays:
        return self._opened(self.saved.unoptimised.get(case, {}))

    def perturbed(self, case: str, rounding: Rounding) -> Calls:
        stored = self.saved.perturbed.get(case, {}) if rounding == self.saved.rounding else {}
        return _OpenedOnUse(stored, self._opened)

    def scatter(self, case: str) -> dict[str, Scatter]:
        return self.saved.scatter.get(case) or self.saved.scatter[USUAL]

    def precision(self) -> Precision:
        return self.saved.precision

    def weights(self) -> Rounding:
        return self.saved.weights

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


def _scatter(first: Arrays, one: list[Arrays], two: list[Arrays]) -> dict[str, Scatter]:
    """Compare the calls of two more processes with each other, and with the first call."""
    # A model that keeps state changes from call to call, but alike in every process.
    processes = [*zip(one, two, strict=False), *((first, each[0]) for each in (one, two) if each)]
    between_processes = largest_measures(processes)
    between_calls = largest_measures([(first, each) for each in one + two])

    def is_steady(name: str) -> bool:
        errors = [distance(a[name], b[name]).error for a, b in processes if name in a and name in b]
        known = [error for error in errors if error]
        return len(known) == len(processes) >= REPEATS and max(known) < STEADY_SPREAD * min(known)

    return {
        name: Scatter(measures, between_calls.get(name, measures), is_steady(name))
        for name, measures in between_processes.items()
    }
