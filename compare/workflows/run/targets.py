"""From a repeated `--target`, and `--sweep`, to an ordinary request for each target."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from compare.config.sweeps import swept_settings
from compare.errors import Error, without_passwords
from compare.models.finding import model_id
from compare.records.jobs import ROLES
from compare.workflows.run.plan import build_sources, read_sides
from compare.workflows.run.request import RunRequest


class Target(NamedTuple):
    name: str
    folder: str  # it depends on no other target, so that a resumed run may add some
    request: RunRequest


def make_targets(common: RunRequest, given: Sequence[str], sweeps: Sequence[str]) -> list[Target]:
    """`common` has the ref, and what all of the targets share."""
    combinations = swept_settings(sweeps, len(given))
    ref, *sources = build_sources([common.builds["ref"], *given], common.models)
    rule = replace(common.rule, targets=len(given) * len(combinations))
    targets = []
    for written, source in zip(given, sources, strict=True):
        for settings in combinations:
            overrides = [*common.overrides, *(f"target.{each}" for each in settings)]
            builds = dict(zip(ROLES, (ref, source), strict=True))
            request = replace(common, builds=builds, overrides=overrides, rule=rule, tarball=None)
            build = _build_name(request, written, settings)
            name = without_passwords(" ".join([build, *settings] if len(given) > 1 else settings))
            identity = {"target": without_passwords(written), "settings": settings}
            folder = model_id(without_passwords(" ".join(settings) or build), identity)
            request = replace(request, output=common.output and common.output / folder)
            targets.append((Target(name, folder, request), " ".join([written, *settings])))
    counts = Counter(target.name for target, _ in targets)
    return [
        target._replace(name=without_passwords(written)) if counts[target.name] > 1 else target
        for target, written in targets
    ]


def _build_name(request: RunRequest, written: str, settings: Sequence[str]) -> str:
    configs, stored = read_sides(request)
    if "target" in configs:
        return configs["target"].build.name
    if settings:
        raise Error(f"{written}: is stored, so --sweep cannot change it; give --target a build")
    return stored["target"].build.config.name
