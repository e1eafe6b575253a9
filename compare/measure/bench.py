"""Runs one model's processes: starts them, loads, feeds, warms up and gives them turns."""

import contextlib
import math
import random
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from compare.errors import Error
from compare.measure import loading
from compare.measure.process import SideFailed
from compare.measure.side import Side, Worker
from compare.models.inputs import make_inputs
from compare.records.graphs import InputSpec
from compare.records.jobs import ROLES, Job, Role
from compare.records.samples import Input, Loading, Method, Pair

TURN_S = {"latency": 0.02, "throughput": 0.05}  # shorter turns bend the ratio
THROUGHPUT_REQUESTS = 20  # so that filling and draining the queue is a small part of a turn
LONGEST_TURN_S = {"latency": 0.2, "throughput": 0.5}
ROUNDS = 6
PAIR_S = 0.3  # per side; a slow model gets fewer rounds than ROUNDS, down to two
SLOW_S = 0.25  # an inference this long warms itself up


class Bench:
    def __init__(self, job: Job, sides: dict[Role, Side], scratch: Path) -> None:
        self.job, self.sides, self.scratch = job, sides, scratch
        self.method: Method = "paired"
        self.inputs: list[Input] = []
        self._files: dict[str, Path] = {}
        self._random = random.Random(job.id)

    def pair(
        self, index: int, fresh: bool, how: Loading, effort: float, least: tuple[int, float]
    ) -> Pair:
        """Measure a process of each side, each for at least `least` inferences and seconds."""
        how = how if self.method == "paired" else "alone"
        done: dict[Role, Worker] = {}
        for roles in self.shifts(index):
            with self.running(roles, fresh, how) as workers:
                self.warm_up(workers)
                self._take_turns(workers, effort, least)
                done |= {worker.side.role: worker for worker in workers}
        fresh = all(worker.fresh for worker in done.values())
        return Pair(done["ref"].reading(), done["target"].reading(), next(iter(done)), fresh, how)

    def shifts(self, index: int) -> list[Sequence[Role]]:
        """The sides that are alive at one time. Going first is worth 1%, so that alternates."""
        order = ROLES[::-1] if index % 2 else ROLES
        return [order] if self.method == "paired" else [(role,) for role in order]

    @contextlib.contextmanager
    def running(
        self,
        roles: Sequence[Role],
        fresh: bool,
        how: Loading,
        arguments: dict[Role, dict[str, Any]] | None = None,
        env: dict[str, str] | None = None,
    ) -> Iterator[list[Worker]]:
        """A frozen worker per role, with the model loaded and run once."""
        workers: list[Worker] = []
        try:
            workers.extend(Worker(self.sides[role], fresh, env) for role in roles)
            for worker in workers:
                worker.wait_until_ready()
            loading.load(workers, how, [(arguments or {}).get(role, {}) for role in roles])
            for worker in workers:
                self._first_inference(worker)
            yield workers
        finally:
            for worker in workers:
                worker.process.kill()
            for worker in workers:
                worker.process.close()

    def warm_up(self, workers: Sequence[Worker]) -> int:
        """Returns the number of turns that it took."""
        for worker in workers:
            if worker.side.inference_s is None:
                self._calibrate(worker)
        if min(self._inference_s()) > SLOW_S:
            return 0
        count = max(self.turn_size() // 4, *(worker.side.requests for worker in workers))
        for worker in workers:
            worker.infer(count, "warm-up")
        return 1

    def turn_size(self) -> int:
        """Inferences a turn: the same on both sides, so that each runs the same schedule."""
        mode, times = self.job.settings.mode, self._inference_s()
        wanted, least = math.ceil(TURN_S[mode] / min(times)), 1
        if mode == "throughput":
            requests = max(side.requests for side in self.sides.values())
            wanted, least = max(wanted, THROUGHPUT_REQUESTS, 4 * requests), 2 * requests
        return max(least, min(wanted, int(LONGEST_TURN_S[mode] / max(times))))

    def rounds(self, count: int, effort: float = 1.0) -> int:
        fit = 2 * round(PAIR_S / (count * max(self._inference_s())) / 2)
        return 2 * round(max(2, min(ROUNDS, fit)) * effort / 2)

    def two_rounds(self, workers: Sequence[Worker]) -> list[Worker]:
        """ABBA or BAAB: random, and yet a steady drift cancels."""
        order = self._random.sample(list(workers), len(workers))
        return order + order[::-1]

    def _take_turns(
        self, workers: Sequence[Worker], effort: float, least: tuple[int, float]
    ) -> None:
        count = self.turn_size()
        rounds = self.rounds(count, effort)
        # The first inference after a switch finds cold caches, and is up to 8% slow.
        skip_first = count > 1 and self.job.settings.mode == "latency"
        while len(workers[0].turns) < rounds or any(
            inferences < least[0] or seconds < least[1]
            for inferences, seconds in (worker.measured for worker in workers)
        ):
            for worker in self.two_rounds(workers):
                worker.timed_turn(count, skip_first)

    def _inference_s(self) -> list[float]:
        return [side.inference_s for side in self.sides.values() if side.inference_s]

    def _calibrate(self, worker: Worker) -> None:
        side, count = worker.side, worker.side.requests
        seconds = worker.metrics["first_inference"] / 1000
        if seconds < 4 * SLOW_S:
            seconds = worker.infer(count, "warm-up")["wall_ms"] / 1000 / count
        if seconds < 0.002:  # a fast model's first few calls are far from its pace
            count *= math.ceil(0.004 / seconds / count)
            seconds = worker.infer(count, "warm-up")["wall_ms"] / 1000 / count
        side.inference_s = seconds

    def _first_inference(self, worker: Worker) -> None:
        side = worker.side
        if side.inputs is None:
            described = worker.call("load", "describe")
            side.effective = described["effective"]
            try:
                side.inputs = self._feed(side, [InputSpec(**spec) for spec in described["inputs"]])
            except Error as error:
                raise SideFailed(side.role, "inputs", str(error)) from None
        folder = tempfile.mkdtemp(dir=self.scratch) if side.outputs is None else None
        reply = worker.call("first inference", "first", inputs=side.inputs, outputs_dir=folder)
        worker.metrics["first_inference"], side.requests = reply["ms"], reply["requests"]
        side.outputs = reply.get("outputs", side.outputs)

    def _feed(self, side: Side, specs: list[InputSpec]) -> dict[str, str]:
        """The input files by this side's names. They are made once, for the first side to ask."""
        if not self._files:
            for position, (name, fed) in enumerate(make_inputs(side.model, specs).items()):
                self._files[name] = self.scratch / f"input-{position}.npy"
                np.save(self._files[name], np.asarray(fed.values, order="C"))
                shape = list(fed.values.shape)
                self.inputs.append(Input(name, specs[position].dtype, shape, fed.defaulted))
        made = {each.name: each for each in self.inputs}
        # A conversion may have renamed inputs; those that share no name go by position.
        spare = [name for name in made if name not in {spec.name for spec in specs}]
        files = {}
        for spec in specs:
            if spec.name not in made and not spare:
                raise Error(f"the other side's model has no input '{spec.name}'")
            name = spec.name if spec.name in made else spare.pop(0)
            path = self._files[name]
            if spec.dtype != made[name].dtype:
                path = path.with_suffix(f".{side.role}.npy")
                np.save(path, np.load(self._files[name]).astype(spec.dtype))
            files[spec.name] = str(path)
        return files
