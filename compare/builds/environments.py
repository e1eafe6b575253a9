"""Makes a virtual environment for `packages` with uv, once."""

import hashlib
import logging
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock
from packaging.version import Version
from uv import find_uv_bin

from compare.config.cache import cache_folder
from compare.config.short_forms import environment_python
from compare.errors import Error

log = logging.getLogger(__name__)

PINNED = re.compile(r"[\w.\[\],-]+\s*==\s*[\w.+!-]+")


def environment_for(packages: list[str], base_python: str | None, helpers: list[str]) -> str:
    """The path of a Python that has `packages`, and any version of `helpers`."""
    base = base_python or str(Path(sys.executable).resolve())
    key = hashlib.sha256(
        "\n".join([base, *helpers, *_identity(packages, base)]).encode()
    ).hexdigest()[:16]
    folder = cache_folder("environments") / key
    ready = folder / "ready"
    with FileLock(folder.with_suffix(".lock")):
        if not (ready.exists() and environment_python(folder)):
            log.info("Installing %s (once)", ", ".join(packages))
            shutil.rmtree(folder, ignore_errors=True)
            _uv(packages, "venv", "--no-project", "--python", base, str(folder))
            arguments = [word for item in packages for word in _words(item)]
            install = ["pip", "install", "--compile-bytecode", "--python", str(folder)]
            _uv(packages, *install, *arguments, *helpers)
            ready.write_text("\n".join(packages), encoding="utf-8")
    return str(environment_python(folder))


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
    log.debug("$ %s", shlex.join(command))
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Error(
            f"cannot install {', '.join(packages)}; check `packages`, or name another base "
            f'Python, as in `python: "3.12"`. uv said:\n{done.stderr.strip()}'
        )
    return done.stdout
