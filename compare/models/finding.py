"""Turns config entries into models: expands folders and globs, and assigns ids and names."""

import functools
import glob
import hashlib
import json
import os
import posixpath
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from compare.builtin.ops.cases import Case, cases_at
from compare.config.builds import Config
from compare.config.files import local_path
from compare.config.model_lists import MODEL_SUFFIXES, Entry, is_address
from compare.config.schema import InputKeys, split_function
from compare.errors import Error
from compare.models import zoo
from compare.models.checking import refuse_dangling_link
from compare.models.decoders import folders
from compare.models.fetch import check_address
from compare.records.jobs import Role
from compare.redaction import without_credentials, without_password

MAX_ID_STEM = 60
MAX_PROMPT_MARK = 20


@dataclass(frozen=True)
class Found:
    entry: Entry
    source: str  # as written, with what a folder or glob matched filled in
    location: str  # an absolute path or an address; it may not exist
    operator: str | None = None  # the operator that this model tests, in builtin:ops

    @cached_property
    def parts(self) -> tuple[str, ...]:
        """The components of the model's path or address."""
        if self.source.lower().startswith("builtin:"):
            return tuple(self.source.lower().split(":"))
        source = without_credentials(self.source)
        path = unquote("/".join(urlsplit(source)[1:3])) if "://" in source else source
        return tuple(part for part in PurePosixPath(path).parts if part not in ("/", ".."))

    @cached_property
    def stem(self) -> str:
        keys, path = self.entry.keys, PurePosixPath(*self.parts)
        if keys.name:
            return self.entry.shown("name", keys.name)
        if keys.is_function and keys.function:
            return keys.function
        return folders.name_of(path) if keys.generate else path.stem

    @cached_property
    def title(self) -> str:
        """Its stem, or a fuller name where its place in a zoo or on the hub gives one."""
        keys = self.entry.keys
        is_on_the_hub = self.source.lower().startswith("hf://") and not keys.generate
        name = zoo.name_on_the_hub(self.parts) if is_on_the_hub else None
        return (
            self.stem
            if keys.name or keys.is_function
            else name or zoo.name_in_a_zoo(self.parts) or self.stem
        )

    @cached_property
    def id(self) -> str:
        keys = self.entry.keys
        identity = {
            # Leave out the password, which could be recovered from so short a hash.
            "model": self.stem if keys.name else without_password(self.source),
            "shapes": keys.shapes,
            "generate": keys.generate and keys.generate.model_dump(),
            "function": None if keys.name and keys.is_function else keys.function,
            "workload": keys.workload_keys,
            "rate": keys.rate,
            "device": keys.device and keys.device.lower(),
        }
        return model_id(self.stem, identity)


def model_id(stem: str, identity: Mapping[str, object]) -> str:
    text = json.dumps({key: value for key, value in identity.items() if value}, sort_keys=True)
    stem = re.sub(r"[^\w.-]+", "_", stem, flags=re.ASCII).strip("._-")[:MAX_ID_STEM]
    return f"{stem or 'model'}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def find_on_each_side(
    entries: Mapping[Role, list[Entry]], configs: Mapping[Role, Config]
) -> dict[Role, dict[str, Found]]:
    """Return each side's models by id.

    A folder gives only the files that both runtimes read, unless it is one side's own decoder.
    """
    readable = {role: MODEL_SUFFIXES[config.build.runtime] for role, config in configs.items()}
    paths = [{entry.keys.path for entry in side} for side in entries.values()]

    def suffixes_for(role: Role, entry: Entry) -> list[str]:
        is_shared = all(entry.keys.path in side for side in paths)
        readers = readable.values() if is_shared or not entry.keys.generate else []
        return [suffix for suffix in readable[role] if all(suffix in each for each in readers)]

    return {
        role: find(own, configs[role].models_dir, functools.partial(suffixes_for, role))
        for role, own in entries.items()
    }


def find(
    entries: list[Entry], models_dir: str | None, suffixes_for: Callable[[Entry], Sequence[str]]
) -> dict[str, Found]:
    """Return one side's models by id, in the order given and without duplicates."""
    models: dict[str, Found] = {}
    for entry in entries:
        for found in expand(entry, models_dir, suffixes_for(entry)):
            first = models.setdefault(found.id, found)
            if first is not found and _differ(first, found):
                raise Error(
                    f"{entry.origin}: {found.source} would share an id with another model, from "
                    f"{first.entry.origin}; give each its own `name`"
                )
    return models


def names(models: dict[str, Found]) -> dict[str, str]:
    """Name each model by its title, adding detail only where two names would be equal."""
    return _unique({key: _longer_and_longer(found, found.title) for key, found in models.items()})


def path_names(models: dict[str, Found]) -> dict[str, str]:
    """Name each model by the shortest end of its path that no other has, as users often do."""
    return _unique({key: _longer_and_longer(found, found.stem) for key, found in models.items()})


def _unique(choices: dict[str, Iterator[str]]) -> dict[str, str]:
    chosen = {key: next(options) for key, options in choices.items()}
    while True:
        counts = Counter(chosen.values())
        clashing = [key for key, name in chosen.items() if counts[name] > 1]
        if not clashing:
            return chosen
        chosen |= {key: next(choices[key], key) for key in clashing}


def _differ(a: Found, b: Found) -> bool:
    same_keys = a.entry.keys.model_dump(exclude={"path"}) == b.entry.keys.model_dump(
        exclude={"path"}
    )
    return a.location != b.location or not same_keys


def _longer_and_longer(found: Found, first: str) -> Iterator[str]:
    keys = found.entry.keys
    sizes = (f"{key}={str(size).replace(' ', '')}" for key, size in (keys.shapes or {}).items())
    marks = f"[{','.join(sizes)}]" if keys.shapes else ""
    if row := keys.generate:
        prompt = found.entry.shown("generate", row.prompt or "")
        text = prompt and textwrap.shorten(prompt, MAX_PROMPT_MARK, placeholder="..")
        marks = f"[{text or row.prompt_tokens},{row.new_tokens}]"
    if keys.workload_keys:
        terms = (f"{k}={found.entry.shown(k, str(v))}" for k, v in keys.workload_keys.items())
        marks += f"[{','.join(terms)}]"
    if keys.function and not keys.is_function:
        marks += f":{found.entry.shown('function', keys.function)}"
    if keys.rate:
        marks += f"[{keys.rate:g}/s]"
    if keys.device:
        marks += f"@{found.entry.shown('device', keys.device)}"
    yield first
    yield first + marks
    if not keys.name:
        *folders, file = found.parts
        last = f"{split_function(file)[0]}:{keys.function}" if keys.is_function else found.stem
        for depth in range(not keys.is_function, len(folders) + 1):
            yield "/".join([*folders[len(folders) - depth :], last + marks])
        yield "/".join([*folders, file + marks])


def expand(entry: Entry, models_dir: str | None, suffixes: Sequence[str]) -> list[Found]:
    """Return the models that one entry stands for."""
    path = entry.keys.path.strip()
    if cases := cases_at(path, entry.origin):
        return [_as_found(case, entry, is_only=len(cases) == 1) for case in cases]
    if is_address(path):
        check_address(path, entry.origin, may_be_a_folder=bool(entry.keys.generate))
        is_builtin = path.lower().startswith("builtin:")
        written = entry.written.strip()
        return [Found(entry, *((path.lower(),) * 2 if is_builtin else (written, path)))]
    source = posixpath.normpath(entry.written.strip().replace("\\", "/"))
    # `./x` on the command line is a file here, whatever the build's `models_dir` says.
    is_here = entry.origin == "--models" and path.startswith(("./", ".\\"))
    if models_dir and is_address(models_dir) and not is_here and not os.path.isabs(path):
        relative = posixpath.normpath(path.replace("\\", "/"))
        folder, mark, query = models_dir.partition("?")
        name = relative if folder[:3] == "hf:" else quote(os.fsencode(relative))
        address = f"{folder.rstrip('/')}/{name}{mark}{query}"
        check_address(address, entry.origin, may_be_a_folder=bool(entry.keys.generate))
        return [Found(entry, source, address)]
    bases = [entry.base, Path.cwd()] if entry.from_text_list else [entry.base]
    if models_dir and not is_here:
        bases = [Path(models_dir)]
    for base in bases:
        place = local_path(path, base)
        if os.path.isfile(place):
            return [Found(entry, source, str(place))]
        may_be_several = os.path.isdir(place) or glob.has_magic(path)
        if matches := may_be_several and _matches(entry, source, base, suffixes):
            return matches
    place = local_path(path, bases[0])
    if os.path.isdir(place) and not suffixes:
        raise Error(f"{entry.origin}: the runtimes share no format; give each its own `models`")
    if os.path.isdir(place) or glob.has_magic(path):
        raise Error(f"{entry.origin}: no {' or '.join(suffixes)} model at {place}; check the path")
    return [Found(entry, source, str(place))]


def _as_found(case: Case, entry: Entry, is_only: bool) -> Found:
    rules = {name: InputKeys(range=(low, high)) for name, (low, high) in case.ranges.items()}
    own = {"name": (is_only and entry.keys.name) or case.name, "inputs": entry.keys.inputs or rules}
    keys = entry.keys.model_copy(update=own)
    return Found(replace(entry, keys=keys), case.address, case.address, case.operator)


def _matches(entry: Entry, source: str, base: Path, suffixes: Sequence[str]) -> list[Found]:
    """Find the models in a folder, or the models that match a glob."""
    path = entry.keys.path.strip().replace("\\", "/")
    root, pattern = local_path(path, base), "**/*"
    if not root.is_dir():
        if not glob.has_magic(path):
            return []
        fixed, pattern = _split_glob(path)
        root, source = local_path(fixed, base), _split_glob(source)[0]
    found = []
    for name in sorted(glob.glob(pattern, root_dir=root, recursive=True)):
        named_suffix = name.endswith(PurePosixPath(pattern).suffix or "/")
        _refuse_unreadable(root / name, suffixes, entry.origin)
        if (root / name).is_file() and (named_suffix or _is_model(root / name, suffixes)):
            written = posixpath.normpath(posixpath.join(source, Path(name).as_posix()))
            found.append(Found(entry, written, str(root / name)))
    is_wanted = folders.is_whole_decoder if entry.keys.generate else lambda _: True
    return [each for each in found if is_wanted(Path(each.location))]


def _refuse_unreadable(path: Path, suffixes: Sequence[str], origin: str) -> None:
    """Raise Error for a dangling link or a closed folder, which could hide a model."""
    if path.is_dir() and not os.access(path, os.R_OK | os.X_OK):
        raise Error(f"{origin}: {path} cannot be read; change its permissions, or move it away")
    if path.suffix.lower() in ("", *suffixes):
        try:
            refuse_dangling_link(path)
        except Error as error:
            raise Error(f"{origin}: {error}") from None


def _split_glob(path: str) -> tuple[str, str]:
    parts = path.split("/")
    first = next((index for index, part in enumerate(parts) if glob.has_magic(part)), len(parts))
    return "/".join([*parts[:first], "."]), "/".join(parts[first:])


def _is_model(path: Path, suffixes: Sequence[str]) -> bool:
    if path.suffix.lower() != ".xml":
        return path.suffix.lower() in suffixes
    with path.open("rb") as file:  # model folders also hold XML files that are not models
        head = file.read(1024)
    return ".xml" in suffixes and (b"<net " in head or b"git-lfs" in head)
