"""One build running one model through a vendor's benchmark program, a launch at a time."""

import contextlib
import shlex
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from compare.builds.launch import prepare
from compare.errors import Error
from compare.hosts.process import Reply, SideFailed
from compare.measure.runners.inputs import Feed
from compare.measure.runners.programs import Programs, ending
from compare.models.graphs import read_graph
from compare.parsers.parsed import CUT_OFF, Parsed
from compare.records.jobs import Build, Model, Role, Settings
from compare.records.profiles import Profile
from compare.records.samples import Input, Reading, StartedBuild, rounded
from compare.tools import tool
from compare.tools.tool import Call, Prepared


class ToolLauncher:
    """A tool's counterpart of Launcher. There is nothing to keep running between models."""

    def __init__(self, role: Role, build: Build, settings: Settings) -> None:
        self.role, self.build = role, build
        try:
            self.program = tool.create(build.runtime, build, settings.mode).program
        except Error as error:
            raise Error(f"{role} ({build.name}): {error}") from None
        self.launch = prepare(build, settings.timeout_s)

    def probe(self) -> StartedBuild:
        found = Programs(self.role, self.build, self.launch).find(self.program)
        folder = self.build.bin_folder
        # Falling back to another build's program would compare a build with itself.
        is_elsewhere = folder and found and not Path(found).is_relative_to(folder)
        if not found or (is_elsewhere and self.build.runtime != "command"):
            where = f"bin_folder {folder}" if folder else "the build's environment or PATH"
            return StartedBuild(self.build, error=f"{self.program} is not in {where}")
        return StartedBuild(self.build, imported_from=found)

    def close(self) -> None:
        pass


class ToolSide:
    def __init__(
        self, name: str, programs: Programs, model: Model, settings: Settings, feed: Feed, log: Path
    ) -> None:
        self.tool = tool.create(name, programs.build, settings.mode)
        self.programs, self.model, self.settings = programs, model, settings
        self.role, self.feed, self.log = programs.role, feed, log
        self.effective: dict[str, str] = {}
        self.per_second: float | None = None
        self._prepared: Prepared | None = None
        self._inputs: list[tuple[Input, str]] | None = None

    def prepared(self) -> Prepared:
        """Compiles on first use."""
        if self._prepared is None:
            folder = Path(tempfile.mkdtemp(dir=self.feed.folder))
            try:
                ready = self.tool.prepare(self.model, folder, self._run_helper)
            except (Error, OSError) as error:
                raise SideFailed(self.role, "compile", str(error)) from None
            needs_graph = ready.specs is None and self.programs.build.runtime != "command"
            graph = read_graph(self.model.path) if needs_graph else None
            self._prepared = replace(ready, specs=graph.inputs) if graph else ready
        return self._prepared

    def reading(self, iterations: int | None) -> Reading:
        with self._launched(iterations, profile=False) as (_, log, usage):
            metrics = log.metrics | {"rss": usage["rss"]}
        # These cover the whole process, start-up included.
        metrics["cpu"] = 100 * usage["used"].pop("cpu_ms") / usage["wall_ms"]
        if count := float(log.facts.get("iterations", 0)):
            metrics |= {name: used / count for name, used in usage["used"].items()}
        mean_ms = metrics.get("latency_avg") or metrics.get("latency")
        self.per_second = metrics.get("throughput") or (1000 / mean_ms if mean_ms else None)
        version = {"version": str(log.facts["build"])} if "build" in log.facts else {}
        self.effective = log.effective | version
        return Reading({name: rounded(value) for name, value in metrics.items()}, steps=log.steps)

    def profile(self, iterations: int | None, keep_as: Path | None) -> tuple[Profile, Parsed]:
        """`keep_as` is where the profile's file goes, less its suffix."""
        with self._launched(iterations, profile=True) as (call, log, _):
            found = self.tool.read_profile(call, log, self._run_helper)
            if not (found and found[0].nodes and found[0].turns):
                raise Error(f"the {self.role}'s {self.tool.program} wrote no node times")
            if keep_as:
                keep_as.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(found[1], f"{keep_as}{found[1].suffix}")
            return found[0], log

    @contextlib.contextmanager
    def _launched(
        self, iterations: int | None, profile: bool
    ) -> Iterator[tuple[Call, Parsed, Reply]]:
        prepared = self.prepared()
        if self._inputs is None:
            self._inputs = self.feed.for_side(self.role, self.model, prepared.specs or [])
        with tempfile.TemporaryDirectory(dir=self.feed.folder) as folder:
            call = Call(self.model, prepared, self._inputs, Path(folder), iterations, profile)
            command, output = (
                [self.tool.program, *self.tool.arguments(call)],
                call.folder / "output.log",
            )
            text, usage = self._run("benchmark", command, output)
            log = self.tool.read(text)
            if usage["status"] or log.error:
                said = log.error if log.error != CUT_OFF and log.format != "command" else None
                message = ending(usage["status"], output, said)
                message = message if usage["status"] else f"{log.error}; it {message}"
                raise SideFailed(self.role, self.tool.stage_of(message), message)
            yield call, log, usage

    def _run_helper(self, stage: str, command: list[str]) -> tuple[str, float]:
        output = self.feed.folder / f"{self.role}.helper.log"
        text, usage = self._run(stage, command, output)
        if usage["status"]:
            raise SideFailed(self.role, stage, f"{command[0]} {ending(usage['status'], output)}")
        return text, usage["wall_ms"]

    def _run(self, stage: str, command: list[str], output: Path) -> tuple[str, Reply]:
        # The deadline is for one load or inference, and a launch holds the measuring as well.
        deadline_s = self.settings.timeout_s + 2 + self.settings.min_time_s
        try:
            return self.programs.run(stage, command, output, deadline_s)
        finally:
            with self.log.open("ab") as log, output.open("rb") as printed:
                log.write(f"$ {shlex.join(command)}\n".encode(errors="replace"))
                shutil.copyfileobj(printed, log)
