"""From a model's entry, as the user wrote it, to the Model that a side runs."""

from collections.abc import Mapping

from compare.builtin import catalog
from compare.config.builds import library_item
from compare.config.files import local_path
from compare.config.idle_keys import refuse_idle_keys
from compare.config.rule import thresholds
from compare.config.schema import ToleranceKeys, split_function
from compare.errors import Error
from compare.measure.outputs.scoring import check_score
from compare.measure.workloads.base import workload_class
from compare.models.finding import Found
from compare.models.requests import find_files
from compare.records.jobs import Build, InputRule, Model, Role, SizeRange
from compare.workflows.run.precedence import without_overridden_keys
from compare.workflows.run.request import RunRequest


def model_of(found: Found, role: Role, build: Build, request: RunRequest) -> Model:
    keys, origin, templates = found.entry.keys, found.entry.origin, found.entry.templates
    if in_models_dir := build.templates.get("models_dir"):
        templates = templates | {"path": [*templates.get("path", ()), *in_models_dir]}
    own = {"function"} if keys.is_function else None  # any runtime can run a Python function
    refuse_idle_keys(build.runtime, keys.model_dump(exclude_unset=True, exclude=own), origin)
    score, score_function = split_function(keys.score or "")
    files, members = _files(found)
    rules = keys.inputs if isinstance(keys.inputs, dict) else {}
    tolerance = keys.tolerance or ToleranceKeys()
    shapes, ranges = _shapes_and_ranges(keys.shapes or {})
    model = Model(
        path=catalog.in_form_for(build.runtime, found.location),
        shapes=shapes,
        ranges=ranges,
        inputs=files.get("inputs")
        or {k: InputRule(r.range, r.value) for k, r in rules.items()}
        or None,
        expected=files.get("expected"),
        members=members,
        tolerance=tolerance.error,
        min_cosine=tolerance.cosine,
        min_top1=tolerance.top1,
        function=keys.function,
        thresholds=thresholds(keys.threshold or (), f"{origin}: threshold"),
        tags=keys.tags or [],
        requires=[] if request.options.ignore_requires else keys.requires or [],
        device=keys.device,
        threads=keys.threads,
        options=keys.options or {},
        extra_options=keys.extra_options,
        check_outputs=keys.check_outputs is not False,
        generate=keys.generation,
        max_kl=tolerance.kl,
        operator=found.operator,
        templates=templates,
        workload_keys=keys.workload_keys,
        custom_ops=[library_item(each, found.entry.base, origin) for each in keys.custom_ops or []],
        share=keys.share,
        rate=keys.rate,
        score=str(local_path(score, found.entry.base)) if score else None,
        score_function=score_function,
        max_score_fall=tolerance.score,
    )
    try:
        model = without_overridden_keys(model, role, request)
        workload_class(model).check_entry(model, build, request.settings)
        check_score(model, build)
    except Error as error:
        raise Error(f"{origin}: {error}") from None
    return model


def _files(found: Found) -> tuple[dict[str, str], dict[str, list[str]]]:
    """Return the paths of `inputs` and `expected`, and the file names in any that is a folder."""
    files, members = {}, {}
    for key in ("inputs", "expected"):
        sources = getattr(found.entry.keys, key)
        if sources and not isinstance(sources, dict):
            try:
                listed = [sources] if isinstance(sources, str) else sources
                files[key], members[key] = find_files(
                    listed, found.entry.base, found.entry.keys.is_function
                )
            except Error as error:
                raise Error(f"{found.entry.origin}: {key}: {error}") from None
    return files, {key: names for key, names in members.items() if names}


def _shapes_and_ranges(
    written: Mapping[str, int | str | list[int | str]],
) -> tuple[dict[str, int | list[int]], list[SizeRange]]:
    """Split `shapes` into fixed shapes, with each range at its middle, and the ranges."""
    ranges = []

    def size(key: str, axis: int | None, value: int | str) -> int:
        if isinstance(value, int):
            return value
        low, high = map(int, value.split(".."))
        ranges.append(SizeRange(key, low, high, axis))
        return low + ranges[-1].count // 2

    shapes: dict[str, int | list[int]] = {}
    for key, value in written.items():
        if isinstance(value, list):
            shapes[key] = [size(key, axis, each) for axis, each in enumerate(value)]
        else:
            shapes[key] = size(key, None, value)
    return shapes, ranges
