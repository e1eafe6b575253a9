"""`--debug`: one more run a side, untimed, with a log or a trace switched on."""

import contextlib
import shlex
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from compare.analysis.nodes.primitives import primitive_of
from compare.errors import Error
from compare.hosts.process import SideFailed
from compare.measure.passes.profile import Profiler
from compare.measure.runners.programs import Programs
from compare.measure.schedule.pairs import Bench, launcher_for
from compare.parsers import onednn, openvino_debug
from compare.records.jobs import Build, Role, Trace
from compare.records.samples import Node, Record

INFERENCES = 3
CAPTURE_S = 60  # for a capture program to write its file, once the model's process has ended
ENVIRONMENTS = {
    # With `1`, which logs each execution, openvino 2026.5's inference fails at several threads.
    "onednn": {"ONEDNN_VERBOSE": "profile_create"},
    "cpudbg": {"OV_CPU_DEBUG_LOG": "-", "OV_CPU_SUMMARY_PERF": "1"},
}
SILENCE = {
    "onednn": "logged no oneDNN primitive: it does not use oneDNN for this model",
    "cpudbg": "has no debug log: that takes OpenVINO built with -DENABLE_DEBUG_CAPS=ON, "
    "which its wheels are not",
}


def debug_pass(bench: Bench, record: Record, kind: str, captures: Path) -> None:
    """Leaves each side's log or trace in `captures`, and what a log says of a node on that node."""
    captures.mkdir(parents=True, exist_ok=True)
    silent = []
    for role in bench.roles:
        build, log = bench.job.builds[role], captures / f"{role}.{kind}.log"
        try:
            if kind == "trace":
                _trace(bench, role, captures)
                continue
            with _another_build(
                bench, role, replace(build, env=build.env | ENVIRONMENTS[kind]), log
            ) as other:
                _run_to_the_end(other, role)
        except (SideFailed, Error) as error:  # what it logged until then may still serve
            record.notes.append(f"--debug {kind} failed on the {role}: {error}")
        if kind in READERS and log.exists():
            with log.open(encoding="utf-8", errors="replace") as lines:
                if not READERS[kind](lines, record.nodes.get(role, [])):
                    silent.append(f"the {role}")
    if silent:
        who = silent[0] if len(silent) == 1 else "each build"
        record.notes.append(f"--debug {kind}: {who} {SILENCE[kind]}")


@contextlib.contextmanager
def _another_build(bench: Bench, role: Role, build: Build, log: Path) -> Iterator[Bench]:
    """The same model on a variant of one side's build, with all that it prints going to `log`."""
    with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
        log.write_bytes(b"")
        launcher = launcher_for(role, build, bench.job.settings, log, keeps_a_parent=False)
        with contextlib.closing(launcher):
            other = Bench(bench.job, {role: launcher}, log.parent, Path(folder), log)
            yield other


def _run_to_the_end(bench: Bench, role: Role) -> None:
    """Summaries and traces are written when a process exits, so this one is not killed."""
    if role not in bench.sides:
        bench.run_once(role)
        return
    with bench.running([role], True, "alone") as (worker,):
        worker.infer(INFERENCES * worker.side.requests, "debug")
        worker.process.finish(CAPTURE_S)


def _trace(bench: Bench, role: Role, captures: Path) -> None:
    build = bench.job.builds[role]
    if build.trace is None:
        Profiler(bench, captures).capture(role, "trace")
        return
    traced = replace(
        build,
        bin_folder=build.trace.bin_folder or build.bin_folder,
        env=build.env | build.trace.env,
    )
    file = (captures / f"{role}.trace").absolute()
    with _another_build(bench, role, traced, captures / f"{role}.trace.log") as other:
        if role in other.tools:
            other.tools[role].prepared()  # or the capture would attach to the compiler
        launch = (
            other.sides[role].launcher.launch
            if role in other.sides
            else other.tools[role].programs.launch
        )
        with _capturing(Programs(role, replace(traced, cpus=None), launch), build.trace, file):
            _run_to_the_end(other, role)
    if build.trace.command and all(p.suffix == ".log" for p in captures.glob(f"{file.name}*")):
        raise Error(f"the capture program wrote no {file.name}; see {file.name}.capture.log")


@contextlib.contextmanager
def _capturing(programs: Programs, trace: Trace, file: Path) -> Iterator[None]:
    """A capture program that runs beside the model, as Tracy's does."""
    if not trace.command:
        yield
        return
    command = [word.replace("{file}", str(file)) for word in shlex.split(trace.command)]
    process = programs.start("trace", command, Path(f"{file}.capture.log"))
    try:
        yield
        if process.poll(2) is None:  # one that records until told to stop
            process.interrupt()
            process.reply(CAPTURE_S)
    finally:
        process.close()


def read_onednn(lines: Iterable[str], nodes: list[Node]) -> bool:
    created = list(dict.fromkeys(onednn.parse(lines).created))
    for node in nodes:
        node.primitive = node.primitive or primitive_of(node, created)
    return bool(created)


def read_cpudbg(lines: Iterable[str], nodes: list[Node]) -> bool:
    log = openvino_debug.parse(lines)
    times = [{node.name: node.us[0] for node in stream} for stream in log.streams]
    for node in nodes:
        node.primitive = log.primitives.get(node.name, node.primitive)
        node.summary_us = [stream[node.name] for stream in times if node.name in stream]
    return log.has_debug_lines or bool(log.streams)


READERS: dict[str, Callable[[Iterable[str], list[Node]], bool]] = {
    "onednn": read_onednn,
    "cpudbg": read_cpudbg,
}
