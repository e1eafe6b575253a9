"""Finds the files, packages and variables that a started build consists of, for its identity."""

import functools
import itertools
import os
import re
import shutil
import subprocess
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from compare import telemetry
from compare.builds.launch import LIBRARY_PATH, Launch
from compare.config.cache import file_version
from compare.config.commands import split_command
from compare.config.secrets import is_path
from compare.records.jobs import Build
from compare.records.samples import SYSTEM_LIBRARIES, StartedBuild

LIBRARY = re.compile(r"\.(so(\.[\d.]+)?|pyd|dll|dylib)$", re.IGNORECASE)
SCRIPT_SUFFIXES = (".sh", ".bash", ".py", ".bat", ".cmd", ".ps1", ".pl", ".jar")
SYSTEM_FOLDER = re.compile(r"/(usr/)?(lib\w*|s?bin)/(?!python.*-packages/)|/etc/")
# The file after one of these flags is an output, and so is not part of the build.
OUTPUT_FLAG = re.compile(r"\d?>>?|tee|-o|--?[\w-]*(out|output|export|report|log|results?)[\w-]*")
RUNTIME_VARIABLE = re.compile(
    r"(G?OMP|KMP|MKL|OPENBLAS|ONEDNN|DNNL|ORT|OV|TBB|CUDA|CUDNN|CUBLAS|HIP|ATEN|IREE|GGML|MALLOC)_"
    r"|(PY)?TORCH|GLIBC_TUNABLES|PYTHONMALLOC|PYTHONOPTIMIZE"
)
MAX_SCRIPT_BYTES = 2**20
MAX_FOLLOWED_FILES = 200
LDD_TIMEOUT_S = 60


def with_contents(
    started: StartedBuild, launch: Launch, loaded: Collection[str], search_path: Sequence[str]
) -> StartedBuild:
    """Add what identifies a build to its description.

    `loaded` are the modules and libraries that its worker was seen to load, and `search_path` is
    that worker's `sys.path`. A tool has neither, so its program's files are followed instead.
    """
    build = started.config
    named = _named_by(build, launch.env)
    own = {*map(Path, started.libraries), *_libraries_on_paths(build, launch)}
    if started.imported_from and loaded:
        # A runtime loads some libraries only with a model, and only Linux lists the loaded ones.
        package = Path(started.imported_from).parent
        folders = [package, *package.parent.glob(f"{package.name}*[._]libs")]
        own |= {file for folder in folders for file in _libraries_in(folder, "**/*")}
    elif started.imported_from:
        program = Path(started.imported_from)
        own |= {program, *_used_by([program, *named], launch.env)}
        search_path = _site_folders(program, launch.python if build.packages else build.python)
    code, packages = own | {*map(Path, loaded)}, _installed(search_path)
    is_python = not loaded and _runs_python(Path(started.imported_from or ""))
    files = {path.name: checksum(_used_by([path], launch.env, False) | {path}) for path in named}
    files["code"] = checksum(path for path in code if not _is_system(path))
    files[SYSTEM_LIBRARIES] = checksum(filter(_is_system, code))
    files["packages"] = _records_checksum(packages.values())
    return replace(
        started,
        fingerprint=_runtime_checksum(started),
        files=files,
        library_mib=None if is_python else _native_mib(own),  # we cannot see what it imports
        packages={name: folder.stem.partition("-")[2] for name, folder in packages.items()},
        variables=_variables(build, launch),
        is_unchecked=launch.is_unchecked,
    )


def files_in_command(command: str, folder: str | None) -> list[Path]:
    """List the existing files that a command line names, except those that it seems to write."""
    try:
        arguments = split_command(command, comments=True)
    except ValueError:  # only a shell can follow its quotes
        arguments = command.split()
    # An argument is tried whole, since a path may hold spaces, and in words, as for `sh -c`.
    words = [word for argument in arguments for word in re.split(r"[\s=;&|()]+", argument) if word]
    paths = [
        Path(folder or ".", os.path.expanduser(os.path.expandvars(word)))
        for parts in (arguments, words)
        for before, word in itertools.pairwise(["", *parts])
        if not OUTPUT_FLAG.fullmatch(before)
    ]
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]


def command_checksum(command: str, folder: str | None) -> str:
    """Checksum the files that a command line names, and the scripts and programs that they use."""
    named = files_in_command(command, folder)
    return checksum({*named, *_used_by(named, os.environ, False)})


def checksum(paths: Iterable[Path]) -> str:
    """Checksum the content of some files, regardless of their paths.

    A CRC is enough to notice a rebuild, and is several times as fast as a cryptographic hash.
    """
    files = {os.path.realpath(path) for path in paths}
    sums = sorted(_file_crc(file) for file in files if os.path.isfile(file))
    return f"{zlib.crc32(repr(sums).encode()):08x}"


def _native_mib(paths: Iterable[Path]) -> float | None:
    """Return the size of the libraries and programs among some files, less the system's."""
    files = {path.resolve() for path in paths if path.is_file() and not _is_system(path)}
    native = (path for path in files if LIBRARY.search(path.name) or _is_program(path))
    return sum(path.stat().st_size for path in native) / 2**20 or None


def _is_program(path: Path) -> bool:
    is_exe = path.suffix.lower() == ".exe"
    return is_exe or _first_bytes(path, 4) in (b"\x7fELF", b"\xcf\xfa\xed\xfe")


def _runs_python(program: Path) -> bool:
    is_script = re.match(rb"#!.*python|#!/bin/sh\n'''exec'", _first_bytes(program, 512))
    return bool(is_script) or program.name.startswith("python")


def _is_system(path: Path) -> bool:
    return bool(SYSTEM_FOLDER.match(path.as_posix()))


def _named_by(build: Build, env: Mapping[str, str]) -> list[Path]:
    """List the files that the build's commands, options and variables name."""
    commands = [(build.command, build.command_dir), (build.extra_cmd, build.extra_cmd_dir)]
    commands += [(each, build.command_dir) for each in (build.extra_options, build.compile_options)]
    named = [path for text, folder in commands for path in files_in_command(text or "", folder)]
    libraries = [*build.options.values(), *re.split(r"[\s:]", env.get("LD_PRELOAD", ""))]
    named += [Path(each) for each in libraries if LIBRARY.search(each) and os.path.isfile(each)]
    return [path for path in dict.fromkeys(named) if not _is_system(path)]


def _libraries_on_paths(build: Build, launch: Launch) -> Iterator[Path]:
    """Yield the libraries in the folders that the config put on the library path."""
    inherited = os.environ.get(LIBRARY_PATH, "").split(os.pathsep)
    for folder in launch.env.get(LIBRARY_PATH, "").split(os.pathsep):
        if folder and folder not in inherited and not _is_system(Path(folder, "any")):
            yield from _libraries_in(Path(folder))
    if build.bin_folder:
        yield from _libraries_in(Path(build.bin_folder, "python"), "**/*")


def _libraries_in(folder: Path, pattern: str = "*") -> list[Path]:
    return [path for path in folder.glob(pattern) if LIBRARY.search(path.name)]


def _used_by(files: Sequence[Path], env: Mapping[str, str], with_system: bool = True) -> set[Path]:
    """Find what programs and scripts use: the code that scripts name, and linked libraries."""
    found, waiting = set(files), list(files)
    while waiting and len(found) < MAX_FOLLOWED_FILES:
        new = set(_named_in_script(waiting.pop(), env)) - found
        found |= new
        waiting += sorted(new)
    programs = list(filter(_is_program, found))
    linked = _linked_libraries(programs, env)
    # Plugins are opened at run time, and lie beside the program or beside one of its libraries.
    folders = {path.resolve().parent for path in [*programs, *linked] if not _is_system(path)}
    found |= {*linked, *(file for folder in folders for file in _libraries_in(folder))}
    return {path for path in found if with_system or not _is_system(path)}


def _named_in_script(script: Path, env: Mapping[str, str]) -> Iterator[Path]:
    """Yield the programs, scripts and libraries that a script names, but not data files."""
    content = _first_bytes(script, MAX_SCRIPT_BYTES)
    is_script = content.startswith(b"#!") or script.suffix.lower() in SCRIPT_SUFFIXES
    if not is_script or b"\0" in content or _is_system(script):
        return
    inherited = os.environ.get("PATH", "").split(os.pathsep)
    added = [each for each in env.get("PATH", "").split(os.pathsep) if each not in inherited]
    folders = [script.parent, *map(Path, added)]
    for word in set(re.findall(r"[\w./+-]+", os.fsdecode(content.removeprefix(b"#!/")))):
        # A word may follow `$(dirname "$0")`, or be a module that the script imports.
        names = (word, word.lstrip("/"), f"{word.replace('.', '/')}.py")
        for path in (Path(folder, name) for folder in folders for name in names):
            is_code = path.suffix.lower() in SCRIPT_SUFFIXES or LIBRARY.search(path.name)
            if os.path.isfile(path) and (is_code or os.access(path, os.X_OK)):
                yield Path(os.path.abspath(path))


def _first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(count)
    except OSError:  # a program may be executable and not readable
        return b""


def _linked_libraries(programs: Sequence[Path], env: Mapping[str, str]) -> list[Path]:
    if not (programs and (ldd := shutil.which("ldd"))):
        return []
    command = [ldd, *map(os.path.abspath, programs)]
    listed = subprocess.run(command, env=env, capture_output=True, timeout=LDD_TIMEOUT_S).stdout
    return [Path(path) for path in re.findall(r"=> (.+) \(0x", os.fsdecode(listed))]


def _site_folders(program: Path, python: str | None) -> list[str]:
    """List a tool's package folders: its config's environment, or the one that holds its script."""
    inside = Path(python) if python else program if _runs_python(program) else None
    patterns = ("lib/*/site-packages", "Lib/site-packages")
    return [str(each) for pattern in patterns if inside for each in inside.parents[1].glob(pattern)]


def _installed(search_path: Sequence[str]) -> dict[str, Path]:
    """Return each package's .dist-info folder by name. The first on the path is the one in use."""
    found = {
        str(canonicalize_name(folder.name.partition("-")[0])): folder
        for place in reversed(search_path)
        for folder in sorted(Path(place).glob("*.dist-info"))
    }
    found.pop("compare-perf", None)
    return dict(sorted(found.items()))


def _records_checksum(packages: Iterable[Path]) -> str:
    """Checksum the packages' RECORD files, which is a cheap way to notice a rebuilt wheel."""
    records = [record for folder in packages if (record := folder / "RECORD").is_file()]
    sums = [_record_crc(record, file_version(record)) for record in records]
    return f"{zlib.crc32(repr(sums).encode()):08x}"


@functools.cache
def _record_crc(record: Path, _version: tuple[int, ...]) -> int:
    """Checksum a RECORD file, without the entries that depend on the environment's path."""
    lines = (line for line in record.read_bytes().splitlines() if b",sha256=" in line)
    placed = (b"../", b"__editable__")
    own = (e for e in lines if not (e.startswith(placed) or b".dist-info/" in e or b".pth," in e))
    return zlib.crc32(b"".join(sorted(own)))


def _variables(build: Build, launch: Launch) -> dict[str, str]:
    """Return the settings that the build gets from `extra_cmd` and from our own environment."""
    return {
        name: value
        for name, value in sorted(launch.env.items())
        if name in launch.exported or RUNTIME_VARIABLE.match(name)
        if name not in build.env and name not in telemetry.CHILD_SWITCHES
        if not (is_path(value) or name.endswith("PATH"))
    }


def _runtime_checksum(build: StartedBuild) -> str | None:
    """Checksum the runtime's own libraries, for the `fingerprint` that reports show."""
    paths = tuple(filter(os.path.isfile, build.libraries or [build.imported_from or ""]))
    crc = _crc(paths, tuple(map(file_version, paths)))
    return f"{crc:08x}" if crc else None


def _file_crc(path: str) -> int:
    return _crc((path,), (file_version(path),))


@functools.cache
def _crc(paths: tuple[str, ...], _versions: tuple[tuple[int, ...], ...]) -> int:
    crc = 0
    for path in filter(lambda each: os.access(each, os.R_OK), paths):
        with open(path, "rb") as file:
            while chunk := file.read(2**20):
                crc = zlib.crc32(chunk, crc)
    return crc
