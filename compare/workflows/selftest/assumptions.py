"""Checks the assumptions behind every verdict, on the build's own device."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from compare.analysis.model import judge_model
from compare.errors import Error
from compare.measure.passes import placement
from compare.measure.session import Session
from compare.records.jobs import ROLES, Job, Model
from compare.records.options import Settings
from compare.records.results import ModelResult
from compare.records.rule import Rule
from compare.records.samples import OFF_DEVICE, Record
from compare.records.selftest import Assumption
from compare.report.wording import sentences, text
from compare.workflows.passes import EVIDENCE_PASSES
from compare.workflows.selftest.models import Recipe

# Row counts for the dense model: one light, and then heavier until the device is busy.
LIGHT, *HEAVY = ROWS = (16, 1024, 16384, 131072)
PLAINLY_LONGER = 8
LONGER = 2
ADDS_UP = (0.5, 2.0)  # allowed ratio of the nodes' sum to a call; wide, as they are timed apart

ON_THE_DEVICE, WAITS = "nodes run on the device", "a timed call waits for its work"
NODES_ADD_UP, AGREE = "node times add up", "identical builds agree"


def check_device(
    session: Session, models: Mapping[Recipe, Path], settings: Settings
) -> list[Assumption]:
    """Run the checks that come before any trial. If the first fails, return only that one."""

    def measure(ref_rows: int, rows: int, nodes: Literal["none", "all"]) -> ModelResult:
        paths = (str(models["dense", each]) for each in (ref_rows, rows))
        sides = {
            role: Model(path, check_outputs=False) for role, path in zip(ROLES, paths, strict=True)
        }
        builds = {role: each.config for role, each in session.started.items()}
        own, name = replace(settings, max_pairs=2, nodes=nodes), f"dense-{ref_rows}-{rows}"
        rule = Rule(settings.mode, gates=(settings.mode,))
        job = Job(name, name, name, sides, builds, own, rule, passes=EVIDENCE_PASSES)
        return judge_model(session.measure(job), job.rule)

    for rows in HEAVY:
        result = measure(LIGHT, rows, "none")
        if result.error:
            if result.error.stage != OFF_DEVICE:
                name = session.started["ref"].config.name
                raise Error(f"{name} cannot run two MatMuls: {sentences.failure(result)}")
            return [Assumption(ON_THE_DEVICE, False, result.error.message)]
        longer = _call_ms(result.record, "target") / _call_ms(result.record, "ref")
        if longer >= PLAINLY_LONGER:
            break
    waits = f"{rows // LIGHT:,} times the work, in the same nodes, took {longer:,.1f} times as long"
    return [
        _on_the_device(result.record),
        Assumption(WAITS, longer >= LONGER, waits),
        _nodes_add_up(measure(rows, rows, "all"), settings),
    ]


def agreement(identical: Sequence[ModelResult]) -> Assumption:
    alarms = sum(each.verdict == "regressed" for each in identical)
    outputs = " or ".join(sorted({each.outputs.verdict for each in identical}))
    found = f"{alarms} false alarms in {text.counted(len(identical), 'trial')}; outputs: {outputs}"
    return Assumption(AGREE, not alarms, found)


def _call_ms(record: Record, role: str) -> float:
    readings = [getattr(pair, role).metrics for pair in record.pairs]
    name = next(each for each in ("latency", "latency_avg", "throughput") if each in readings[0])
    value = statistics.median(each[name] for each in readings)
    return 1000 / value if name == "throughput" else value


def _on_the_device(record: Record) -> Assumption:
    device = record.effective.get("ref", {}).get("device")
    if share := record.on_device.get("ref"):
        return Assumption(ON_THE_DEVICE, True, f"{share:.0%} of them ran on {device or 'it'}")
    if device is None or placement.PASS.name in record.failed_passes:
        return Assumption(ON_THE_DEVICE, None, "it does not say where they ran")
    return Assumption(ON_THE_DEVICE, True, f"the loaded model reads back {device}")


def _nodes_add_up(result: ModelResult, settings: Settings) -> Assumption:
    nodes = result.record.nodes.get("ref")
    if result.error or not nodes:
        why = sentences.failure(result) if result.error else "; ".join(result.record.notes)
        return Assumption(NODES_ADD_UP, None, why or "it gives no node times")
    call_ms = _call_ms(result.record, "ref")
    share = sum(statistics.median(node.us) for node in nodes) / 1000 / call_ms
    found = f"they make {share:.0%} of a call of {text.duration(call_ms)}"
    if result.record.timed_by_launches:
        return Assumption(NODES_ADD_UP, False, f"{found}, and are only the host's launches")
    if settings.mode == "throughput" and share < ADDS_UP[0]:
        return Assumption(
            NODES_ADD_UP, None, f"{found}, which also waits in a queue; try without --tput"
        )
    return Assumption(NODES_ADD_UP, ADDS_UP[0] <= share <= ADDS_UP[1], found)
