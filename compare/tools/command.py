"""Any program: its output is read in a known format, or by the config's own patterns."""

import re
from collections.abc import Collection
from pathlib import Path, PurePath

from compare.config.commands import split_command
from compare.errors import Error, suggest
from compare.parsers import benchmark_model, logs, node_times
from compare.parsers.parsed import MS, NUMBER, Parsed, failed
from compare.records.jobs import Build
from compare.records.metrics import METRICS, Mode
from compare.records.profiles import Profile
from compare.tools.tool import Invocation, RunHelper, Tool

# Programs that hand the work to another machine or to a daemon.
CLIENTS = {"adb", "sdb", "hdc", "ssh", "plink", "docker", "podman", "kubectl", "srun"}
UNITS = {
    "ms": MS,
    "MiB": {"mib": 1.0, "b": 2**-20, "kib": 2**-10, "gib": 2**10},
    "1/s": {"1/s": 1.0, "fps": 1.0, "qps": 1.0},
}


class Program(Tool):
    may_be_python = is_users_own = True

    def __init__(self, build: Build, mode: Mode) -> None:
        super().__init__(build, mode)
        self.program, *self.words = split_command(build.command) or [""]
        if not self.program or bool(build.format) == bool(build.metrics):
            raise Error("`runtime: command` needs `command`, and one of `format` and `metrics`")
        self.format, known = (build.format or "").lower(), [*logs.FORMATS, *logs.ALIASES]
        if self.format and self.format not in known:
            raise Error(f"format '{build.format}' is unknown; {suggest(self.format, known)}")
        self.format = logs.ALIASES.get(self.format, self.format)
        self.has_profile = self.format.startswith(("benchmark_app", "onednn", "tflite"))
        self.scales = {name: _scale(name, each.unit) for name, each in build.metrics.items()}

    def arguments(self, invocation: Invocation) -> list[str]:
        # Substitute within each argument, so that a path with spaces stays one argument.
        return [
            word.replace("{model}", invocation.prepared.path)
            for word in self.words + self.extra_options
        ]

    def read(self, output: str) -> Parsed:
        if self.format:
            return super().read(output)
        log = Parsed("command")
        for name, wanted in self.build.metrics.items():
            # Use the last match, since a program may print intermediate results.
            found = [match[1] or "" for match in re.finditer(wanted.pattern, output, re.MULTILINE)]
            if found and re.fullmatch(NUMBER, found[-1]):
                log.put(name, found[-1], self.scales[name])
            if name not in log.metrics:
                return failed("command", f"no number above zero matches the pattern of {name}")
        return log

    def with_means(self, log: Parsed) -> Parsed:
        return super().with_means(log) if self.format else log  # a pattern keeps its own meaning

    def runs_it_elsewhere(self, programs: Collection[str]) -> bool:
        words = re.split(r"[\s;&|]+", " ".join([self.program, *self.words]))
        names = {*programs, *(PurePath(word).name.lower().removesuffix(".exe") for word in words)}
        # benchmark_model usually runs on a phone, and reports its own memory.
        return self.format == benchmark_model.FORMAT or bool(names & CLIENTS)

    def read_profile(
        self, invocation: Invocation, log: Parsed, run: RunHelper
    ) -> tuple[Profile, Path] | None:
        return (
            (node_times.from_streams(log.streams), invocation.folder / "output.log")
            if log.streams
            else None
        )


def _scale(metric: str, unit: str | None) -> float:
    known = [name for name, each in METRICS.items() if not each.is_exact]
    if metric not in known:
        raise Error(f"metrics: '{metric}' is unknown; {suggest(metric, known)}")
    own = METRICS[metric].unit
    units = UNITS.get(own, {own: 1.0})
    if (unit or own).lower() not in units:
        raise Error(
            f"metrics.{metric}: the unit '{unit}' is unknown; choose from {', '.join(units)}"
        )
    return units[(unit or own).lower()]
