"""What the user asked for, from the options that the command line and Python share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare.config.builds import BuildSource, Config
from compare.config.choice import Choice, make_choice
from compare.config.model_options import model_options
from compare.config.rule import make_rule
from compare.config.secrets import register_keys
from compare.config.settings import make_settings
from compare.errors import Error, suggest
from compare.records.jobs import Role, Settings
from compare.records.rule import Rule
from compare.store.folder import RunFolder
from compare.store.ownership import layout_of, refuse_foreign_archive

PathLike = str | os.PathLike[str]
Words = str | Sequence[str]

RULE_OPTIONS = ("threshold", "gate", "strict", "drift", "accept")
SKIPS = ("attempted", "failed", "successful", "none")


@dataclass(frozen=True)
class RunRequest:
    """A run's options, checked. To measure one build alone, `builds` has only a ref."""

    builds: dict[Role, BuildSource | Config]
    settings: Settings
    rule: Rule
    models: Sequence[object]
    model_keys: dict[str, Any]  # for every model's entry
    choice: Choice
    overrides: Sequence[str]
    ignore_requires: bool
    only_changed: bool
    output: Path | None
    resume: bool
    skip: str
    fail_fast: bool
    tarball: Path | None
    scheduler: str | None
    checks_options: bool = True  # an option that no build knows is refused

    def refuse_taken_outputs(self) -> None:
        """Raise Error if the run would overwrite an earlier one, or a file of the user's."""
        RunFolder.refuse_if_taken(self.output, layout_of(len(self.builds)), self.resume)
        refuse_foreign_archive(self.tarball)


def make_request(
    builds: Mapping[Role, BuildSource | Config],
    models: object = (),
    shape: object = (),
    inputs: object = (),
    tolerance: object = (),
    generate: object = (),
    name_filter: Words = (),
    include: Words = (),
    exclude: Words = (),
    shard: str | None = None,
    ignore_requires: bool = False,
    only_changed: bool = False,
    overrides: Words = (),
    output_dir: PathLike | None = None,
    resume: bool = False,
    skip: str | None = None,
    fail_fast: bool = False,
    debug: Words = (),
    capture_tarball: PathLike | None = None,
    scheduler: str | None = None,
    **options: Any,
) -> RunRequest:
    if (resume and not output_dir) or (skip and not resume):
        raise Error("--resume needs the run's folder in -o, and --skip needs --resume")
    if skip and skip not in SKIPS:
        raise Error(f"--skip {skip}: is unknown; {suggest(skip, SKIPS)}")
    register_keys({"name": scheduler})
    changes = {name: options.pop(name, None) for name in RULE_OPTIONS}
    if capture_tarball and not listed(debug):
        debug = "trace"
    settings = make_settings(debug=listed(debug), **options)
    return RunRequest(
        builds=dict(builds),
        settings=settings,
        rule=make_rule(settings, **changes),
        models=listed(models),
        model_keys=model_options(*map(listed, (shape, inputs, tolerance, generate))),
        choice=make_choice(name_filter, listed(include), listed(exclude), shard),
        overrides=listed(overrides),
        ignore_requires=ignore_requires,
        only_changed=only_changed,
        output=Path(output_dir) if output_dir else None,
        resume=resume,
        skip=skip or SKIPS[0],
        fail_fast=fail_fast,
        tarball=Path(capture_tarball) if capture_tarball else None,
        scheduler=scheduler,
    )


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return [value] if isinstance(value, str | float | int | os.PathLike | Mapping) else list(value)
