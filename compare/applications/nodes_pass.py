"""Profiles the models of a function that got slower, on the requests that it made of them."""

import contextlib
import math
import statistics
from dataclasses import replace
from pathlib import Path

from compare.analysis.parts import judge_parts
from compare.applications.inner_models import InnerModel, inner_models, named_alike
from compare.errors import Error
from compare.hosts.cleanup import scratch_folder
from compare.measure.model import measure_model
from compare.measure.passes.context import Context, Pass
from compare.measure.passes.profile import speed_changed
from compare.measure.runners.launchers import Launcher, launcher_for
from compare.records.jobs import Role
from compare.records.results import PartResult
from compare.records.samples import Record, rounded
from compare.worker.messages import OUTSIDE

MAX_MODELS = 3  # unless all are asked for
PROFILE = "compare.measure.passes.profile:PASS"


def _to_profile(context: Context) -> list[str]:
    record, judged = context.record, context.judged
    if not all(runner.role in record.parts for runner in context.runners):
        return []
    if judged is None or context.job.settings.nodes == "all":
        own = record.parts[context.runners[0].role]
        return [part.name for part in own if part.name != OUTSIDE and any(part.calls)]
    return likely_models(judge_parts(record, judged.rule)) if speed_changed(context) else []


def likely_models(parts: list[PartResult]) -> list[str]:
    """Name the models that may hold a function's change, with the one that adds most first."""
    changed = [part for part in parts if part.verdict in ("regressed", "improved")]
    # A small proven change must not hide a larger one that is still unproven.
    most_proven = max((part.added_ms for part in changed), default=-math.inf)
    larger = [p for p in parts if p.verdict == "inconclusive" and p.added_ms > most_proven]
    worst_first = sorted(changed + larger, key=lambda part: -part.added_ms)
    return [part.name for part in worst_first if part.is_a_model][:MAX_MODELS]


def _profile(context: Context) -> None:
    record = context.record
    with scratch_folder() as folder:
        found = inner_models(
            context.runners, context.workload.focus(record, context.judged), folder
        )
        ran = [part for part in record.parts[context.runners[0].role] if any(part.calls)]
        names = named_alike([part.name for part in ran], found)
        for name in _to_profile(context):
            if name not in names:
                raise Error(f"{name} could not be saved with its requests")
            _add_nodes(context, name, _measured(context, found[names[name]], folder))


def _measured(context: Context, inner: InnerModel, folder: Path) -> Record:
    """Measure the model for as little as its profile needs."""
    left_s = context.schedule.budget.left_s
    settings = replace(context.job.settings, max_pairs=1, max_time_s=left_s, nodes="all", debug=())
    job = replace(
        context.job,
        models={role: replace(each, check_outputs=False) for role, each in inner.models.items()},
        builds=inner.builds,
        settings=replace(settings, min_time_s=0, min_iterations=0),
        rule=context.job.rule.narrowed_to(settings.mode),
        passes=(PROFILE,),
    )
    (folder / "logs").mkdir(exist_ok=True)
    with contextlib.ExitStack() as stack:
        launchers: dict[Role, Launcher] = {}
        for role, build in inner.builds.items():
            launchers[role] = context.launchers[role]
            if build.runtime != launchers[role].build.runtime:
                launchers[role] = launcher_for(role, build, settings, folder)
                stack.callback(launchers[role].close)
        return measure_model(job, launchers, folder, False, context.on_progress, None)


def _add_nodes(context: Context, name: str, inner: Record) -> None:
    """Add a model's nodes, scaled from its typical request to its mean call in the function."""
    if not inner.nodes:
        causes = [each.message for each in inner.failures] or inner.notes
        raise Error(f"{name} was not profiled: {next(iter(causes), 'it has no nodes')}")
    first = context.runners[0].role
    part = next(part for part in context.record.parts[first] if part.name == name)
    call_ms = statistics.median(part.ms) / statistics.fmean(part.calls)
    scale = call_ms / inner.readings_of(first)[0].metrics["latency"]
    for role, nodes in inner.nodes.items():
        context.record.nodes.setdefault(role, []).extend(
            replace(node, phase=name, us=[rounded(us * scale) for us in node.us]) for node in nodes
        )


PASS = Pass(
    "its models' nodes",
    lambda context: bool(_to_profile(context)),
    _profile,
    "the node diff is missing or partial",
)
