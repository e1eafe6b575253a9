"""A side that a vendor's benchmark program runs, a launch at a time."""

import contextlib
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from compare.builds.contents import with_contents
from compare.builds.launch import prepare
from compare.errors import Error
from compare.hosts.process import FailureKind, Pending, SideFailed, failure_kind
from compare.measure.readings import Observed
from compare.measure.runners.programs import Programs, ending, printed
from compare.measure.runners.runner import Instance, Processes, Profiled, Runner, Side, StartOptions
from compare.models.graphs import read_graph
from compare.parsers.parsed import CUT_OFF, Parsed
from compare.records.jobs import Build, Role
from compare.records.options import Settings
from compare.records.samples import StartedBuild
from compare.tools import tool
from compare.tools.tool import BadSetting, Invocation, Prepared
from compare.worker.messages import ProgramEnded, Traits


class ToolLauncher:
    """A tool's counterpart of ForkServer. There is nothing to keep running between models."""

    def __init__(self, role: Role, build: Build, settings: Settings, scratch: Path) -> None:
        self.role, self.build = role, build
        try:
            self._tool = tool.create(build.runtime, build, settings.mode)
        except Error as error:
            raise Error(f"{role} ({build.name}): {error}") from None
        self.launch = prepare(build, settings.timeout_s)
        if self._tool.may_be_python:  # we cannot ask whether it has .pyc files
            self.launch = self.launch.with_bytecode_in(scratch / f"bytecode.{role}")

    def begin(self, log: Path) -> None:
        pass

    def probe(self) -> StartedBuild:
        program, folder = self._tool.program, self.build.bin_folder
        found = Programs(self.role, self.build, self.launch).find(program)
        # Falling back to another build's program would compare a build with itself.
        is_elsewhere = folder and found and not Path(found).is_relative_to(folder)
        if not found or (is_elsewhere and not self._tool.is_users_own):
            where = f"bin_folder {folder}" if folder else "the build's environment or PATH"
            return StartedBuild(self.build, error=f"{program} is not in {where}")
        return with_contents(StartedBuild(self.build, imported_from=found), self.launch, (), ())

    def close(self) -> None:
        pass


class ToolRunner(Runner):
    def __init__(self, side: Side, tool_name: str) -> None:
        super().__init__(side)
        self.tool = tool.create(tool_name, side.build, side.settings.mode)
        self.can_profile = self.tool.has_profile
        self.programs = Programs(side.role, side.build, side.launch)
        self.traits = Traits(provider=self.tool.provider)
        self.runs_it_elsewhere = False
        # --timeout covers one load or inference, so add the time of the measurement.
        self.deadline_s = side.settings.timeout_s + 2 + side.settings.min_time_s
        self._prepared: Prepared | None = None
        self._is_launched = False

    def prepare(self) -> Prepared:
        if self._prepared is None:
            model, self._folder = self.side.model, Path(tempfile.mkdtemp(dir=self.side.scratch))
            try:
                ready = self.tool.prepare(model, self._folder, self.run_helper)
            except BadSetting as error:
                raise SideFailed(self.role, "compile", str(error), "option") from None
            except (Error, OSError) as error:
                raise SideFailed(self.role, "compile", str(error)) from None
            needs_graph = ready.specs is None and not self.tool.is_users_own
            graph = read_graph(model.path) if needs_graph else None
            self._prepared = replace(ready, specs=graph.inputs) if graph else ready
            self.notes = ready.notes
        return self._prepared

    def start(self, options: StartOptions, processes: Processes) -> None:
        # Rebuild a tuned engine for each launch, so that the interval includes tuning noise.
        if self._is_launched and self.prepare().is_tuned and not options.profile:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._prepared = None
            self.prepare()
        self._is_launched = True
        processes.launches.append(ToolLaunch(self, options))

    def run_helper(self, stage: str, command: list[str]) -> tuple[str, float]:
        """Run another of the build's programs, and return its output and its milliseconds."""
        output = self.side.scratch / f"{self.role}.helper.log"
        with self.running(stage, command, output) as pending:
            ended = pending.wait(self.deadline_s)
        if ended.status:
            message = f"{command[0]} {ending(ended.status, output)}"
            raise SideFailed(self.role, stage, message, _kind(ended))
        return printed(output), ended.wall_ms

    @contextlib.contextmanager
    def running(
        self, stage: str, command: list[str], output: Path
    ) -> Iterator[Pending[ProgramEnded]]:
        """Start a program. Afterwards, end it and copy what it printed to the side's log."""
        output.write_bytes(b"")
        try:
            pending = self.programs.start(stage, command, output)
            with contextlib.closing(pending.process):
                yield pending
        finally:
            with self.side.log.open("ab") as log, output.open("rb") as file:
                log.write(f"$ {shlex.join(command)}\n".encode(errors="replace"))
                shutil.copyfileobj(file, log)


class ToolLaunch(Instance):
    """One reading of a tool, which may take several commands.

    `take_turn` runs them whole. To run them otherwise, use `commands`, `running` and `add`.
    """

    runner: ToolRunner
    log: Parsed  # set, like `ended`, when the last command has ended
    ended: ProgramEnded

    def __init__(self, runner: ToolRunner, options: StartOptions) -> None:
        self.runner, self._options = runner, options
        self._folder = Path(tempfile.mkdtemp(dir=runner.side.scratch))
        self._output = self._folder / "output.log"
        self._commands: list[list[str]] = []
        self._texts: list[str] = []
        self._ends: list[ProgramEnded] = []

    def take_turn(self, count: int | None) -> None:
        for command in self.commands(count):
            with self.running(command) as pending:
                self.add(pending.wait(self.runner.deadline_s))

    def commands(self, count: int | None) -> list[list[str]]:
        """Return the commands that time `count` calls."""
        runner, side, tool = self.runner, self.runner.side, self.runner.tool
        prepared = runner.prepare()
        runner.max_calls = max(runner.max_calls, count or 0)
        inputs = side.inputs.for_side(side.role, side.model, prepared.specs or [])
        self._invocation = Invocation(
            side.model, prepared, inputs, self._folder, count, bool(self._options.profile)
        )
        start = [tool.program]
        if wrapper := self._options.wrapper:
            start = [*wrapper, runner.programs.find(tool.program) or tool.program]
        try:
            self._commands = [[*start, *words] for words in tool.launches(self._invocation)]
        except Error as error:
            raise SideFailed(side.role, "inputs", str(error)) from None
        return self._commands

    def running(
        self, command: list[str]
    ) -> contextlib.AbstractContextManager[Pending[ProgramEnded]]:
        return self.runner.running("benchmark", command, self._output)

    def add(self, ended: ProgramEnded) -> None:
        """Take the end of a command. Raise SideFailed if the launch has failed."""
        self._texts.append(printed(self._output))
        self._ends.append(ended)
        if not ended.status and len(self._ends) < len(self._commands):
            return
        tool = self.runner.tool
        self.log, self.ended = tool.read("\n".join(self._texts)), _together(self._ends)
        if ended.status or self.log.error:
            message = self._failure()
            raise SideFailed(self.runner.role, tool.stage_of(message), message, _kind(ended))
        self.runner.runs_it_elsewhere |= tool.runs_it_elsewhere(self.ended.programs)

    def observed(self) -> Observed:
        return self.observed_as(self.log, self.ended.wall_ms)

    def observed_as(self, log: Parsed, run_ms: float) -> Observed:
        """Return the observation, given the true figures and the time that it was let run."""
        self._learn(log)
        runner, prepared = self.runner, self._invocation.prepared
        values = log.metrics | (prepared.metrics if prepared.is_tuned else {})
        if not runner.runs_it_elsewhere:
            usage, by_pattern = _usage(self.ended, log.calls, run_ms), runner.side.build.metrics
            values |= {name: value for name, value in usage.items() if name not in by_pattern}
        return Observed(values, log.calls, resolution=log.resolution)

    def profile(self, keep_as: Path | None) -> dict[str, Profiled]:
        program = self.runner.tool
        found = program.read_profile(self._invocation, self.log, self.runner.run_helper)
        if not (found and found[0].nodes and found[0].turns):
            raise Error(f"the {self.runner.role}'s {program.program} wrote no node times")
        profile, file = found
        if keep_as:
            keep_as.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, f"{keep_as}{file.suffix}")
        return {"": Profiled(profile, self.log.metrics.get("latency_avg"), took_turns=False)}

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _learn(self, log: Parsed) -> None:
        """Give the runner its pace and its settings."""
        runner, rate = self.runner, log.metrics.get("throughput")
        mean_ms = (
            1000 / rate if rate else log.metrics.get("latency_avg", log.metrics.get("latency"))
        )
        runner.inference_s = mean_ms / 1000 if mean_ms else None
        runner.effective = log.effective | log.timing
        if "build" in log.facts:
            runner.effective["version"] = str(log.facts["build"])

    def _failure(self) -> str:
        log, status = self.log, self.ended.status
        is_programs_own = log.error != CUT_OFF and log.format != "command"
        message = ending(status, self._output, log.error if is_programs_own else None)
        return message if status else f"{log.error}; it {message}"


def _usage(ended: ProgramEnded, calls: int, run_ms: float) -> dict[str, float]:
    """Return the metrics from the system's usage counts, which include the start-up."""
    used = dict(ended.used)
    values = {"rss": ended.rss_mib, "cpu": 100 * used.pop("cpu_ms") / run_ms}
    return values | ({name: count / calls for name, count in used.items()} if calls else {})


def _together(ends: list[ProgramEnded]) -> ProgramEnded:
    used = {name: sum(each.used[name] for each in ends) for name in ends[0].used}
    wall_ms, rss_mib = sum(each.wall_ms for each in ends), max(each.rss_mib for each in ends)
    return replace(ends[-1], wall_ms=wall_ms, rss_mib=rss_mib, used=used)


def _kind(ended: ProgramEnded) -> FailureKind:
    """Classify a failed program. A non-zero exit is an error, and a signal is a crash."""
    return failure_kind(ended.status) if ended.status < 0 else "error"
