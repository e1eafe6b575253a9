"""Validates the options that records/options.py declares, for the command line and for Python."""

import functools
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pydantic import Field, create_model

from compare.config.schema import Keys, validate
from compare.config.secrets import register_keys
from compare.errors import Error
from compare.records.options import Options, Settings, declared


def read_options(given: Mapping[str, Any]) -> tuple[Options, Settings]:
    """Check the options that were given, by keyword. One that is None takes its default."""
    values = {
        each.keyword: listed(given[each.keyword])
        if each.field.default == ()
        else given[each.keyword]
        for each in declared()
        if given.get(each.keyword) is not None
    }
    if "with_packages" in values:  # Python may give a requirements file as a Path
        values["with_packages"] = list(map(str, values["with_packages"]))
    checked = validate(_schema(), values, "option")

    def fields_of(owner: type) -> dict[str, Any]:
        return {e.field.name: getattr(checked, e.keyword) for e in declared() if e.owner is owner}

    options, settings = Options(**fields_of(Options)), Settings(**fields_of(Settings))
    register_keys({"name": options.scheduler})
    if (options.resume and not options.output_dir) or (options.skip and not options.resume):
        raise Error("--resume needs the run's folder in -o, and --skip needs --resume")
    if bool(options.repo) != bool(options.build_cmd) or (options.config and not options.repo):
        raise Error("--repo and --build-cmd go together, and --config needs both")
    debug = settings.debug or (("trace",) if options.capture_tarball else ())
    return options, replace(settings, debug=tuple(dict.fromkeys(debug)))


def listed(value: Any) -> list[Any]:
    """Return the items of an option that can be repeated, where Python also takes a single one."""
    if value is None:
        return []
    return [value] if isinstance(value, str | float | int | os.PathLike | Mapping) else list(value)


@functools.cache
def _schema() -> type[Keys]:
    fields: dict[str, Any] = {
        each.keyword: (each.field.type, Field(each.field.default, **each.about.limits))
        for each in declared()
    }
    return create_model("Options", __base__=Keys, **fields)
