"""`--debug`: one more run a side, untimed, with a runtime's own log switched on."""

from collections.abc import Callable, Iterable
from pathlib import Path

from compare.analysis.primitives import primitive_of
from compare.measure.bench import Bench
from compare.measure.process import SideFailed
from compare.parsers import onednn, openvino_debug
from compare.records.jobs import ROLES, Role
from compare.records.samples import Node, Record

INFERENCES = 3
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
    """Leaves each side's log in `captures`, and what it says of a node on that node."""
    captures.mkdir(parents=True, exist_ok=True)
    silent = []
    for role in ROLES:
        log = captures / f"{role}.{kind}.log"
        try:
            _run(bench, role, ENVIRONMENTS[kind], log)
        except SideFailed as failed:  # what it logged until then may still serve
            record.notes.append(f"--debug {kind}: the {role} failed with the log on: {failed}")
        with log.open(encoding="utf-8", errors="replace") as lines:
            if not READERS[kind](lines, record.nodes.get(role, [])):
                silent.append(f"the {role}")
    if silent:
        who = silent[0] if len(silent) == 1 else "each build"
        record.notes.append(f"--debug {kind}: {who} {SILENCE[kind]}")


def _run(bench: Bench, role: Role, env: dict[str, str], log: Path) -> None:
    side = bench.sides[role]
    usual, side.log = side.log, log
    log.write_bytes(b"")
    try:
        with bench.running([role], True, "alone", env=env) as (worker,):
            worker.infer(INFERENCES * side.requests, "debug")
            worker.call("debug", "release")
    finally:
        side.log = usual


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
