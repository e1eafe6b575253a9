"""A side that our worker runs, in the build's own Python. Workloads extend both classes."""

import contextlib
import shutil
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from compare.hosts.process import Pending, SideFailed
from compare.measure.readings import Observed
from compare.measure.runners.forkserver import ForkServer
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.profiles import read_profile
from compare.measure.runners.runner import (
    Instance,
    Processes,
    Profiled,
    Runner,
    Side,
    StartOptions,
)
from compare.models.shapes import batch_size
from compare.records.graphs import InputSpec
from compare.records.outputs import BufferUse
from compare.records.requests import Request
from compare.records.samples import Turn, rounded
from compare.records.series import Series
from compare.tools.tool import Prepared
from compare.worker import messages
from compare.worker.messages import Command, Files, Reply, TurnTaken
from compare.worker.registry import KINDS
from compare.worker.system import shared_clock


class WorkerRunner(Runner):
    """`helper` is the tool that compiles and profiles for a runtime that does neither itself."""

    can_freeze = gives_outputs = True
    first_request: Request | None = None  # where requests vary, the one for the first call
    items = 0  # the size of the first request's batch, if the model has an open one

    def __init__(self, side: Side, server: ForkServer, helper: Runner | None) -> None:
        super().__init__(side)
        self.server, self.helper = server, helper
        self.can_fork, self.can_profile = server.can_fork, KINDS[side.build.runtime].has_profile
        self.loads_the_file = helper is None
        self.folder = tempfile.mkdtemp(dir=side.scratch)
        self.input_files: Files | None = None
        self.spare_files: Files = {}
        self.last_items: list[int] = []  # the size of the batch in each of the last requests
        self._prepared = None if helper else Prepared(side.model.path)

    def prepare(self) -> Prepared:
        if self._prepared is None:
            assert self.helper
            self._prepared = self.helper.prepare()
        return self._prepared

    def start(self, options: StartOptions, processes: Processes) -> None:
        if options.profile and self.helper:
            self.helper.start(options, processes)
        else:
            processes.workers.append(self.new_worker(options))

    def new_worker(self, options: StartOptions) -> "Worker":
        return Worker(self, options)

    def open_command(self, options: StartOptions) -> messages.Open:
        return messages.Open(self.server.setup_for(self.side.build))

    def load_command(self, options: StartOptions) -> messages.Load:
        prepared = self.prepare()
        return messages.Load(
            options.path or prepared.path,
            self.folder,
            prepared.function,
            options.profile,
            options.unoptimised,
            options.seed,
        )

    def learn(self, described: messages.Description) -> None:
        """Keep what the first loaded model says of itself, and make its inputs."""
        self.effective, self.traits = described.effective, described.traits
        self._specs = [InputSpec(**spec) for spec in described.inputs]
        if self.helper:  # a compiled module no longer knows its inputs
            self._specs = self.prepare().specs or []
        self.input_files, model = self.first_inputs(), self.side.model
        if self.side.inputs.described and not (isinstance(model.inputs, str) or model.keeps_values):
            self.spare_files = self.side.inputs.spares_for(self.role, self._specs)
        self.items = self._items_in(self.side.inputs)

    def first_inputs(self) -> Files:
        return self._files_from(self.side.inputs, self.first_request)

    def varied_inputs(self, variation: str) -> list[Files]:
        """Return some draws of other inputs, or none if the variation would change nothing."""
        draws = self.side.inputs.varied(variation)
        files = [self._files_from(each, self.first_request) for each in draws]
        return files if draws and draws[0].digest() != self.side.inputs.digest() else []

    def files_of(self, requests: Sequence[Request]) -> list[Files]:
        """Return the inputs of some requests that are about to be run."""
        self.last_requests = list(requests)
        inputs = self.side.inputs.of_requests(requests)
        files = list(map(self._files_from, inputs, requests))
        self.last_items = list(map(self._items_in, inputs))
        return files

    def note_compile(self, ms: float) -> None:
        self._prepared = replace(self.prepare(), metrics={"compile": ms})

    def _items_in(self, inputs: Inputs) -> int:
        return batch_size(self._specs, {each.name: each.shape for each in inputs.described})

    def _files_from(self, inputs: Inputs, request: Request | None) -> Files:
        model = request.applied_to(self.side.model) if request else self.side.model
        return {each.name: file for each, file in inputs.for_side(self.role, model, self._specs)}


class Worker(Instance):
    """A process that runs only while it answers a command, and is frozen otherwise.

    Left running, its idle threads would spin and disturb the other side.
    """

    runner: WorkerRunner
    typical_series = "warm_call_ms"  # the series whose median describes a turn

    def __init__(self, runner: WorkerRunner, options: StartOptions) -> None:
        self.runner, self.options = runner, options
        self.timeout_s = runner.side.settings.timeout_s
        self.values: dict[str, float] = {}
        self.turns: list[Series] = []
        self.spans: list[tuple[float, float]] = []  # of the whole turns, on the shared clock
        self.memory: dict[str, list[float]] = defaultdict(list)
        self.outputs: dict[int, Files] = {}  # by the number of the call that gave them
        self.calls = 0  # only the timed calls
        self.timed_s = self.load_s = 0.0
        self.was_sliced = False
        self.feeding_s = 0.0  # the time spent on making inputs between the timed calls
        self._untimed_calls = self._calls_asked = 0
        self._spawned_at = shared_clock()
        self._importing: Pending[messages.Imported] | None = None
        if forked := None if options.fresh else runner.server.fork(runner.side.log):
            self.process = forked
        else:
            self._importing = runner.server.spawn(runner.side.log)
            self.process = self._importing.process

    def wait_until_ready(self) -> None:
        server = self.runner.server
        if self._importing:
            imported = self._importing.wait(server.start_s)
            self.values["startup"] = (imported.at - self._spawned_at) * 1000
        self.process.send("start", self.runner.open_command(self.options)).wait(server.start_s)
        self.process.freeze()

    def send_load(self) -> Pending[messages.Span]:
        """Ask for the load, which begins when the process is thawed."""
        return self.process.send("load", self.runner.load_command(self.options))

    def make_first_call(self) -> None:
        runner, is_compiling = self.runner, False
        if runner.input_files is None:
            described = self.ask("load", messages.Describe())
            runner.learn(described)
            is_compiling = described.compiles_when_first_run
        self.feed(runner.input_files or {})
        ms = self.call("first inference", self.options.saves_outputs, runner.first_request)
        if is_compiling:
            runner.note_compile(ms)
        else:
            self.values["first_inference"] = ms

    def feed(self, inputs: Files) -> None:
        """Begin the model's workload on these inputs."""
        model = self.runner.side.model
        begin = messages.Begin(model.workload, inputs, model.workload_keys, self.runner.spare_files)
        self.runner.parallel = self.ask("first inference", begin).parallel

    def call(self, stage: str, saves_outputs: bool, request: Request | None = None) -> float:
        """Run the first step, or one request, outside any turn. Return its milliseconds."""
        folder = tempfile.mkdtemp(dir=self.runner.folder) if saves_outputs else None
        with _naming(request):
            inputs = self.runner.files_of([request])[0] if request else None
            called = self.ask(stage, messages.Call(0, folder, inputs), calls=1)
        self._untimed_calls += 1
        if saves_outputs:
            self.outputs[self._untimed_calls + self.calls] = called.outputs
        return called.ms

    def warm_up(self, count: int) -> Series:
        self._untimed_calls += count
        return self.ask("warm-up", messages.TakeTurn(count), count).series

    def take_turn(self, count: int | None) -> None:
        count = count or self.runner.parallel
        rate = self.runner.side.model.rate if self.options.is_paced else None
        taken = self.ask("inference", replace(self.turn_command(count), rate=rate), count)
        self.add_turn(taken.series)
        self.spans.append((taken.start, taken.end))

    def turn_command(self, count: int) -> messages.TakeTurn:
        return messages.TakeTurn(count, self.calls)

    def check_buffers(self, count: int) -> BufferUse:
        command = messages.CheckBuffers(count, self.other_inputs())
        return BufferUse(**vars(self.ask("inference", command, count)))

    def other_inputs(self) -> list[Files] | None:
        """Return the inputs of the first request and of another, where requests vary."""
        return None

    def send_sliced_turn(self) -> Pending[TurnTaken]:
        """Ask for a turn of one step, which begins when the process is thawed."""
        self._count(1)
        return self.process.send("inference", self.turn_command(1))

    def add_sliced_turn(self, taken: TurnTaken, seconds: float) -> None:
        """Add the turn of `send_sliced_turn`, whose slices added up to `seconds`."""
        self.was_sliced = True
        sliced = {"call_ms": [seconds * 1000], "wall_ms": [seconds * 1000]}
        self.add_turn(taken.series | sliced | {"lost_ms": [0.0]})  # slices share out the noise

    def add_turn(self, series: Series) -> None:
        self.turns.append({**series, **self.derived_series(series["call_ms"])})
        self.calls += len(series["call_ms"])
        self.timed_s += series["wall_ms"][0] / 1000
        self.feeding_s += series.get("feeding_ms", [0.0])[0] / 1000

    def derived_series(self, call_ms: Sequence[float]) -> Series:
        """Return the series that the harness adds to a turn. Its first call finds cold caches."""
        is_cold = len(call_ms) > 1 and self.runner.side.settings.mode == "latency"
        derived = {"warm_call_ms": call_ms[1:] if is_cold else call_ms}
        items = sum(self.runner.last_items) or self.runner.items * len(call_ms)
        return derived | ({"items": [items]} if items else {})

    def sample_memory(self) -> None:
        """Add the memory in use now to its series, unless no call was made since the last time."""
        if self.memory["memory_at"][-1:] != [self.calls]:
            in_use = self.ask("inference", messages.ReadMemoryInUse()).mib
            for name, value in {"memory_at": self.calls, **in_use}.items():
                self.memory[name].append(value)

    def observed(self) -> Observed:
        values = self.values | self.ask("inference", messages.ReadPeakMemory()).mib
        summaries = [
            Turn(
                len(turn["call_ms"]),
                rounded(turn["wall_ms"][0]),
                rounded(statistics.median(turn[self.typical_series])),
            )
            for turn in self.turns
            if "call_ms" in turn
        ]
        return Observed(
            values,
            self.calls,
            self.turns,
            summaries,
            self.memory,
            through_binding=True,
            was_sliced=self.was_sliced,
        )

    def profile(self, keep_as: Path | None) -> dict[str, Profiled]:
        files = self.ask("profile", messages.EndProfile())
        if keep_as:
            keep_as.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(files.capture or files.profile, f"{keep_as}.json")
        return self.profiled_phases(files)

    def profiled_phases(self, files: messages.ProfileFiles) -> dict[str, Profiled]:
        profile = read_profile(files, [len(turn["call_ms"]) for turn in self.turns])
        medians = [statistics.median(turn[self.typical_series]) for turn in self.turns]
        return {"": Profiled(profile, statistics.median(medians), took_turns=True)}

    def ask(self, stage: str, command: Command[Reply], calls: int = 0) -> Reply:
        """Thaw the process for one command. The deadline also allows for that many `calls`."""
        self._count(calls)
        self.process.thaw()
        pending = self.process.send(stage, command)
        reply = pending.wait(self.timeout_s + 2 * calls * self.runner.call_s)
        self.process.freeze()
        return reply

    def finish(self, timeout_s: float) -> None:
        self.process.finish(timeout_s)

    def kill(self) -> None:
        self.process.kill()

    def close(self) -> None:
        self.process.close()

    def _count(self, calls: int) -> None:
        self._calls_asked += calls
        self.runner.max_calls = max(self.runner.max_calls, self._calls_asked)


@contextlib.contextmanager
def _naming(request: Request | None) -> Iterator[None]:
    """Have a failure say which request it came on."""
    try:
        yield
    except SideFailed as failed:
        if request is None:
            raise
        stage, message = failed.failure.stage, failed.failure.message
        raise SideFailed(failed.side, stage, message, failed.kind, request.label) from None
