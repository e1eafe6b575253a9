"""Fetches, checks and hashes the files of a plan's jobs, before any build is started."""

import contextlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from compare import redaction
from compare.config.model_lists import MODEL_SUFFIXES, is_address
from compare.errors import Error, Stopped, suggest
from compare.hosts import info
from compare.measure.workloads.base import workload_class
from compare.models.checking import Missing, check_same_inputs, require_model, with_code_checked
from compare.models.decoders.folders import DECODER_SUFFIXES, USUAL_FILES
from compare.models.digests import model_digests
from compare.models.fetch import Fetcher
from compare.models.graphs import read_graph
from compare.models.shapes import dimension_names
from compare.records.jobs import Build, Job, Model
from compare.report.wording import text
from compare.workflows.run.plan import Plan

log = redaction.logger(__name__)

OFFLINE = "its address could not be reached, so the copy from an earlier run was used"


def with_files(plan: Plan, download: bool = True) -> list[Job]:
    """Return the jobs with their models fetched, checked and hashed."""
    fetcher = Fetcher() if download else None
    results = [_with_files(plan, job, fetcher) for job in _with_own_shapes(plan, fetcher)]
    errors = [error for _, error in results if error]
    # if every model is missing, the folder is wrong
    if errors and len(errors) == len(plan.origins):
        raise errors[0]
    return [job for job, _ in results]


def _with_own_shapes(plan: Plan, fetcher: Fetcher | None) -> list[Job]:
    """Drop the `--shape` keys that each model lacks. Raise Error for a key that no model has."""
    if not plan.common_shapes:
        return plan.jobs
    known = {job.id: _shape_keys(plan, job, fetcher) for job in plan.jobs}
    for key in plan.common_shapes:
        lacking = [job.name for job in plan.jobs if key not in known[job.id]]
        if len(lacking) == len(plan.origins):
            hint = suggest(key, [name for names in known.values() for name in names])
            raise Error(f"--shape {key}: no model has such an open dimension or input; {hint}")
        if lacking:
            log.info("--shape %s is left out for %s", key, text.names(lacking))
    jobs: dict[str, Job] = {}
    for job in plan.jobs:
        foreign = set(plan.common_shapes).difference(known[job.id])
        models = {role: _without_shapes(model, foreign) for role, model in job.models.items()}
        # Rows that differed only in a dimension which the model lacks are now one row.
        jobs.setdefault(
            repr((job.source, models)) if foreign else job.id, replace(job, models=models)
        )
    return list(jobs.values())


def _shape_keys(plan: Plan, job: Job, fetcher: Fetcher | None) -> list[str]:
    """List the keys that `shapes` may use. If we cannot read the graph, allow every key."""
    keys = []
    for role, model in ((role, job.models[role]) for role in plan.configs if role in job.models):
        if model.is_function:
            continue
        graph = None
        if fetcher or not is_address(model.path):
            # the error is reported when the file is checked
            with contextlib.suppress(Error, OSError):
                graph = read_graph(_local_file(model, job.builds[role], fetcher))
        if graph is None:
            return plan.common_shapes
        keys += [*dimension_names(graph.inputs), *(spec.name for spec in graph.inputs)]
    return keys


def _without_shapes(model: Model, keys: Collection[str]) -> Model:
    shapes = {key: shape for key, shape in model.shapes.items() if key not in keys}
    ranges = [each for each in model.ranges if each.key not in keys]
    swept = [key for key in model.swept_shapes if key not in keys]
    return replace(model, shapes=shapes, ranges=ranges, swept_shapes=swept)


def _with_files(plan: Plan, job: Job, fetcher: Fetcher | None) -> tuple[Job, Error | None]:
    """Fetch and check one job's files. A file may be missing from one side's `models_dir`.

    The model then counts as new if that side is the ref, and otherwise fails when it is loaded.
    """
    models, excused = dict(job.models), None
    last: tuple[Model, Model] | None = None
    for role, model in job.models.items():
        if (
            role in plan.stored
            or (plan.is_local and info.lacks(model.requires))
            or (is_address(model.path) and not fetcher)
        ):
            continue
        try:
            located = replace(model, path=_local_file(model, job.builds[role], fetcher))
            if not (last and last[0] == located):  # both sides usually share it
                last = located, _checked(located)
            models[role] = last[1]
        except Stopped:
            raise
        except Error as error:
            refusal = Error(f"{plan.origins[job.id]}: {job.name}: {error}")
            is_one_sided = isinstance(error, Missing) and plan.configs[role].models_dir
            if excused or not is_one_sided or len(job.models) < 2:
                raise refusal from None
            excused = refusal
            if role == "ref":
                del models[role]
    try:
        live = {role: m for role, m in models.items() if m.digests and role not in plan.stored}
        check_same_inputs(list(live.values()))
        models |= workload_class(next(iter(job.models.values()))).settled(live, job.builds)
    except Error as error:
        raise Error(f"{plan.origins[job.id]}: {job.name}: {error}") from None
    is_unchecked = fetcher and any(m.path in fetcher.unchecked for m in job.models.values())
    notes = (*job.notes, OFFLINE) if is_unchecked else job.notes
    return replace(job, models=models, notes=notes), excused


def _local_file(model: Model, build: Build, fetcher: Fetcher | None) -> str:
    if fetcher is None:
        return model.path
    companions, place = workload_class(model).companions(model), model.path.lower()
    if model.generate and place.startswith("hf://") and not place.endswith(DECODER_SUFFIXES):
        names = [n for n in USUAL_FILES if n.endswith(tuple(MODEL_SUFFIXES[build.runtime]))]
        if build.runtime.startswith("openvino"):  # it reads ONNX too, and prefers its own form
            names.sort(key=lambda name: not name.endswith(".xml"))
        return fetcher.file_in(model.path, names or ["NAME.gguf"], companions)
    return fetcher.local_file(model.path, companions)


def _checked(model: Model) -> Model:
    require_model(Path(model.path))
    checked = workload_class(model).with_files_checked(with_code_checked(model))
    return replace(checked, digests=model_digests(checked))
