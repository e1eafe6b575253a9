"""A side that our worker runs, in the build's own Python."""

import contextlib
import itertools
import shutil
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from compare.hosts.process import Pending, Process, SideFailed
from compare.measure.readings import Observed
from compare.measure.runners.forkserver import ForkServer
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.profiles import read_profile
from compare.measure.runners.runner import Instance, Profiled, Runner, Side, StartOptions
from compare.models.stream import Request
from compare.records.graphs import InputSpec
from compare.records.series import Series
from compare.tools.tool import Prepared
from compare.worker import messages
from compare.worker.messages import Command, Files, Reply, TurnTaken
from compare.worker.registry import KINDS
from compare.worker.system import shared_clock

QUARTER = 0.25


class WorkerRunner(Runner):
    """`helper` is the tool that compiles and profiles for a runtime that does neither itself."""

    can_freeze = can_answer = True
    decoding: messages.Decoding | None = None

    def __init__(self, side: Side, server: ForkServer, helper: Runner | None) -> None:
        super().__init__(side)
        self.server, self.helper = server, helper
        self.can_fork, self.can_profile = server.can_fork, KINDS[side.build.runtime].has_profile
        self.folder = tempfile.mkdtemp(dir=side.scratch)
        self.input_files: Files | None = None
        self._prepared = None if helper else Prepared(side.model.path)

    def prepare(self) -> Prepared:
        if self._prepared is None:
            assert self.helper
            self._prepared = self.helper.prepare()
        return self._prepared

    def start(self, options: StartOptions) -> Instance:
        if options.profile and self.helper:
            return self.helper.start(options)
        return Worker(self, options)

    def learn(self, described: messages.Description) -> None:
        """Keep what the first loaded model says of itself, and make its inputs."""
        self.effective, self.traits = described.effective, described.traits
        self._specs = [InputSpec(**spec) for spec in described.inputs]
        if self.helper:  # a compiled module no longer knows its inputs
            self._specs = self.prepare().specs or []
        self.input_files = self._files_from(self.side.inputs)

    def varied_inputs(self, variation: str) -> list[Files]:
        """Some draws of other inputs. None, where that would change nothing."""
        draws = self.side.inputs.varied(variation)
        files = [self._files_from(each) for each in draws]
        return files if draws and draws[0].digest() != self.side.inputs.digest() else []

    def files_of(self, requests: Sequence[Request]) -> list[Files]:
        """The inputs of some of its stream's requests, which are about to be run."""
        self.last_requests = list(requests)
        return [self._files_from(each) for each in self.side.inputs.streamed(requests)]

    def _files_from(self, inputs: Inputs) -> Files:
        fed = inputs.for_side(self.role, self.side.model, self._specs)
        return {each.name: file for each, file in fed}

    def note_compile(self, ms: float) -> None:
        self._prepared = replace(self.prepare(), metrics={"compile": ms})


class Worker(Instance):
    """It runs only while it answers a command, and is frozen otherwise: idle threads spin."""

    runner: WorkerRunner

    def __init__(
        self, runner: WorkerRunner, options: StartOptions, process: Process | None = None
    ) -> None:
        """It starts a process, unless it is given one."""
        self.runner, self.options = runner, options
        self.timeout_s = runner.side.settings.timeout_s
        self.values: dict[str, float] = {}
        self.turns: list[Series] = []
        self.spans: list[tuple[float, float]] = []  # of its whole turns, on the shared clock
        self.memory: dict[str, list[float]] = defaultdict(list)
        self.outputs: dict[int, Files] = {}  # by the number of the call that gave them
        self.calls = 0  # timed ones
        self.timed_s = self.load_s = 0.0
        self.feeding_s = 0.0  # that went on a stream's files, outside the timing
        stream = runner.stream
        self._requests = stream.from_step(options.first_step, options.sizes) if stream else None
        self._untimed_calls = self._calls_asked = 0
        self._spawned_at = shared_clock()
        self._importing: Pending[messages.Imported] | None = None
        process = process or (None if options.fresh else runner.server.fork(runner.side.log))
        if process:
            self.process = process
        else:
            self._importing = runner.server.spawn(runner.side.log)
            self.process = self._importing.process

    def wait_until_ready(self) -> None:
        server = self.runner.server
        if self._importing:
            imported = self._importing.wait(server.start_s)
            self.values["startup"] = (imported.at - self._spawned_at) * 1000
        setup = server.setup_for(self.runner.side.build)
        self.process.send("start", messages.Open(setup)).wait(server.start_s)
        self.process.freeze()

    def send_load(self) -> Pending[messages.Span]:
        """The load begins when the process is thawed."""
        prepared, options = self.runner.prepare(), self.options
        load = messages.Load(
            prepared.path,
            self.runner.folder,
            prepared.function,
            options.profile,
            options.unoptimised,
            options.seed,
            self.runner.decoding,
        )
        return self.process.send("load", load)

    def make_first_call(self) -> None:
        runner, is_compiling = self.runner, False
        if runner.input_files is None:
            described = self.ask("load", messages.Describe())
            runner.learn(described)
            is_compiling = described.compiles_when_first_run
        self.feed(runner.input_files or {})
        first = runner.stream.at(0) if runner.stream else None
        ms = self.answer("first inference", self.options.saves_outputs, first)
        if is_compiling:
            runner.note_compile(ms)
        else:
            self.values["first_inference"] = ms

    def feed(self, inputs: Files) -> None:
        """Begin the model's workload on these inputs."""
        begin = messages.Begin(self.runner.side.model.workload, inputs)
        self.runner.parallel = self.ask("first inference", begin).parallel

    def answer(self, stage: str, saves_outputs: bool, request: Request | None = None) -> float:
        """Run the first step, or one request, on its own. Returns its milliseconds."""
        folder = tempfile.mkdtemp(dir=self.runner.folder) if saves_outputs else None
        with _naming(request):
            inputs = self.runner.files_of([request])[0] if request else None
            answered = self.ask(stage, messages.Answer(0, folder, inputs), calls=1)
        self._untimed_calls += 1
        if saves_outputs:
            self.outputs[self._untimed_calls + self.calls] = answered.outputs
        return answered.ms

    def warm_up(self, count: int) -> Series:
        self._untimed_calls += count
        return self.ask("warm-up", messages.TakeTurn(count), count).series

    def take_turn(self, count: int | None) -> None:
        count, start = count or self.runner.parallel, shared_clock()
        taken = self.ask("inference", self._next_turn(count), count)
        self.add_turn(taken.series)
        self.spans.append((taken.start, taken.end))
        if self._requests:
            self.feeding_s += shared_clock() - start - taken.series["wall_ms"][0] / 1000

    def send_step(self) -> Pending[TurnTaken]:
        """A turn of one step, which begins when the process is thawed."""
        self._count(1)
        return self.process.send("inference", self._next_turn(1))

    def add_sliced_turn(self, taken: TurnTaken, seconds: float) -> None:
        """Add the turn of `send_step`, which was let run for this long."""
        self.add_turn(taken.series | {"call_ms": [seconds * 1000], "wall_ms": [seconds * 1000]})

    def add_turn(self, series: Series) -> None:
        call_ms = series["call_ms"]
        cold = int(len(call_ms) > 1 and self.runner.side.settings.mode == "latency")
        self.turns.append(
            {**series, "warm_call_ms": call_ms[cold:], **self._by_size(call_ms, cold)}
        )
        self.calls += len(call_ms)
        self.timed_s += series["wall_ms"][0] / 1000

    def watch_memory(self) -> None:
        """Add the memory in use now to its series, unless no call was made since the last time."""
        if self.memory["memory_at"][-1:] != [self.calls]:
            in_use = self.ask("inference", messages.ReadMemoryInUse()).mib
            for name, value in {"memory_at": self.calls, **in_use}.items():
                self.memory[name].append(value)

    def observed(self) -> Observed:
        values = self.values | self.ask("inference", messages.ReadPeakMemory()).mib
        return Observed(values, self.calls, self.turns, self.memory, through_binding=True)

    def profile(self, keep_as: Path | None) -> dict[str, Profiled]:
        files = self.ask("profile", messages.EndProfile())
        if keep_as:
            keep_as.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(files.capture or files.profile, f"{keep_as}.json")
        return self._profiled(files)

    def ask(self, stage: str, command: Command[Reply], calls: int = 0) -> Reply:
        """Thaw it for one command. The deadline allows for that many `calls` as well."""
        self._count(calls)
        self.process.thaw()
        pending = self.process.send(stage, command)
        reply = pending.wait(self.timeout_s + 2 * calls * (self.runner.inference_s or 0))
        self.process.freeze()
        return reply

    def finish(self, timeout_s: float) -> None:
        self.process.finish(timeout_s)

    def kill(self) -> None:
        self.process.kill()

    def close(self) -> None:
        self.process.close()

    def _profiled(self, files: messages.ProfileFiles) -> dict[str, Profiled]:
        profile = read_profile(files, [len(turn["call_ms"]) for turn in self.turns])
        medians = [statistics.median(turn["warm_call_ms"]) for turn in self.turns]
        return {"": Profiled(profile, statistics.median(medians), took_turns=True)}

    def _next_turn(self, count: int) -> messages.TakeTurn:
        if self._requests is None:
            return messages.TakeTurn(count, self.calls)
        inputs = self.runner.files_of(list(itertools.islice(self._requests, count)))
        return messages.TakeTurn(count, self.calls, inputs)

    def _by_size(self, call_ms: Sequence[float], cold: int) -> Series:
        """The series that requests of varying size add to the last turn."""
        stream = self.runner.stream
        if not (stream and stream.size_name):
            return {}
        sizes = [request.size for request in self.runner.last_requests[cold:]]
        ranked = list(zip(map(stream.rank, sizes), call_ms[cold:], strict=True))
        series: Series = {
            "size": sizes,
            "small_ms": [ms for rank, ms in ranked if rank <= QUARTER],
            "large_ms": [ms for rank, ms in ranked if rank >= 1 - QUARTER],
        }
        return {name: values for name, values in series.items() if values}

    def _count(self, calls: int) -> None:
        self._calls_asked += calls
        self.runner.most_calls = max(self.runner.most_calls, self._calls_asked)


@contextlib.contextmanager
def _naming(request: Request | None) -> Iterator[None]:
    """Have a failure say which request it came on."""
    try:
        yield
    except SideFailed as failed:
        if request is None:
            raise
        stage, message = failed.failure.stage, f"on the request {request.label}: {failed}"
        raise SideFailed(failed.side, stage, message, failed.kind, request.label) from None


def workers_among(instances: list[Instance]) -> list[Worker]:
    """Those that load, and take turns, on command."""
    return [each for each in instances if isinstance(each, Worker)]
