"""From a model's entry, as the user wrote it, to the Model that a side runs."""

from collections.abc import Mapping

from compare.builtin import catalog
from compare.config.builds import refuse_idle_keys
from compare.config.rule import thresholds
from compare.config.schema import ModelKeys, ToleranceKeys
from compare.errors import Error
from compare.models.finding import Found
from compare.models.requests import find_files
from compare.records.jobs import Build, Generation, InputRule, Model, Role, SizeRange
from compare.worker.registry import KINDS


def model_of(found: Found, build: Build, ignores_requires: bool) -> Model:
    keys, origin, templates = found.entry.keys, found.entry.origin, found.entry.templates
    if in_models_dir := build.templates.get("models_dir"):
        templates = templates | {"path": [*templates.get("path", ()), *in_models_dir]}
    refuse_idle_keys(build.runtime, keys.model_fields_set, origin)
    files, members = _files(found)
    rules = keys.inputs if isinstance(keys.inputs, dict) else {}
    tolerance = keys.tolerance or ToleranceKeys()
    shapes, ranges = _shapes_and_ranges(keys.shapes or {})
    return Model(
        path=catalog.in_form_for(build.runtime, found.location),
        shapes=shapes,
        ranges=ranges,
        inputs=files.get("inputs")
        or {k: InputRule(r.range, r.value) for k, r in rules.items()}
        or None,
        expected=files.get("expected"),
        members=members,
        tolerance=tolerance.error,
        least_cosine=tolerance.cosine,
        least_top1=tolerance.top1,
        function=keys.function,
        thresholds=thresholds(keys.threshold or (), f"{origin}: threshold"),
        tags=keys.tags or [],
        requires=[] if ignores_requires else keys.requires or [],
        device=keys.device,
        threads=keys.threads,
        options=keys.options or {},
        extra_options=keys.extra_options,
        check_outputs=keys.check_outputs is not False,
        generate=_generation(keys, build, origin),
        most_kl=tolerance.kl,
        operator=found.operator,
        templates=templates,
    )


def refuse_streams_for_tools(sides: Mapping[Role, Model], builds: Mapping[Role, Build]) -> None:
    for role, model in sides.items():
        if model.is_stream and KINDS[builds[role].runtime].is_tool:
            raise Error(
                f"{builds[role].runtime} is a tool, which runs one fixed request; give one shape "
                "or one file, or use the runtime itself"
            )


def _generation(keys: ModelKeys, build: Build, origin: str) -> Generation | None:
    if keys.generate is None:
        if KINDS[build.runtime].only_generates:
            raise Error(f"{origin}: {build.runtime} only generates; add --generate 128,32")
        if keys.tolerance and keys.tolerance.kl is not None:
            raise Error(f"{origin}: `tolerance` has kl, which only a generation has; remove it")
        return None
    for key in ("shapes", "inputs", "expected"):
        if getattr(keys, key):
            raise Error(f"{origin}: `{key}` would do nothing beside `generate`; remove one of them")
    return Generation(keys.generate.prompt_tokens, keys.generate.new_tokens, keys.generate.prompt)


def _files(found: Found) -> tuple[dict[str, str], dict[str, list[str]]]:
    """The paths of `inputs` and `expected`, and the members of any that is a folder."""
    files, members = {}, {}
    for key in ("inputs", "expected"):
        sources = getattr(found.entry.keys, key)
        if sources and not isinstance(sources, dict):
            try:
                listed = [sources] if isinstance(sources, str) else sources
                files[key], members[key] = find_files(listed, found.entry.base)
            except Error as error:
                raise Error(f"{found.entry.origin}: {key}: {error}") from None
    return files, {key: names for key, names in members.items() if names}


def _shapes_and_ranges(
    written: Mapping[str, int | str | list[int | str]],
) -> tuple[dict[str, int | list[int]], list[SizeRange]]:
    """The shapes with each range at its middle, and the ranges."""
    ranges = []

    def size(key: str, axis: int | None, value: int | str) -> int:
        if isinstance(value, int):
            return value
        least, most = map(int, value.split(".."))
        ranges.append(SizeRange(key, least, most, axis))
        return least + ranges[-1].count // 2

    shapes: dict[str, int | list[int]] = {}
    for key, value in written.items():
        if isinstance(value, list):
            shapes[key] = [size(key, axis, each) for axis, each in enumerate(value)]
        else:
            shapes[key] = size(key, None, value)
    return shapes, ranges
