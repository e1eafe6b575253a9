"""Turns a repeated `--target`, and `--sweep`, into an ordinary request for each target."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from compare.config.builds import shown_setting
from compare.config.model_options import swept_shape
from compare.config.secrets import concealed
from compare.config.sweeps import AUTO, swept_settings
from compare.errors import Error
from compare.models.finding import model_id
from compare.records.jobs import ROLES
from compare.records.metrics import ITEM_THROUGHPUT
from compare.records.rule import Stage
from compare.redaction import digest, without_credentials
from compare.worker.registry import KINDS
from compare.workflows.run.commits import with_commits_built
from compare.workflows.run.plan import build_sources, read_sides
from compare.workflows.run.request import RunRequest

SHAPES = "shapes."
AS_IT_IS: Stage = "as it is"


class Target(NamedTuple):
    name: str
    folder: str  # independent of the other targets, so that a resumed run may add more
    request: RunRequest


def asks_for_auto(sweeps: Sequence[str]) -> bool:
    return AUTO in (each.strip().lower() for each in sweeps)


def make_targets(common: RunRequest, given: Sequence[str], sweeps: Sequence[str]) -> list[Target]:
    """Make the targets that the user named. Without `given` they are made from the ref.

    `common` has the ref and the options that all targets share.
    """
    named = [each for each in sweeps if not asks_for_auto([each])]
    stage: Stage | None = None if not sweeps else "swept" if given or named else AS_IT_IS
    given = given or [str(common.builds["ref"])]
    combinations = swept_settings(named, len(given))
    ref, *sources = build_sources([common.builds["ref"], *given], common.options.models)
    rule = replace(common.rule, targets=len(given) * len(combinations), stage=stage)
    targets, output = [], common.options.output_dir
    for written, source in zip(given, sources, strict=True):
        for settings in combinations:
            builds = dict(zip(ROLES, (ref, source), strict=True))
            request = _with_settings(replace(common, builds=builds, rule=rule), settings)
            build, shown = _build_name(request, written, sweeps), _shown(settings, combinations)
            name = " ".join([build, *shown] if len(given) > 1 or not shown else shown)
            folder = _folder(without_credentials(written), build, settings)
            request = request.with_options(output_dir=output and output / folder)
            long_name = " ".join([without_credentials(written), *shown])
            name = AS_IT_IS if stage == AS_IT_IS else name
            targets.append((Target(name, folder, request), long_name))
    counts = Counter(target.name for target, _ in targets)
    return [
        target._replace(name=long_name) if counts[target.name] > 1 else target
        for target, long_name in targets
    ]


def trial_of(base: Target, settings: Sequence[str]) -> Target:
    """Return a target with more settings, to be measured briefly."""
    request = _with_settings(base.request, settings).with_options(fail_fast=False)
    request = replace(request, rule=replace(request.rule, stage="trial"))
    shown = [each + "default" * each.endswith("=") for each in settings]
    name = " ".join([base.name] * (base.request.rule.stage != AS_IT_IS) + shown)
    return Target(name, model_id(name, {"base": base.folder, "settings": shown}), request)


def _with_settings(request: RunRequest, settings: Sequence[str]) -> RunRequest:
    keys = [f"target.{each}" for each in settings if not each.startswith(SHAPES)]
    request = request.with_options(
        overrides=(*request.options.overrides, *keys), capture_tarball=None
    )
    rows = (swept_shape(each.removeprefix(SHAPES)) for each in settings if each.startswith(SHAPES))
    if not (shapes := {name: size for row in rows for name, size in row.items()}):
        return request
    # A call now does other work on each side, so only the items that it gets through compare.
    rule = request.rule
    gates = tuple(dict.fromkeys([ITEM_THROUGHPUT, *rule.named_gates, "outputs"]))
    return replace(
        request,
        rule=replace(rule, main=ITEM_THROUGHPUT, gates=gates),
        settings=replace(request.settings, nodes="none"),
        target_shapes=shapes,
    )


def _shown(settings: Sequence[str], combinations: Sequence[Sequence[str]]) -> list[str]:
    """Return the settings as they may be shown. A hidden value gets its number in the sweep."""
    shown = []
    for axis, setting in enumerate(settings):
        number = list(dict.fromkeys(each[axis] for each in combinations)).index(setting) + 1
        safe = shown_setting(setting)
        shown.append(setting if safe == setting else f"{safe} #{number}")
    return shown


def _folder(target: str, build: str, settings: Sequence[str]) -> str:
    shown = list(map(shown_setting, settings))
    hashed = [
        setting if setting == safe else digest("--sweep", setting)
        for setting, safe in zip(settings, shown, strict=True)
    ]
    return model_id(" ".join(shown) or build, {"target": target, "settings": hashed})


def _build_name(request: RunRequest, written: str, sweeps: Sequence[str]) -> str:
    configs, stored = read_sides(with_commits_built(request))
    if "target" in configs:
        build = configs["target"].build
        if request.target_shapes and KINDS[build.runtime].is_tool:
            raise Error(f"--sweep shapes: {build.runtime} counts no items; use the runtime itself")
        return concealed(build).name
    if sweeps:
        raise Error(f"{written}: is stored, so --sweep cannot change it; give --target a build")
    return stored["target"].build.config.name
