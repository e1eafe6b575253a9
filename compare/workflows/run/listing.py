"""Lists each side's models, and pairs them between the sides."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from compare.config.builds import Config, as_text
from compare.config.choice import Choice
from compare.config.model_lists import MODEL_SUFFIXES, Entry, is_address, read_entries
from compare.config.model_options import with_options
from compare.config.restoring import restored_model
from compare.errors import Error
from compare.models import finding
from compare.models.checking import require_file
from compare.models.digests import content_digest
from compare.models.finding import Found
from compare.records.jobs import Model, Role
from compare.redaction import without_credentials
from compare.workflows.run.baseline import Stored
from compare.workflows.run.entries import model_of
from compare.workflows.run.precedence import judged_by_the_ref, without_overridden_keys
from compare.workflows.run.request import RunRequest

Models = Mapping[str, Model]  # by id


@dataclass(frozen=True)
class Listed:
    name: str
    source: str
    origin: str
    sides: dict[Role, Model]
    notes: tuple[str, ...] = ()
    path_name: str = ""


def list_models(
    request: RunRequest, configs: dict[Role, Config], stored: dict[Role, Stored]
) -> tuple[dict[str, Listed], dict[Role, Stored]]:
    """Return the models by id, and the stored sides with their records under those ids."""
    listed = _live_models(request, configs)
    has_a_list, paired = bool(listed), {}
    for role, side in stored.items():
        others = {key: next(iter(each.sides.values())) for key, each in listed.items()}
        paired[role] = side = side.under_ids(_same_files(side.models, others, by_content=True))
        origin = str(request.builds[role])
        if request.model_keys and not has_a_list:
            raise Error(f"{origin}: its models run as they were stored; list them with --models")
        if side.is_unfinished and not has_a_list:
            raise Error(f"{origin}: was interrupted, and lacks some of its models; --resume it")
        for key, model in side.models.items():
            if key in listed or not (request.options.models and configs):
                record = side.records[key]
                new = Listed(record.name, record.source, origin, {}, path_name=record.path_name)
                sides = listed.setdefault(key, new).sides
                sides[role] = model
                if not has_a_list:  # a build that lists no models runs those that were stored
                    live = replace(
                        restored_model(model, origin), digests={}, guess=0, keeps_values=False
                    )
                    sides |= {own: without_overridden_keys(live, own, request) for own in configs}
    for key, each in listed.items():
        sides, notes = judged_by_the_ref(each.sides, request, is_ref_stored="ref" in stored)
        listed[key] = replace(each, sides=_with_swept_shapes(sides, request), notes=notes)
    for role, side in paired.items():
        for key in filter(side.owes, listed):  # so that it counts as not measured, and not as new
            listed[key].sides[role] = Model(listed[key].source)
    return listed, paired


def _with_swept_shapes(sides: dict[Role, Model], request: RunRequest) -> dict[Role, Model]:
    if not (request.target_shapes and len(sides) == 2):
        return sides
    target = sides["target"]
    if isinstance(target.inputs, str) or target.generate or target.ranges:
        raise Error(
            "--sweep shapes: a model's `inputs`, `generate` or range already gives its sizes; "
            "remove that, or the sweep"
        )
    swept = [key for key, size in request.target_shapes.items() if target.shapes.get(key) != size]
    shapes = target.shapes | request.target_shapes
    return sides | {"target": replace(target, shapes=shapes, swept_shapes=swept)}


def _live_models(request: RunRequest, configs: dict[Role, Config]) -> dict[str, Listed]:
    entries = entries_of(request, configs)
    _refuse_missing_files(entries, configs, request.choice)
    found = finding.find_on_each_side(entries, configs)
    models = {
        role: {
            key: model_of(each, role, configs[role].build, request) for key, each in side.items()
        }
        for role, side in found.items()
    }
    if len(found) == 2:
        ids = _same_files(models["ref"], models["target"], by_content=False)
        found["ref"] = {ids.get(key, key): each for key, each in found["ref"].items()}
        models["ref"] = {ids.get(key, key): each for key, each in models["ref"].items()}
    first: dict[str, Found] = {}
    for side in found.values():
        first |= {key: each for key, each in side.items() if key not in first}
    path_names = finding.path_names(first)
    return {
        key: Listed(
            name,
            without_credentials(first[key].source),
            first[key].entry.origin,
            _fed_alike({role: side[key] for role, side in models.items() if key in side}),
            path_name=path_names[key] if path_names[key] != name else "",
        )
        for key, name in finding.names(first).items()
    }


def _same_files(own: Models, others: Models, by_content: bool) -> dict[str, str]:
    """Map this side's ids to the other side's, for files that the two sides name differently."""
    ids: dict[str, str] = {}
    for file_of in (_place, _content) if by_content else (_place,):
        left = {key: m for key, m in own.items() if key not in others and key not in ids}
        taken = {*own, *ids.values()}
        right = {key: m for key, m in others.items() if key not in taken and left}
        ours, theirs = _by_identity(left, file_of), _by_identity(right, file_of)
        ids |= {key: theirs[identity] for identity, key in ours.items() if identity in theirs}
    return ids


def _by_identity(models: Models, file_of: Callable[[Model], str | None]) -> dict[Hashable, str]:
    """Index ids by file and row. Models that would share a key are left out."""
    identities = {key: (file, m.row) for key, m in models.items() if (file := file_of(m))}
    counts = Counter(identities.values())
    return {identity: key for key, identity in identities.items() if counts[identity] == 1}


def _place(model: Model) -> str:
    return model.path if is_address(model.path) else os.path.realpath(model.path)


def _content(model: Model) -> str | None:
    if model.digests:
        return model.digests["path"]
    is_readable = os.path.isfile(model.path) and os.access(model.path, os.R_OK)
    return content_digest(model.path) if is_readable else None


def _fed_alike(sides: dict[Role, Model]) -> dict[Role, Model]:
    """Give both sides the same inputs, if only one side names any."""
    fed = next((model for model in sides.values() if model.inputs), None)
    if fed is None:
        return sides
    files = {key: names for key, names in fed.members.items() if key == "inputs"}
    templates = {key: found for key, found in fed.templates.items() if key == "inputs"}
    return {
        role: m
        if m.inputs
        else replace(
            m, inputs=fed.inputs, members=m.members | files, templates=m.templates | templates
        )
        for role, m in sides.items()
    }


def entries_of(request: RunRequest, configs: dict[Role, Config]) -> dict[Role, list[Entry]]:
    """Return each side's entries, with the command line's options for every model applied."""
    items = [as_text(item) for item in request.options.models]
    given = read_entries(items, Path.cwd(), "--models") if items else None
    if given == []:
        raise Error(f"{', '.join(map(str, items))}: lists no model; write a path on each line")
    shared: list[Entry] = next((config.models for config in configs.values() if config.models), [])
    return {
        role: [
            row
            for entry in ((config.models or shared) if given is None else given)
            for row in with_options(entry, request.model_keys)
        ]
        for role, config in configs.items()
    }


def _refuse_missing_files(
    entries: dict[Role, list[Entry]], configs: dict[Role, Config], choice: Choice
) -> None:
    """Raise Error for the first missing file, before a long list is planned model by model."""
    for role, own in entries.items():
        # A file may be absent from a `models_dir`, or on a host that does not meet `requires`.
        for entry in () if configs[role].models_dir else own:
            if entry.keys.requires or is_address(path := entry.keys.path.strip()):
                continue
            if os.path.exists(os.path.join(entry.base, path)):
                continue
            build, keys = configs[role].build, entry.keys
            for found in finding.expand(entry, None, MODEL_SUFFIXES[build.runtime]):
                texts = [found.stem, found.source, keys.device or build.device, *(keys.tags or ())]
                try:
                    if choice.is_own(found.id) and choice.wants(texts):
                        require_file(Path(found.location))
                except Error as error:
                    raise Error(f"{entry.origin}: {found.stem}: {error}") from None
