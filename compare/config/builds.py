"""Reads one side's config: its file, the files that it extends, and `--set` on top."""

import functools
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare.config import files, secrets
from compare.config.idle_keys import idle_keys, refuse_idle_keys
from compare.config.model_lists import YAML_SUFFIXES, Entry, is_address, read_entries
from compare.config.schema import RUNTIMES, BuildKeys, validate
from compare.config.short_forms import environment_python, readers_of, short_form
from compare.errors import Error
from compare.records.jobs import ROLES, Build, Pattern, Role, Trace
from compare.records.metrics import Mode
from compare.redaction import HIDDEN
from compare.worker.registry import DISABLED, KINDS

BuildSource = str | os.PathLike[str] | Mapping[str, Any]
Layer = dict[str, Any]

MAPS = ("options", "env", "metrics", "trace", "templates")
SHELL_KEYS = ("extra_cmd", "health_cmd")
NOT_EXPANDED = (*SHELL_KEYS, "models")  # the shell and each entry expand their own
MAX_EXTENDED_FILES = 50


@dataclass(frozen=True)
class Config:
    build: Build
    models_dir: str | None
    models: list[Entry] | None
    is_runtime_guessed: bool = False  # the runtime was inferred from a package's name
    offered: tuple[str, ...] = ()  # the runtimes that a build folder leaves to choose from


def read_config(source: BuildSource, role: Role, overrides: Sequence[str], mode: Mode) -> Config:
    origin = f"the {role} config" if isinstance(source, Mapping) else os.fspath(source)
    secrets.register_inherited()
    secrets.register_keys({"name": origin})
    overridden = overridden_keys(overrides, role)
    keys = _source_layer(source, role, origin, has_own_python="python" in overridden)
    is_guessed = keys.pop("is_short_form", False) and "runtime" not in overridden
    keys = {key: value for key, value in _merge(keys, overridden).items() if value is not None}
    offered = [each for each in keys.pop("offered", []) if is_guessed and not idle_keys(each, keys)]
    keys |= {"runtime": offered[0]} if offered else {}
    keys["unset_env"] = [name for name, text in keys.get("env", {}).items() if text is None]
    if "runtime" not in keys:
        raise no_runtime(origin, role)
    for key in MAPS:
        keys[key] = {name: text for name, text in keys.get(key, {}).items() if text is not None}
    if "python" in keys:
        keys["python"] = _interpreter(keys["python"], origin, is_base="packages" in keys)
    keys["templates"] = {key: found for key, found in keys["templates"].items() if found}
    models_dir, models = keys.pop("models_dir", None), keys.pop("models", None)
    refuse_idle_keys(keys["runtime"], {key: value for key, value in keys.items() if value}, origin)
    keys["metrics"] = {name: Pattern(**each) for name, each in keys.get("metrics", {}).items()}
    keys["trace"] = Trace(**keys["trace"]) if keys.get("trace") else None
    build = Build(**{"name": role, "device": KINDS[keys["runtime"]].device, **keys})
    _refuse_what_cannot_work(build, origin, mode)
    return Config(build, models_dir, models, is_guessed, tuple(offered))


def no_runtime(origin: str, role: Role) -> Error:
    return Error(
        f"{origin}: does not say which runtime to use; add `runtime:` or --set "
        f"{role}.runtime=NAME, with one of {', '.join(RUNTIMES)}"
    )


def overridden_keys(overrides: Sequence[str], role: Role) -> Layer:
    """Return the keys that `--set` gives one side."""
    return functools.reduce(_merge, (_override_layer(each, role) for each in overrides), {})


def shown_setting(setting: str) -> str:
    """Return a `KEY=VALUE` of `--set` or `--sweep` with any secret hidden."""
    path, equals, text = setting.partition("=")
    key = re.sub(r"^(ref|target)\.", "", path.strip())
    is_a_map = key in ("env", "trace", "trace.env") or (key == "options" and text.startswith("{"))
    return path + equals + (HIDDEN if is_a_map and text else secrets.shown(key, text))


def _source_layer(source: BuildSource, role: Role, origin: str, has_own_python: bool) -> Layer:
    if isinstance(source, Mapping):
        return _layer(as_text(source), Path.cwd(), origin, [])
    if readers_of(origin):
        raise Error(
            f"{origin}: is a model, where a build is needed; give it to --models, or to compare "
            "two models, give one to --ref and the other to --target"
        )
    path = Path(source).expanduser()
    suffix = path.suffix.lower()
    if suffix in YAML_SUFFIXES or (path.is_file() and suffix != ".whl"):
        # A name is not inherited, because both sides often extend the same file.
        data = files.read_yaml(path) or {}
        name = {} if isinstance(data, dict) and data.get("name") else {"name": path.stem}
        layer = _layer(data, path.absolute().parent, origin, [path.resolve()])
        return layer | name | {"config_file": str(path.absolute())}
    keys = short_form(origin, has_own_python)
    keys["runtime"] = keys["runtime"] or "python"  # any package can be a function's build
    found = {"is_short_form": True, "offered": keys.pop("offered", [])}
    return _layer(keys, Path.cwd(), origin, []) | found


def as_text(value: Any) -> Any:
    """Convert Python values to strings, as our YAML reader would give them."""
    if isinstance(value, Mapping):
        return {key: as_text(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_text(item) for item in value]
    return None if value is None else str(value)


def _layer(
    data: Any,
    base: Path,
    origin: str,
    chain: list[Path],
    read: list[Path] | None = None,
    inherited: Sequence[str] = (),
) -> Layer:
    """Merge one file's keys over the files that it extends, and make their paths absolute.

    `inherited` are the texts with `${VAR}` that led to the file.
    """
    templates: secrets.Templates = {}
    if isinstance(data, dict):
        secrets.register_keys({key: value for key, value in data.items() if key != "models"})
        expanded = {key: value for key, value in data.items() if key not in NOT_EXPANDED}
        templates = secrets.templates_in(expanded, inherited)
        templates |= {f"{key}_dir": [*inherited] for key in (*SHELL_KEYS, "command") if key in data}
        data = {
            key: value if key in NOT_EXPANDED else files.expand_variables(value, origin)
            for key, value in data.items()
        }
    own = validate(BuildKeys, data, origin).model_dump(exclude_unset=True)
    merged: Layer = {}
    read = [] if read is None else read
    for name in own.pop("extends", None) or []:
        path = files.local_path(name, base)
        if path.resolve() in chain:
            raise Error(f"{origin}: extending {name} makes a cycle; remove one `extends`")
        read.append(path)
        if len(read) > MAX_EXTENDED_FILES:
            raise Error(f"{origin}: `extends` is past the limit of {MAX_EXTENDED_FILES} files")
        data, longer = files.read_yaml(path) or {}, [*chain, path.resolve()]
        layer = _layer(data, path.parent, str(path), longer, read, templates["extends"])
        merged = _merge(merged, layer)
    if own.get("models") is not None:
        own["models"] = read_entries(own["models"], base, f"{origin}: models", inherited)
    return _merge(merged, _with_paths(own, base, origin) | {"templates": templates})


def _with_paths(keys: Layer, base: Path, origin: str) -> Layer:
    for key in ("bin_folder", "models_dir"):
        if keys.get(key) and not is_address(keys[key]):
            keys[key] = str(files.local_path(keys[key], base))
    python = keys.get("python")
    if python and (re.search(r"[/\\]", python) or (base / python).exists()):
        keys["python"] = str(files.local_path(python, base))
    if keys.get("packages"):
        keys["packages"] = [package_item(item.strip(), base, origin) for item in keys["packages"]]
    if keys.get("provider_library"):
        keys["provider_library"] = library_item(keys["provider_library"], base, origin)
    if keys.get("custom_ops"):
        keys["custom_ops"] = [library_item(item, base, origin) for item in keys["custom_ops"]]
    keys |= {f"{key}_dir": str(base) for key in (*SHELL_KEYS, "command") if keys.get(key)}
    if (keys.get("trace") or {}).get("bin_folder"):
        keys["trace"]["bin_folder"] = str(files.local_path(keys["trace"]["bin_folder"], base))
    return keys


def package_item(item: str, base: Path, origin: str) -> str:
    """Make the path in an item of `packages` absolute, if it has one."""
    links = re.fullmatch(r"(?:-f|--find-links)[ =]\s*(.+)", item)
    if links and (folder := files.local_path(links[1], base)).exists():
        return f"--find-links {folder}"
    listed = re.fullmatch(r"(?:-r|--requirement[ =])\s*(.+)", item)
    if not listed and ("://" in item or not item.lower().endswith(".whl")):
        return item
    path = files.local_path(listed[1] if listed else item, base)
    if not path.is_file():
        raise Error(f"{origin}: packages: {path} does not exist; check the path")
    return f"-r {path}" if listed else str(path)


def library_item(item: str, base: Path, origin: str) -> str:
    """Resolve a library to a file's path, or to a package's import name."""
    if re.fullmatch(r"[\w-]+", item) and not (base / item).is_file():
        return item.lower().replace("-", "_")
    path = files.local_path(item, base)
    if not path.is_file():
        raise Error(f"{origin}: the library {path} does not exist; check the path")
    return str(path)


def _merge(lower: Layer, upper: Layer) -> Layer:
    maps = {key: lower[key] | upper[key] for key in MAPS if lower.get(key) and upper.get(key)}
    return lower | upper | maps


def _override_layer(override: str, role: Role) -> Layer:
    origin = f"--set {shown_setting(override)}"
    path, equals, text = override.partition("=")
    if not equals:
        raise Error(f"{origin}: expected [ref.|target.]KEY=VALUE, such as target.threads=2")
    side, _, rest = path.partition(".")
    if side in ROLES:
        if side != role:
            return {}
        path = rest
    key, dot, inner = path.strip().partition(".")
    value: Any = text or None
    may_be_yaml = inner == DISABLED if dot else key not in (*SHELL_KEYS, "command")
    if may_be_yaml and text.startswith(("[", "{")):
        value = files.parse_yaml(text, origin)
    if dot:
        value = {inner: value}
    return _layer({key: value}, Path.cwd(), origin, [])


def _interpreter(python: str, origin: str, is_base: bool) -> str:
    if not os.path.isabs(python):
        # uv resolves a base Python such as "3.12"
        found = python if is_base else shutil.which(python)
    elif os.path.isdir(python):
        found = str(environment_python(Path(python)) or "")
    else:
        found = python if os.access(python, os.X_OK) else None
    if not found:
        raise Error(
            f"{origin}: python: {python} is not an interpreter; give the path of one, "
            "or a version together with `packages`"
        )
    return found


def _refuse_what_cannot_work(build: Build, origin: str, mode: Mode) -> None:
    if build.streams and mode == "latency":
        raise Error(f"{origin}: `streams` does nothing in latency mode; add --tput, or remove it")
    for folder in (build.bin_folder, build.trace and build.trace.bin_folder):
        if folder and not os.path.isdir(folder):
            raise Error(f"{origin}: bin_folder: {folder} is not a folder; check the path")
