"""Runs uv with only those of the user's settings that say where packages come from.

A project's other settings are meant for its own installs. They could overwrite its
requirements.txt, install into its folders, or overrule a pin.
"""

import json
import os
import shlex
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from compare import redaction
from compare.config.secrets import register_keys
from compare.errors import Error
from compare.hosts.cleanup import run_to_end, scratch_folder

log = redaction.logger(__name__)

SOURCE_KEYS = ("index", "index-url", "extra-index-url", "find-links", "no-index", "index-strategy")
CONNECTION_KEYS = (
    *("keyring-provider", "native-tls", "system-certs", "allow-insecure-host", "offline"),
    *("http-proxy", "https-proxy", "no-proxy", "python-install-mirror", "python-downloads"),
)
SOURCE_VARIABLES = (
    *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS"),
)
OWN_INDEX = (
    "uv does the installing, and ignores pip.conf and PIP_*: set UV_DEFAULT_INDEX, or add "
    "`--index-url URL` to `packages`"
)


def run(packages: Sequence[str], *arguments: str, stdin: str = "") -> str:
    """Run a uv command on behalf of `packages`, and return what it printed."""
    with scratch_folder() as folder:
        config = folder / "uv.toml"
        lines = (f"{key} = {_toml(value)}\n" for key, value in settings().items())
        config.write_text("".join(lines), encoding="utf-8")
        command = [find_uv_bin(), "--quiet", "--color", "never", *arguments]
        log.debug("$ %s", shlex.join(command))
        env = {"UV_CONFIG_FILE": str(config), "UV_NO_CONFIG": "0"}
        done = run_to_end(command, os.fsencode(stdin), env)
    if done.returncode:
        raise Error(
            f"cannot install {', '.join(packages)}; check `packages`, or name another base "
            f'Python, as in `python: "3.12"`. For a private index, note that {OWN_INDEX}. '
            f"uv said:\n{done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout.decode(errors="replace")


def sources() -> dict[str, Any]:
    """Return the settings and variables that choose where packages come from."""
    found = {key: value for key, value in settings().items() if key in SOURCE_KEYS}
    return found | {name: os.environ[name] for name in SOURCE_VARIABLES if os.environ.get(name)}


def settings() -> dict[str, Any]:
    """Merge the settings that we follow, as uv would: lists add up, and the nearest file wins."""
    merged: dict[str, Any] = {}
    for path, table in _settings_files():
        for key, value in (table | table.get("pip", {})).items():
            if key in SOURCE_KEYS + CONNECTION_KEYS:
                value = _from_folder(value, path.parent) if key in SOURCE_KEYS[:4] else value
                is_list = isinstance(value, list)
                merged[key] = merged.get(key, []) + value if is_list else merged.get(key, value)
    register_keys({"packages": merged})
    return merged


def _settings_files() -> Iterator[tuple[Path, dict[str, Any]]]:
    """Yield the project's settings, then the user's, then the system's."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        yield Path(chosen).absolute(), _read(Path(chosen)) or {}
        return
    if os.environ.get("UV_NO_CONFIG", "").lower() in ("1", "true", "yes", "on"):
        return
    names, get = ("uv.toml", "pyproject.toml"), os.environ.get
    project = [folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in names]
    if os.name == "nt":
        user, system = [get("APPDATA", "")], [get("PROGRAMDATA", "")]
    else:
        user = [get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")]
        system = [*(get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"), "/etc"]
    for paths in (project, *([Path(f, "uv/uv.toml") for f in each] for each in (user, system))):
        tables = ((path, table) for path in paths if (table := _read(path)) is not None)
        if first := next(tables, None):
            yield first


def _read(path: Path) -> dict[str, Any] | None:
    if not os.path.isfile(path):
        return None
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        log.warning("%s cannot be read, so any index that it names is not used: %s", path, error)
        return None
    return table.get("tool", {}).get("uv") if path.name == "pyproject.toml" else table


def _from_folder(source: Any, folder: Path) -> Any:
    """Make a source's path absolute, since our copy of the settings lies in another folder."""
    if isinstance(source, list):
        return [_from_folder(each, folder) for each in source]
    if isinstance(source, dict):
        return source | {"url": _from_folder(source.get("url", ""), folder)}
    return source if "://" in str(source) else str(folder / str(source))


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(k)} = {_toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)
