"""Makes a virtual environment for `packages` with uv, once."""

import hashlib
import logging
import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.version import Version
from uv import find_uv_bin

from compare.builds.installed import needs_numpy_1, unmet
from compare.config.cache import cache_folder, make_once
from compare.config.short_forms import environment_python
from compare.errors import Error, without_passwords
from compare.hosts.cleanup import run_to_end

log = logging.getLogger(__name__)

PINNED = re.compile(r"[\w.\[\],-]+\s*==\s*[\w.+!-]+")
PIP_INDEXES = {"PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"}
UV_INDEXES = {"UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"}
OWN_INDEX = (
    "uv does the installing, and ignores pip.conf and PIP_*: set UV_DEFAULT_INDEX, or add "
    "`--index-url URL` to `packages`"
)


def environment_for(packages: list[str], base_python: str | None, helpers: list[str]) -> str:
    """The path of a Python that has `packages`, and any version of `helpers`."""
    base = base_python or str(Path(sys.executable).resolve())
    key = hashlib.sha256(
        "\n".join([base, *helpers, *_identity(packages, base)]).encode()
    ).hexdigest()[:16]
    folder = cache_folder("environments") / key
    ready = folder / "ready"

    def is_ready() -> bool:  # an earlier release did not look at what it had installed
        is_made = ready.exists() and environment_python(folder) is not None
        return is_made and not (unmet(packages, folder) or needs_numpy_1(packages, folder))

    def make() -> None:
        _install(packages, helpers, base, folder)
        ready.write_text(without_passwords("\n".join(packages)), encoding="utf-8")

    make_once(folder, is_ready, make)
    return str(environment_python(folder))


def _install(packages: list[str], helpers: list[str], base: str, folder: Path) -> None:
    log.info("Installing %s (once)", without_passwords(", ".join(packages)))
    if (variables := PIP_INDEXES & os.environ.keys()) and not UV_INDEXES & os.environ.keys():
        log.warning("%s is set, but %s", min(variables), OWN_INDEX)
    shutil.rmtree(folder, ignore_errors=True)
    _uv(packages, "venv", "--no-project", "--python", base, str(folder))
    install = ["pip", "install", "--compile-bytecode", "--python", str(folder)]
    install += [word for item in packages for word in _words(item)]
    _uv(packages, *install, *helpers)
    if needs_numpy_1(packages, folder):
        _uv(packages, *install, *helpers, "numpy<2")
    if wrong := unmet(packages, folder):
        shutil.rmtree(folder, ignore_errors=True)
        raise Error(
            f"uv installed {wrong[0]}. It follows `override-dependencies` in a pyproject.toml or "
            f"uv.toml in or above {Path.cwd()}, and UV_OVERRIDE; remove that, or set UV_NO_CONFIG=1"
        )


def next_release(name: str, after: str, before: str, flags: list[str]) -> str | None:
    """Asked of uv, so that it is from the index that installs come from. On any platform."""
    options = ["--no-header", "--no-annotate", "--no-deps", "--universal", "--resolution=lowest"]
    options += [word for item in flags for word in _words(item)]
    wanted = f"{name}>{after},<={before}"
    pin = _uv([wanted], "pip", "compile", *options, "-", stdin=wanted).splitlines()[0]
    version = pin.partition("==")[2].split()[0]
    return version if Version(version) < Version(before) else None


def _identity(packages: list[str], base: str) -> list[str]:
    """What the environment would hold, in words that change when that does."""
    if all(PINNED.fullmatch(item) or _is_wheel(item) for item in packages):
        return [_content_hash(item) if _is_wheel(item) else item for item in packages]
    # An open requirement means another build after each release, so it is resolved every time.
    flags = [word for item in packages if item[0] == "-" for word in _words(item) if word != "-r"]
    named = [Path(i).as_uri() if _is_wheel(i) else i for i in packages if i[0] != "-"]
    command = ["pip", "compile", "--no-header", "--no-annotate", "--python", base, "-", *flags]
    pins = _uv(packages, *command, stdin="\n".join([*named, "numpy"])).splitlines()
    local = [pin.split(" @ ")[-1] for pin in pins if "/" in pin and not re.search("https?:", pin)]
    paths = [url2pathname(urlsplit(p).path) if p.startswith("file:") else p for p in local]
    for path in paths:
        if not Path(path).is_file():
            raise Error(f"packages: {path} is not a wheel; build one, or give `python`")
    return [*packages, *pins, *map(_content_hash, paths)]


def _is_wheel(item: str) -> bool:
    return item.lower().endswith(".whl") and Path(item).is_absolute()


def _content_hash(path: str) -> str:
    """A rebuilt wheel keeps its name and version."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _words(item: str) -> list[str]:
    return item.split(None, 1) if item.startswith("-") else [item]


def _uv(packages: list[str], *arguments: str, stdin: str = "") -> str:
    command = [find_uv_bin(), "--quiet", "--color", "never", *arguments]
    log.debug("$ %s", without_passwords(shlex.join(command)))
    done = run_to_end(command, stdin.encode())
    if done.returncode:
        raise Error(
            f"cannot install {', '.join(packages)}; check `packages`, or name another base "
            f'Python, as in `python: "3.12"`. For a private index, note that {OWN_INDEX}. '
            f"uv said:\n{done.stderr.decode(errors='replace').strip()}"
        )
    return done.stdout.decode(errors="replace")
