"""Runs one model's processes: starts them, loads the model, and feeds it."""

import contextlib
import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from compare.measure.runners.forkserver import Launcher
from compare.measure.runners.inputs import Feed
from compare.measure.runners.programs import Programs
from compare.measure.runners.tool import ToolLauncher, ToolSide
from compare.measure.runners.worker import Side, Worker
from compare.measure.schedule import loading
from compare.measure.schedule.pinning import share_a_cpu
from compare.measure.schedule.turns import Pace
from compare.records.graphs import InputSpec
from compare.records.jobs import Build, Job, Role, Settings
from compare.records.samples import Loading, Method, Pair, Reading, rounded
from compare.stats.stopping import looks
from compare.worker.registry import KINDS

Launchers = Mapping[Role, Launcher | ToolLauncher]

LAUNCH_S = 0.4  # of inferences in a tool's launch; the closer two launches are, the better


def launcher_for(
    role: Role, build: Build, settings: Settings, log: Path, keeps_a_parent: bool = True
) -> Launcher | ToolLauncher:
    if KINDS[build.runtime].is_tool:
        return ToolLauncher(role, build, settings)
    return Launcher(role, build, settings, log, keeps_a_parent)


class Bench:
    """A role is in `sides` if a worker runs it, and in `tools` if a program runs or compiles it."""

    def __init__(
        self, job: Job, launchers: Launchers, logs: Path, scratch: Path, one_log: Path | None = None
    ) -> None:
        self.job, self.roles, self.scratch = job, list(launchers), scratch
        self.feed = Feed(scratch)
        self.sides: dict[Role, Side] = {}
        self.tools: dict[Role, ToolSide] = {}
        for role, launcher in launchers.items():
            model, log = job.models[role], one_log or logs / f"{job.id}.{role}.log"
            build = launcher.build.for_model(model)
            if isinstance(launcher, Launcher):
                own = Path(tempfile.mkdtemp(dir=scratch))
                self.sides[role] = Side(role, launcher, model, log, own, job.settings.timeout_s)
            if name := KINDS[build.runtime].helper if role in self.sides else build.runtime:
                programs = Programs(role, build, launcher.launch)
                self.tools[role] = ToolSide(name, programs, model, job.settings, self.feed, log)
        self.can_pair = len(self.sides) == 2
        self.method: Method = "paired" if self.can_pair else "sequential"
        self.pace = Pace(job, list(self.sides.values()))

    def pair(self, index: int, fresh: bool, how: Loading, timed: bool = True) -> Pair:
        """Measure one process of each side. One that is not `timed` is for load and RSS alone."""
        how = how if self.method == "paired" else "alone"
        can_fork = self.can_pair and all(side.launcher.can_fork for side in self.sides.values())
        fresh = fresh or not can_fork
        readings = self.readings(index, fresh, how, timed)
        return Pair(readings["ref"], readings["target"], next(iter(readings)), fresh, how)

    def readings(
        self, index: int, fresh: bool, how: Loading, timed: bool = True
    ) -> dict[Role, Reading]:
        readings: dict[Role, Reading] = {}
        for roles in self.shifts(index):
            if roles[0] not in self.sides:
                readings[roles[0]] = self._launch(self.tools[roles[0]])
                continue
            with self.running(roles, fresh, how) as workers:
                self.pace.warm_up(workers)
                if timed:
                    self.pace.take_turns(workers, index)
                for worker in workers:
                    worker.metrics |= worker.call("inference", "memory")
                    readings[worker.side.role] = worker.reading()
        for role in readings if index == 0 else ():  # compiling happens once
            once = self.tools[role].prepared().metrics if role in self.tools else {}
            readings[role].metrics.update({name: rounded(value) for name, value in once.items()})
        return readings

    def shifts(self, index: int) -> list[Sequence[Role]]:
        """The sides that are alive at one time. Going first is worth 1%, so that alternates."""
        order = self.roles[::-1] if index % 2 else self.roles
        return [order] if self.method == "paired" else [(role,) for role in order]

    def run_once(self, role: Role) -> None:
        """Untimed: only to see that it runs, or to have it write a log."""
        if role not in self.sides:
            self.tools[role].reading(iterations=2)
            return
        with self.running([role], False, "alone") as (worker,):
            worker.infer(2 * worker.side.requests)

    def effective(self, role: Role) -> dict[str, str]:
        return (self.sides.get(role) or self.tools[role]).effective

    def launch_size(self) -> int | None:
        """A tool's inferences a launch, the same on both sides, once its pace is known."""
        settings = self.job.settings
        paces = [each.per_second for each in self.tools.values() if each.per_second]
        paces += [1 / side.inference_s for side in self.sides.values() if side.inference_s]
        if not paces:
            return None
        # The first launch has no count, so the rest before the first look make up `-t`.
        launches = max(1, looks(settings.max_pairs)[0] - 1)
        least = max(settings.min_time_s * max(paces), settings.min_iterations) / launches
        return math.ceil(max(2, least, min(LAUNCH_S * max(paces), 5 * LAUNCH_S * min(paces))))

    @contextlib.contextmanager
    def running(
        self,
        roles: Sequence[Role],
        fresh: bool,
        how: Loading,
        arguments: dict[Role, dict[str, Any]] | None = None,
    ) -> Iterator[list[Worker]]:
        """A frozen worker per role, with the model loaded and run once."""
        loads = [self._load_arguments(role) | (arguments or {}).get(role, {}) for role in roles]
        workers: list[Worker] = []
        try:
            workers.extend(Worker(self.sides[role], fresh) for role in roles)
            for worker in workers:
                worker.wait_until_ready()
            loading.load(workers, how, loads)
            for worker in workers:
                self._first_inference(worker)
            share_a_cpu(workers)
            yield workers
        finally:
            for worker in workers:
                worker.process.kill()
            for worker in workers:
                worker.process.close()

    def _launch(self, side: ToolSide) -> Reading:
        return side.reading(self.launch_size() if side.per_second else None)

    def _load_arguments(self, role: Role) -> dict[str, Any]:
        side = self.sides[role]
        arguments = {"path": side.model.path, "scratch": str(side.scratch)}
        if role not in self.tools:
            return arguments
        prepared = self.tools[role].prepared()
        return arguments | {"path": prepared.path, "function": prepared.function}

    def _first_inference(self, worker: Worker) -> None:
        side = worker.side
        is_new = side.inputs is None
        if is_new:
            described = worker.call("load", "describe")
            side.effective = described["effective"]
            specs = [InputSpec(**spec) for spec in described["inputs"]]
            if side.role in self.tools:  # a compiled module no longer knows its inputs
                specs = self.tools[side.role].prepared().specs or []
            fed = self.feed.for_side(side.role, side.model, specs)
            side.inputs = {each.name: file for each, file in fed}
        folder = tempfile.mkdtemp(dir=self.scratch) if side.outputs is None else None
        reply = worker.call("first inference", "first", inputs=side.inputs, outputs_dir=folder)
        metric = "compile" if is_new and reply["compiled"] else "first_inference"
        worker.metrics[metric] = reply["ms"]
        side.requests, side.outputs = reply["requests"], reply.get("outputs", side.outputs)
