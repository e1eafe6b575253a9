"""Finds the model that is behind a function's symptom, so that `repro` can cut that model."""

from dataclasses import replace
from pathlib import Path

from compare import redaction
from compare.applications.inner_models import InnerModel, inner_models, named_alike
from compare.diagnose.symptoms import MAX_PAIRS, measured
from compare.errors import Stopped
from compare.measure.budget import Budget
from compare.measure.session import Session
from compare.measure.workloads.base import workload_of
from compare.models.graphs import read_graph
from compare.models.stream import Focus
from compare.records.jobs import Build, Job, Role
from compare.records.metrics import times_calls
from compare.records.results import ModelResult

log = redaction.logger(__name__)


def model_behind(
    job: Job, function: ModelResult, symptom: str, node: str | None, folder: Path, budget: Budget
) -> tuple[ModelResult, dict[Role, Build]]:
    """Return the result of the first of a function's models to show the symptom alone.

    Also return the builds that run it. Its files are in `folder`.
    """
    with Session(job.builds, job.settings) as session:
        session.require_started()
        runners = workload_of(job).runners(session.launchers, folder, folder)
        found = inner_models(runners, _focus(function, symptom), folder)
    for name, inner in _likeliest_first(found, function, symptom, node):
        log.info("Measuring %s on its own", name)
        settings = replace(job.settings, nodes="auto" if times_calls(symptom) else "none")
        own = replace(job, name=name, models=inner.models, builds=inner.builds, settings=settings)
        if symptom in ("failure", "outputs"):
            own = replace(own, rule=job.rule.narrowed_to("outputs"))
        with Session(inner.builds, settings) as session:
            result = measured(session, own, budget, MAX_PAIRS)
        has_failed = result.error and result.error.side == "target"
        if node or has_failed or result.verdict == "regressed":
            return result, inner.builds
    raise Stopped(
        f"{function.name}: {'none of its models shows' if found else 'it has no model to show'} "
        f"the change in {symptom} on its own; look at its own code, and at the packages that differ"
    )


def _focus(function: ModelResult, symptom: str) -> Focus:
    record = function.record
    label = function.error.request if function.error else function.outputs.worst_request
    if symptom in ("failure", "outputs"):
        return [label] if label else None
    return [each.label for each in record.slow_requests] or record.profiled_sizes


def _likeliest_first(
    found: dict[str, InnerModel], function: ModelResult, symptom: str, node: str | None
) -> list[tuple[str, InnerModel]]:
    parts = [part for part in function.parts if part.is_a_model]
    names = named_alike([part.name for part in parts], found)
    if node:
        groups = function.nodes.groups if function.nodes else []
        own = (g.phase for g in groups if node in (*g.ref, *g.target, *g.sources))
        chosen = [names[name] for name in own if name in names]
        return [
            (name, found[name])
            for name in chosen or [n for n in found if _has(found[n], node)] or found
        ]
    if not (times_calls(symptom) and parts):
        return list(found.items())
    slower = [part for part in parts if part.verdict != "unchanged" and part.added_ms > 0]
    slower.sort(key=lambda part: -part.added_ms)
    return [(part.name, found[names[part.name]]) for part in slower if part.name in names]


def _has(inner: InnerModel, node: str) -> bool:
    graph = read_graph(inner.models["target"].path)
    return any(each.name == node for each in graph.nodes) if graph else False
