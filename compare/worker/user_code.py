"""Imports a function from a user's file, and says where in the user's code an error came from."""

from __future__ import annotations

import difflib
import functools
import importlib
import json
import os
import sys
import traceback
import types
from typing import Any, Callable

from .adapter import BadOption

_NOT_LOCAL = tuple(os.path.dirname(path) + os.sep for path in (os.__file__, __file__))


class UserError(Exception):
    """An exception of the user's code. Its message names the file and the line."""


def import_root(path: str) -> str:
    """Return the folder above the package that holds a file, or else the file's own folder."""
    folder = os.path.dirname(path)
    while os.path.isfile(os.path.join(folder, "__init__.py")) and os.path.basename(folder):
        folder = os.path.dirname(folder)
    return folder


def load_function(path: str, name: str) -> Callable[..., Any]:
    """Run a file as a module, and return one of its functions. It finds the files beside it."""
    root = import_root(path)
    dotted = os.path.splitext(os.path.relpath(path, root))[0].replace(os.sep, ".")
    module = types.ModuleType(dotted.removesuffix(".__init__"))
    module.__file__, module.__package__ = path, dotted.rpartition(".")[0]
    sys.path[:0] = dict.fromkeys([root, os.path.dirname(path)])
    sys.argv[:] = [path]
    try:
        if module.__package__:  # its package may import it, and it must not run twice
            module = importlib.import_module(module.__name__)
        else:
            sys.modules.setdefault(module.__name__, module)
            with open(path, "rb") as file:  # a .pyc could be of an edit in the same second
                exec(compile(file.read(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise located(error) from error
    try:
        function = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        own = [key for key, value in vars(module).items() if callable(value)]
        nearest = difflib.get_close_matches(name, own, n=1, cutoff=0)
        step = f"did you mean '{nearest[0]}'?" if nearest else "define it"
        raise BadOption(f"{_shown(path)} has no function '{name}'; {step}") from None
    if not callable(function):
        raise BadOption(f"{_shown(path)}: '{name}' cannot be called; name a function")
    return function


def located(error: BaseException) -> Exception:
    """Return an error that begins with the innermost place in the user's own files."""
    if isinstance(error, BadOption):
        return error
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((each for each in reversed(frames) if is_local(each.filename)), frames[-1])
    file, line, cause = frame.filename, frame.lineno, str(error)
    if isinstance(error, SyntaxError) and error.filename and is_local(error.filename):
        file, line, cause = error.filename, error.lineno, error.msg
    if isinstance(error, ModuleNotFoundError):
        cause += "; add its package with --with"
    return UserError(f"{_shown(file)}:{line}: {type(error).__name__}: {cause}".removesuffix(": "))


def is_local(path: str) -> bool:
    """Whether a file is the user's own, and not Python's, ours or an installed package's."""
    is_installed = any(part.endswith("-packages") for part in path.split(os.sep))
    return not (is_installed or path.startswith(_NOT_LOCAL)) and os.path.isfile(path)


def read_request(path: str) -> Any:
    """Read a request as models/request_values.py wrote it."""
    with open(path, encoding="utf-8") as file:
        kind, value = json.load(file)
    return _read_arrays(value) if kind == "arrays" else value


def _read_arrays(path: str) -> Any:
    import numpy as np

    loaded = np.load(path)
    if isinstance(loaded, np.ndarray):
        return loaded
    with loaded:
        return dict(loaded)


def _shown(path: str) -> str:
    return path.removeprefix(os.getcwd() + os.sep)
