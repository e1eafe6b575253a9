"""What the runtimes' hooks report to, and how they are put in place."""

from __future__ import annotations

import functools
import importlib
import os
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Callable

from ..messages import Traits

RUNTIMES = ("onnxruntime", "openvino")  # each has a module hooks_NAME here
MAX_NAMED_MODELS = 64  # a program that makes a new model for every request must not fill memory
TAG = "_compare_perf"  # the attribute that the hooks give to the runtimes' objects

Feed = Callable[[], dict[str, Any]]  # returns a call's inputs, in the runtime's own types


class CannotRecord(Exception):
    """A model or a request is of a kind that a file cannot hold."""


class Loaded(ABC):
    """A model that has just been loaded. It may hold the weights, so it must not be kept."""

    runtime: str
    path: str | None  # the file that it came from
    key: Hashable  # equal for one model that is loaded again; None if that cannot be told

    @abstractmethod
    def described(self) -> tuple[dict[str, str], Traits]:
        """Return its settings for the reports, and how it runs."""

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Return the keys of an entry that would load it alike."""

    def lost_settings(self) -> list[str]:
        """Name the settings that an entry has no key for."""
        return []

    @abstractmethod
    def files(self, scratch: str) -> dict[str, str]:
        """Return its files' paths by name, its own first. One from memory goes to `scratch`."""

    @staticmethod
    @abstractmethod
    def arrays(name: str, value: Any) -> dict[str, Any]:
        """Convert one input to the arrays of a request's file."""


@dataclass
class Watched:
    """What is kept of a model."""

    name: str
    runtime: str
    path: str | None
    effective: dict[str, str]
    traits: Traits


class Watcher:
    """Notes the models that are loaded. Their calls are hooked only if `watches_calls` is set."""

    watches_calls = False
    records = False  # it also needs the settings that cannot be read back from a model

    def __init__(self) -> None:
        self.models: dict[Hashable, Watched] = {}
        # Takes a runtime's name and the arguments of a load, and returns those to change.
        self.changes: Callable[[str, dict[str, Any]], dict[str, Any]] = lambda *_: {}

    def hook(self, runtime: str) -> None:
        importlib.import_module(f".hooks_{runtime}", __package__).install(self)

    def loaded(self, model: Loaded) -> Any:
        """Note a model, and return what `called` will be given for it."""
        key = len(self.models) if model.key is None else model.key
        if key not in self.models and len(self.models) >= MAX_NAMED_MODELS:
            key = "others"
        if key not in self.models:
            name = "other models" if key == "others" else self._name_for(model.path)
            self.models[key] = Watched(name, model.runtime, model.path, *model.described())
        return self.models[key]

    def called(self, model: Any, start: float, end: float, feed: Feed) -> None:
        """Take note of a call that succeeded. `model` is None if its load was not seen."""

    def _name_for(self, path: str | None) -> str:
        taken = {each.name for each in self.models.values()}
        folder, file = os.path.split(path or "model")
        stem = os.path.splitext(file)[0]
        names = [stem, f"{os.path.basename(folder)}/{stem}"] if path else []
        names += [f"{stem} {number}" for number in range(1 + bool(path), len(taken) + 3)]
        return next(name for name in names if name not in taken)


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Send a method's calls to `wrapper(method, ...)`, if this release has that method."""
    if method := getattr(owner, name, None):

        @functools.wraps(method)
        def wrapped(*arguments: Any, **keywords: Any) -> Any:
            return wrapper(method, *arguments, **keywords)

        setattr(owner, name, wrapped)


def argument(arguments: tuple[Any, ...], keywords: dict[str, Any], position: int, name: str) -> Any:
    """Return one of a call's arguments, however it was given, or None."""
    return arguments[position] if position < len(arguments) else keywords.get(name)
