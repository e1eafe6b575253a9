"""What the user asked for, from the options that the command line and Python share."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare.config.builds import BuildSource
from compare.config.rule import amend_rule, default_rule
from compare.config.settings import make_settings
from compare.records.jobs import Role, Rule, Settings

RULE_OPTIONS = ("threshold", "gate", "strict", "drift")


@dataclass(frozen=True)
class Request:
    """To measure one build alone, `builds` has only a ref."""

    builds: dict[Role, BuildSource]
    settings: Settings
    rule: Rule
    models: Sequence[object] = ()
    name_filter: str | Sequence[str] = ()
    overrides: Sequence[str] = ()
    tarball: Path | None = None


def make_request(
    builds: Mapping[Role, BuildSource],
    models: object = (),
    name_filter: str | Sequence[str] = (),
    overrides: str | Sequence[str] = (),
    debug: str | Sequence[str] = (),
    capture_tarball: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Request:
    changes = {name: options.pop(name, None) for name in RULE_OPTIONS}
    debug = listed(debug) or ["trace"] * bool(capture_tarball)
    settings = make_settings(debug=debug, **options)
    rule = amend_rule(default_rule(settings.mode), **changes)
    tarball = Path(capture_tarball) if capture_tarball else None
    return Request(
        dict(builds), settings, rule, listed(models), name_filter, listed(overrides), tarball
    )


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return [value] if isinstance(value, str | os.PathLike | Mapping) else list(value)
