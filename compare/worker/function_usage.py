"""Finds what a function has used: packages, local files, models, threads and devices."""

from __future__ import annotations

import builtins
import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from . import system, user_code
from .messages import FunctionUsed, Traits
from .watch.watcher import Watched


class Usage:
    """Make it just before the function is imported."""

    def __init__(self) -> None:
        self._modules_before, self._threads_before = set(sys.modules), system.thread_count()
        self._imported: set[str] = set()

    @contextlib.contextmanager
    def noting_imports(self) -> Iterator[None]:
        """Note `import` statements, which alone show a use of a package that we had imported."""
        usual = builtins.__import__

        def noting(name: str, globals: Any = None, *more: Any, **keywords: Any) -> Any:
            package = name.partition(".")[0]
            importer = str((globals or {}).get("__name__")).partition(".")[0]
            if importer not in (package, __package__):
                self._imported.add(package)
            return usual(name, globals, *more, **keywords)

        builtins.__import__ = noting
        try:
            yield
        finally:
            if builtins.__import__ is noting:
                builtins.__import__ = usual

    def summary(self, models: Sequence[Watched], packages: Sequence[str]) -> FunctionUsed:
        tops_before = {name.partition(".")[0] for name in self._modules_before}
        imported = {name for name in sys.modules if "." not in name and name not in tops_before}
        imported |= self._imported | {each.runtime for each in models}
        files = {
            os.path.abspath(path)
            for name, module in list(sys.modules.items())
            if name.partition(".")[0] in imported
            # getattr would load a lazy module
            if isinstance(path := getattr(module, "__dict__", {}).get("__file__"), str)
        }
        model_files = [each.path for each in models if each.path]
        keys = dict.fromkeys(key for each in models for key in each.effective)
        values = {key: {each.effective.get(key, "") for each in models} - {""} for key in keys}
        return FunctionUsed(
            effective={key: " or ".join(sorted(found)) for key, found in values.items()},
            traits=self._traits(models),
            runtimes=sorted({each.runtime for each in models}),
            modules=sorted(imported),
            packages=[name for name in packages if _is_used(name, files)],
            model_files=model_files,
            local_files=sorted(filter(user_code.is_local, {*files, *model_files})),
        )

    def _traits(self, models: Sequence[Watched]) -> Traits:
        has_own_threads = not system.LINUX or system.thread_count() != self._threads_before
        return Traits(
            cpu_only=all(each.traits.cpu_only for each in models) and not _works_elsewhere(),
            threads=None if has_own_threads else 1,
            bits=min((each.traits.bits for each in models), default=32),
        )


def _is_used(package: str, module_files: set[str]) -> bool:
    import importlib.metadata

    try:
        own = importlib.metadata.files(package) or []
    except importlib.metadata.PackageNotFoundError:
        return False
    paths = {os.path.abspath(file.locate()) for file in own}
    if any(
        path.endswith(".py") and os.path.getsize(path) for path in filter(os.path.isfile, paths)
    ):
        return bool(paths & module_files)
    return bool(paths & {*module_files, *system.mapped_libraries()})  # it only holds libraries


def _works_elsewhere() -> bool:
    """Whether this process has a device open, which would go on working while it is frozen."""
    links = []
    for name in os.listdir("/proc/self/fd") if system.LINUX else ():
        with contextlib.suppress(OSError):
            links.append(os.readlink(f"/proc/self/fd/{name}"))
    return any(map(system.DEVICE.match, links))
