"""Turns a stored build or model, whose secrets were concealed, back into one that can run."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from compare import redaction
from compare.config import secrets
from compare.config.builds import overridden_keys, read_config
from compare.config.files import expand_variables
from compare.errors import Error
from compare.records.jobs import Build, Model, Role
from compare.records.metrics import Mode
from compare.redaction import HIDDEN

log = redaction.logger(__name__)

SHELL_KEYS = ("extra_cmd", "health_cmd")  # the shell expands their variables


def restored_model(model: Model, origin: str) -> Model:
    """Read the model's `${VAR}`s from the environment again."""
    templates = {key: found for key, found in secrets.templates_in(vars(model)).items() if found}

    def restore(key: str, value: Any) -> Any:
        if key not in templates:
            return value
        secrets.register_keys({key: templates[key]})
        return secrets.map_strings(value, lambda text: expand_variables(text, origin))

    restored = secrets.map_keys(model, restore)
    options = {name: value for name, value in restored.options.items() if value != HIDDEN}
    return replace(restored, options=options, templates=templates, hidden=None)


def restored_build(build: Build, role: Role, overrides: Sequence[str], mode: Mode) -> Build:
    """Find each concealed value again: in `--set`, the environment, or the build's config file."""
    given = dict(secrets.flattened(overridden_keys(overrides, role)))
    in_the_file = _keys_in_file(build, role, mode)
    hashes, templates = build.hidden or {}, secrets.templates_in(_as_keys(build))

    def candidates(key: str, stored: Any) -> Iterator[Any]:
        with contextlib.suppress(Error):
            yield expand_variables(stored, key)
        yield in_the_file.get(key)
        yield os.environ.get(key.rpartition("env.")[2])

    def restore(key: str, stored: Any) -> Any:
        if key not in hashes and stored != HIDDEN:
            return stored
        if key in given:
            return given[key]
        for value in candidates(key, stored):
            if value is not None and secrets.value_digest(key, value) == hashes.get(key):
                return value
        if key in ("name", "revision", "config_file") or key.startswith("trace."):
            return stored  # a repro does not need these
        log.warning(
            "The %s's %s was not stored, and the value that the run had was not found; give it "
            "with --set %s.%s=VALUE",
            *(role, key) * 2,
        )
        return stored if key in SHELL_KEYS else expand_variables(stored, f"the {role}'s {key}")

    secrets.register_keys(_as_keys(build))
    restored: Build = secrets.map_keys(build, restore)
    secrets.register_keys(_as_keys(restored))
    env, options = (
        {name: value for name, value in values.items() if HIDDEN not in value}
        for values in (restored.env, restored.options)
    )
    templates = {key: found for key, found in templates.items() if key not in SHELL_KEYS}
    return replace(restored, env=env, options=options, templates=templates, hidden=None)


def _as_keys(build: Build) -> dict[str, Any]:
    return {key: value for key, value in vars(build).items() if key not in ("trace", "templates")}


def _keys_in_file(build: Build, role: Role, mode: Mode) -> dict[str, Any]:
    if build.config_file and build.hidden:
        with contextlib.suppress(Error):  # the file may have moved, or need an unset variable
            path = expand_variables(build.config_file, "the config")
            config = read_config(path, role, [f"runtime={build.runtime}"], mode)
            return dict(secrets.flattened(config.build))
    return {}
