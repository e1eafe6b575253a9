"""Settles whose settings apply to a model, where two places disagree."""

import re
from dataclasses import replace

from compare.config.builds import overridden_keys
from compare.config.commands import split_command
from compare.errors import Error
from compare.records.jobs import Model, Role
from compare.workflows.run.request import RunRequest

TOLERANCES = ("tolerance", "min_cosine", "min_top1", "max_kl", "max_score_fall")
# The fields that say how a model is checked, by the config key that sets them.
JUDGING_KEYS = {
    "check_outputs": ("check_outputs",),
    "tolerance": TOLERANCES,
    "score": ("score", "score_function"),
    "threshold": ("thresholds",),
    "requires": ("requires",),
}


def judged_by_the_ref(
    sides: dict[Role, Model], request: RunRequest, is_ref_stored: bool
) -> tuple[dict[Role, Model], tuple[str, ...]]:
    """Give both sides the ref's checks. Also return a note on each key that the target loses.

    The command line speaks for both sides, so it overrides what a stored ref was measured with.
    """
    if len(sides) < 2:
        return sides, ()
    ref, target, notes = sides["ref"], sides["target"], []
    for key, fields in JUDGING_KEYS.items():
        refs, targets = ({name: getattr(side, name) for name in fields} for side in (ref, target))
        if refs == targets:
            continue
        if is_ref_stored and (request.options.models or key in request.model_keys):
            ref = _with_fields_of(target, ref, fields)
        else:
            target = _with_fields_of(ref, target, fields)
            notes.append(f"the sides' entries differ in `{key}`, and the ref's applies")
    if is_ref_stored and request.options.models and not ref.expected:
        ref = replace(ref, expected=target.expected)
    return {"ref": ref, "target": target}, tuple(notes)


def _with_fields_of(source: Model, model: Model, fields: tuple[str, ...]) -> Model:
    templates = {key: found for key, found in source.templates.items() if key in fields}
    values = {name: getattr(source, name) for name in fields}
    return replace(model, **values, templates=model.templates | templates)


def without_overridden_keys(model: Model, role: Role, request: RunRequest) -> Model:
    """Drop the model's own settings that `--sweep`, or a `--set` for this side alone, gives.

    Such a setting is the change under test, so every model has to run with it.
    """
    own = [each for each in request.options.overrides if each.startswith(f"{role}.")]
    if not own:
        return model
    keys = overridden_keys(own, role)
    flags = (_flags(text) for text in (model.extra_options, keys.get("extra_options")))
    for flag in sorted(set.intersection(*flags)):
        raise Error(f"the command line and the entry both give {flag}; remove one of them")
    given = {name.lower() for name in keys.get("options") or ()}
    return replace(
        model,
        device=None if "device" in keys else model.device,
        threads=None if "threads" in keys else model.threads,
        options={name: text for name, text in model.options.items() if name.lower() not in given},
    )


def _flags(options: str | None) -> set[str]:
    words = split_command(options)
    return {word.partition("=")[0] for word in words if re.match(r"--?[A-Za-z]", word)}
