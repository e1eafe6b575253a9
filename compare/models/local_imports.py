"""Finds the user's own files that a Python file imports, without running it."""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from compare.errors import Error, suggest
from compare.worker.user_code import import_root

MAX_FILES = 2000
MAX_FILE_MIB = 4


def local_imports(path: str) -> list[str]:
    """List those files, and the ones that they import, relative to the file's folder."""
    file = Path(path)
    roots = list(dict.fromkeys([Path(import_root(path)), file.parent]))
    packages = _files_of(roots[0], file.relative_to(roots[0]).parts[:-1])
    found, waiting = {file}, [file, *packages]
    while waiting and len(found) < MAX_FILES:
        found.add(current := waiting.pop())
        waiting += sorted(set(_imported_by(current, roots)) - found - set(waiting))
    return sorted(Path(os.path.relpath(each, file.parent)).as_posix() for each in found - {file})


def require_function(path: str, name: str) -> None:
    """Raise Error if nothing in a file could define that name."""
    if (tree := _parsed(Path(path))) is None:
        return
    defined = [
        n.name for n in ast.walk(tree) if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    names = set(defined)
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=own) | ast.ClassDef(name=own):
                names.add(own)
            case ast.alias(name=imported, asname=own):
                names.add(own or imported.partition(".")[0])
    if names.isdisjoint([name.partition(".")[0], "*", "__getattr__", "globals"]):
        raise Error(f"{path} has no function '{name}'; {suggest(name, defined)}")


def _parsed(path: Path) -> ast.Module | None:
    """Parse a file if we can. A build's Python may be newer than ours, and reports any error."""
    if path.stat().st_size > MAX_FILE_MIB * 2**20:
        return None
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _imported_by(path: Path, roots: list[Path]) -> Iterator[Path]:
    tree = _parsed(path)
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Import):
            folders, modules = roots, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folders = list(path.parents)[node.level - 1 : node.level] if node.level else roots
            modules = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for folder in folders:
            for module in modules:
                yield from _files_of(folder, tuple(module.split(".")))


def _files_of(folder: Path, names: tuple[str, ...]) -> Iterator[Path]:
    """Yield the file of each package and module along a dotted name."""
    for name in names:
        folder /= name
        files = (folder / "__init__.py", folder.with_name(f"{name}.py"))
        yield from filter(os.path.isfile, files)
