"""Turns a repeated `--target`, and `--sweep`, into an ordinary request for each target."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from compare.config.builds import shown_setting
from compare.config.secrets import concealed
from compare.config.sweeps import swept_settings
from compare.errors import Error
from compare.models.finding import model_id
from compare.records.jobs import ROLES
from compare.redaction import digest, without_credentials
from compare.workflows.run.commits import with_commits_built
from compare.workflows.run.plan import build_sources, read_sides
from compare.workflows.run.request import RunRequest


class Target(NamedTuple):
    name: str
    folder: str  # independent of the other targets, so that a resumed run may add more
    request: RunRequest


def make_targets(common: RunRequest, given: Sequence[str], sweeps: Sequence[str]) -> list[Target]:
    """Make the targets. `common` has the ref and the options that all targets share."""
    combinations = swept_settings(sweeps, len(given))
    ref, *sources = build_sources([common.builds["ref"], *given], common.options.models)
    rule = replace(common.rule, targets=len(given) * len(combinations))
    targets, output = [], common.options.output_dir
    for written, source in zip(given, sources, strict=True):
        for settings in combinations:
            overrides = [*common.options.overrides, *(f"target.{each}" for each in settings)]
            builds = dict(zip(ROLES, (ref, source), strict=True))
            request = replace(common, builds=builds, rule=rule)
            request = request.with_options(overrides=tuple(overrides), capture_tarball=None)
            build, shown = _build_name(request, written, settings), _shown(settings, combinations)
            name = " ".join([build, *shown] if len(given) > 1 else shown)
            folder = _folder(without_credentials(written), build, settings)
            request = request.with_options(output_dir=output and output / folder)
            long_name = " ".join([without_credentials(written), *shown])
            targets.append((Target(name, folder, request), long_name))
    counts = Counter(target.name for target, _ in targets)
    return [
        target._replace(name=long_name) if counts[target.name] > 1 else target
        for target, long_name in targets
    ]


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


def _build_name(request: RunRequest, written: str, settings: Sequence[str]) -> str:
    configs, stored = read_sides(with_commits_built(request))
    if "target" in configs:
        return concealed(configs["target"].build).name
    if settings:
        raise Error(f"{written}: is stored, so --sweep cannot change it; give --target a build")
    return stored["target"].build.config.name
