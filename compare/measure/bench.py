"""Runs one model's processes: starts them, loads the model, and feeds it."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from compare.errors import Error
from compare.measure import loading
from compare.measure.pace import Pace
from compare.measure.process import SideFailed
from compare.measure.side import Side, Worker
from compare.models.inputs import make_inputs
from compare.records.graphs import InputSpec
from compare.records.jobs import ROLES, Job, Role
from compare.records.samples import Input, Loading, Method, Pair


class Bench:
    def __init__(self, job: Job, sides: dict[Role, Side], scratch: Path) -> None:
        self.job, self.sides, self.scratch = job, sides, scratch
        self.method: Method = "paired"
        self.inputs: list[Input] = []
        self._files: dict[str, Path] = {}
        self.pace = Pace(job, list(sides.values()))

    def pair(self, index: int, fresh: bool, how: Loading, timed: bool = True) -> Pair:
        """Measure one process of each side. One that is not `timed` is for load and RSS alone."""
        how = how if self.method == "paired" else "alone"
        done: dict[Role, Worker] = {}
        for roles in self.shifts(index):
            with self.running(roles, fresh, how) as workers:
                self.pace.warm_up(workers)
                if timed:
                    self.pace.take_turns(workers, index)
                for worker in workers:
                    worker.metrics["rss"] = worker.call("inference", "peak_rss")["mib"]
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
