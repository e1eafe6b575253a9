"""`--debug onednn` and `cpudbg`: runs each side once with a log on, and ties its lines to nodes."""

import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from compare.analysis.model import judge_outputs, regressed_gates
from compare.analysis.nodes.primitives import primitive_of
from compare.errors import Error
from compare.hosts.process import SideFailed
from compare.measure.passes.context import Context, Pass
from compare.measure.passes.variant import run_to_the_end, variant_of
from compare.measure.runners.runner import Runner
from compare.parsers import onednn, openvino_debug
from compare.records.samples import Node


def is_to_debug(kind: str, context: Context) -> bool:
    """Whether `--debug` asks for this kind, and the model regressed or `--nodes all` was given."""
    settings, judged = context.job.settings, context.judged
    if kind not in settings.debug:
        return False
    if judged is None or settings.nodes == "all":
        return True
    return bool(regressed_gates(judged, judge_outputs(context.record.outputs)))


@dataclass(frozen=True)
class _DebugLog:
    name: str
    env: dict[str, str]
    read: Callable[[Iterable[str], list[Node]], bool]  # returns whether the log held anything
    silence: str  # the note for an empty log

    def as_pass(self) -> Pass:
        is_wanted = functools.partial(is_to_debug, self.name)
        return Pass(self.name, is_wanted, self._log_each_side, f"--debug {self.name} failed")

    def _log_each_side(self, context: Context) -> None:
        silent = [runner.role for runner in context.runners if not self._log(context, runner)]
        if silent:
            who = f"the {silent[0]}" if len(silent) == 1 else "each build"
            context.record.notes.append(f"--debug {self.name}: {who} {self.silence}")

    def _log(self, context: Context, runner: Runner) -> bool:
        role, record = runner.role, context.record
        build, log = context.job.builds[role], context.captures / f"{role}.{self.name}.log"
        try:
            with variant_of(context, runner, replace(build, env=build.env | self.env), log) as loud:
                run_to_the_end(loud)
        except (SideFailed, Error) as error:  # the partial log may still be useful
            record.notes.append(f"--debug {self.name} failed on the {role}: {error}")
        with log.open(encoding="utf-8", errors="replace") as lines:
            return self.read(lines, record.nodes.get(role, []))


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


ONEDNN = _DebugLog(
    "onednn",
    # Not `1`, which makes openvino 2026.5 fail on several threads.
    {"ONEDNN_VERBOSE": "profile_create"},
    read_onednn,
    "logged no oneDNN primitive: it does not use oneDNN for this model",
).as_pass()
CPUDBG = _DebugLog(
    "cpudbg",
    {"OV_CPU_DEBUG_LOG": "-", "OV_CPU_SUMMARY_PERF": "1"},
    read_cpudbg,
    "has no debug log: that takes OpenVINO built with -DENABLE_DEBUG_CAPS=ON, which its wheels "
    "are not",
).as_pass()
