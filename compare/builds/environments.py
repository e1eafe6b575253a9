"""Makes a virtual environment for `packages` with uv, and reuses it while it would be the same."""

import hashlib
import json
import os
import re
import shutil
import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from packaging.version import Version

from compare import redaction
from compare.builds import uv
from compare.builds.installed import needs_numpy_1, requirement_lines, unmet
from compare.config.cache import cache_folder, make_once
from compare.config.short_forms import environment_python
from compare.errors import Error
from compare.redaction import masked, without_credentials

log = redaction.logger(__name__)

PINNED = re.compile(r"[\w.\[\],-]+\s*==\s*[\w.+!-]+")
OVERRIDE = "--override"
PIP_INDEXES = {"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"}
# These change what a requirement resolves to.
RESOLVER_VARIABLES = ("UV_CONSTRAINT", "UV_OVERRIDE", "UV_EXCLUDE_NEWER", "UV_TORCH_BACKEND")
UNREACHABLE = re.compile(r"error sending request|network (was|connectivity is) disabled", re.I)


class Environment(NamedTuple):
    python: str
    is_unchecked: bool = False  # its source could not be reached, so it may be out of date


class _Contents(NamedTuple):
    """What an environment would hold."""

    hashes: list[str]  # they change whenever a package's version or bytes do
    replaceable: Sequence[str] = ()  # the packages that their source may rebuild under one version


def environment_for(
    packages: list[str], base_python: str | None, helpers: list[str], below: Sequence[str] = ()
) -> Environment:
    """Return an environment that has `packages`, and any version of `helpers`.

    It also finds the packages in the folders `below`, after its own.
    """
    base = _base(base_python)
    sources = uv.sources()
    variables = [os.environ.get(name) for name in RESOLVER_VARIABLES]
    wheels = [_content_hash(item) for item in packages if _is_wheel(item)]
    lines = [line for line in requirement_lines(packages) if not _is_wheel(line)]
    request = _key(
        base,
        [*helpers, *below],
        wheels,
        without_credentials(json.dumps([lines, sources, variables])),
    )
    try:
        contents = _contents(packages, base, sources)
    except Error as error:
        # An unpinned requirement asks for the newest release, so an earlier copy will not do.
        is_exact = all(PINNED.match(line) or re.search(r"^-|://", line) for line in lines)
        earlier = is_exact and UNREACHABLE.search(str(error)) and _latest_for(request)
        if not earlier:
            raise
        log.warning("The source of %s cannot be reached; using the earlier copy", packages[-1])
        return Environment(str(environment_python(earlier)), is_unchecked=True)
    folder = cache_folder("environments") / f"{request}-{_key(contents.hashes)}"
    ready = folder / "ready"

    def is_ready() -> bool:
        return ready.exists() and environment_python(folder) is not None

    def make() -> None:
        _install(packages, helpers, contents.replaceable, base, folder)
        for site in folder.glob("[Ll]ib/**/site-packages") if below else ():
            added = (f"import site; site.addsitedir({each!a})\n" for each in below)
            (site / "zz-below.pth").write_text("".join(added))
        ready.write_text(masked("\n".join(packages)), encoding="utf-8", errors="replace")

    make_once(folder, is_ready, make)
    if os.access(ready, os.W_OK):
        ready.touch()  # for `_latest_for`
    return Environment(str(environment_python(folder)))


def next_release(
    name: str, after: str, before: str, flags: list[str], base_python: str | None
) -> str | None:
    """Ask uv for the next release that a build's Python can install from its index."""
    options = ["--no-deps", "--resolution=lowest", "--python", _base(base_python)]
    options += _arguments(flags)
    wanted = f"{name}>{after},<={before}"
    version = _resolved([wanted], [wanted], options)[0]["version"]
    return version if Version(version) < Version(before) else None


def _base(python: str | None) -> str:
    return python or str(Path(sys.executable).resolve())


def _key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def _latest_for(request: str) -> Path | None:
    marks = cache_folder("environments").glob(f"{request}-*/ready")
    latest = max(marks, key=lambda mark: mark.stat().st_mtime_ns, default=None)
    return latest and latest.parent


def _contents(packages: list[str], base: str, sources: dict[str, Any]) -> _Contents:
    """Resolve the packages, unless they are pins on the public index, which never replaces one."""
    wanted = (item for item in packages if not item.startswith(OVERRIDE))
    if not sources and all(PINNED.fullmatch(item) or _is_wheel(item) for item in wanted):
        return _Contents([])
    places = " ".join([*requirement_lines(packages), json.dumps(sources)])
    own_hosts = {urlsplit(each).hostname for each in re.findall(r"\w+://[^\s\"]+", places)}
    flags = [word for word in _arguments([p for p in packages if p[0] == "-"]) if word != "-r"]
    named = [
        Path(item).as_uri() if _is_wheel(item) else item for item in packages if item[0] != "-"
    ]
    # uv's cache would answer with the hash that a file had when it was first seen.
    options = ["--no-cache", "--python", base, *flags]
    hashes, replaceable = [], []
    for package in _resolved(packages, [*named, "numpy"], options):
        if folder := package.get("directory"):
            raise Error(f"packages: {folder['path']} is not a wheel; build one, or give `python`")
        files = package.get("wheels") or [package.get(k) for k in ("archive", "sdist", "vcs")]
        files = list(filter(None, files))
        hashes += [package["name"], package.get("version", "")]
        hashes += [json.dumps(file.get("hashes") or file.get("commit-id")) for file in files]
        if any(urlsplit(file.get("url", "")).hostname in (None, *own_hosts) for file in files):
            replaceable.append(package["name"])
    return _Contents(hashes, replaceable)


def _resolved(packages: list[str], wanted: list[str], options: list[str]) -> list[dict[str, Any]]:
    """Return the packages of a lock file (PEP 751), which has the hash of each of their files."""
    command = ["pip", "compile", "--format", "pylock.toml", "-", *options]
    return tomllib.loads(uv.run(packages, *command, stdin="\n".join(wanted)))["packages"]


def _install(
    packages: list[str], helpers: list[str], replaceable: Sequence[str], base: str, folder: Path
) -> None:
    log.info("Installing %s (once)", ", ".join(p for p in packages if not p.startswith(OVERRIDE)))
    if (variables := PIP_INDEXES & os.environ.keys()) and not uv.sources():
        log.warning("%s is set, but %s", min(variables), uv.OWN_INDEX)
    shutil.rmtree(folder, ignore_errors=True)
    uv.run(packages, "venv", "--no-project", "--python", base, str(folder))
    install = ["pip", "install", "--compile-bytecode", "--python", str(folder)]
    install += [*_arguments(packages), *helpers]
    uv.run(packages, *install, *(f"--refresh-package={name}" for name in replaceable))
    if needs_numpy_1(packages, folder):
        install.append("numpy<2")
        uv.run(packages, *install)
    if replaceable:  # even --refresh trusts a file's time, so bypass uv's cache
        uv.run(packages, *install, "--no-cache", *(f"--reinstall-package={n}" for n in replaceable))
    for note in folder.glob("**/site-packages/*.dist-info/direct_url.json"):
        note.write_text(masked(note.read_text(encoding="utf-8")), encoding="utf-8")
    if wrong := unmet(packages, folder):
        shutil.rmtree(folder, ignore_errors=True)
        raise Error(f"uv installed {wrong[0]}; unset UV_OVERRIDE, or correct `packages`")


def _is_wheel(item: str) -> bool:
    return item.lower().endswith(".whl") and Path(item).is_absolute()


def _content_hash(path: str) -> str:
    """Hash a wheel, since a rebuilt one keeps its name and version."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _arguments(packages: Sequence[str]) -> list[str]:
    """Split each flag from its value. A requirement or a path stays one argument."""
    return [
        word for item in packages for word in (item.split(None, 1) if item[0] == "-" else [item])
    ]
