"""Saves a program's models, their settings and a sample of their requests, as it runs.

Any number of processes write to one folder, which applications/recordings.py reads:

    files/DIGEST/    a model with its weights, or a library
    samples/ANY/     one process's requests to one model; see sample.py
    missed/PID.txt   what could not be recorded, a line each
"""

from __future__ import annotations

import atexit
import contextlib
import json
import math
import os
import shutil
import tempfile
import threading
import time
import zlib
from collections.abc import Hashable
from typing import Any, Callable, NamedTuple

import numpy as np

from .sample import Sample
from .watcher import CannotRecord, Feed, Loaded, Watcher

MAX_SAMPLES = 256  # in one process
# Saving requests may take this much of the program's time, and a little more at the start.
TIME_SHARE = 0.02
FIRST_S = 0.02


class _Recorded(NamedTuple):
    about: dict[str, Any]
    key: str
    arrays: Callable[[str, Any], dict[str, Any]]


class Recorder(Watcher):
    """Never lets an error of its own reach the program. With `is_hurried`, it saves less."""

    watches_calls = records = True

    def __init__(self, folder: str, is_hurried: bool) -> None:
        super().__init__()
        self._folder, self._time_share = folder, TIME_SHARE if is_hurried else math.inf
        self._digests: dict[Hashable, int] = {}
        self._begin()
        atexit.register(self.write_counts)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self._samples: dict[Hashable, Sample] = {}
        self._missed: set[str] = set()
        self._lock = threading.RLock()
        self._began, self._saving_s = time.perf_counter(), 0.0

    def loaded(self, model: Loaded) -> _Recorded:
        about: dict[str, Any] = {"name": "a model", "runtime": model.runtime, "file": None}
        with self._lock:
            try:
                about["name"] = super().loaded(model).name
                about |= self._saved(model)
                for setting in model.lost_settings():
                    self.missed(f"{about['name']}: the setting {setting} is left out")
            except Exception as error:
                self._missed_because(about["name"], error)
            recorded = _Recorded(about, json.dumps(about), model.arrays)
            with contextlib.suppress(Exception):  # so that it is listed, even if it is never run
                self._sample(recorded, None)
        return recorded

    def called(self, model: _Recorded | None, start: float, end: float, feed: Feed) -> None:
        if model is None:
            self.missed("calls of a model whose load was not seen")
            return
        with self._lock:
            try:
                self._add_call(model, end - start, feed)
            except Exception as error:
                self._missed_because(model.about["name"], error)

    def missed(self, words: str) -> None:
        if words not in self._missed and len(self._missed) < MAX_SAMPLES:
            self._missed.add(words)
            path = os.path.join(self._folder, "missed", f"{os.getpid()}.txt")
            with (
                contextlib.suppress(OSError),
                open(path, "a", encoding="utf-8", errors="replace") as file,
            ):
                file.write(" ".join(words.split()) + "\n")

    def write_counts(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            for sample in self._samples.values():
                sample.write_counts()

    def _missed_because(self, name: str, error: Exception) -> None:
        cause = error if isinstance(error, CannotRecord) else f"{type(error).__name__}: {error}"
        self.missed(f"{name}: {cause}")

    def _add_call(self, model: _Recorded, seconds: float, feed: Feed) -> None:
        try:
            inputs = feed()
            shapes = {name: _shape(value) for name, value in inputs.items()}
        except Exception:
            self._sample(model, None).count(seconds)  # it still has its share of the time
            raise
        # The requests of one entry must have the same inputs, of the same ranks.
        sample = self._sample(model, tuple(sorted((n, len(shape)) for n, shape in shapes.items())))
        sample.count(seconds)
        if not model.about["file"]:
            return

        def arrays() -> dict[str, Any]:
            converted = (model.arrays(name, value) for name, value in inputs.items())
            return {name: array for each in converted for name, array in each.items()}

        start = time.perf_counter()
        has_time = self._saving_s < FIRST_S + self._time_share * (start - self._began)
        sample.offer(sum(map(math.prod, shapes.values())), arrays, has_time)
        self._saving_s += time.perf_counter() - start

    def _sample(self, model: _Recorded, ranks: Hashable) -> Sample:
        key = model.key, ranks
        if key not in self._samples:
            if len(self._samples) >= 2 * MAX_SAMPLES:
                raise CannotRecord(f"its process has already recorded {MAX_SAMPLES} models")
            folder = tempfile.mkdtemp(dir=os.path.join(self._folder, "samples"))
            about = {**model.about, "ranks": ranks, "loaded_at": time.time()}
            self._samples[key] = Sample(folder, about)
        return self._samples[key]

    def _saved(self, model: Loaded) -> dict[str, Any]:
        if len(self._samples) >= 2 * MAX_SAMPLES:
            raise CannotRecord(f"its process has already recorded {MAX_SAMPLES} models")
        settings = model.settings()
        libraries = [{os.path.basename(path): path} for path in settings["custom_ops"]]
        settings["custom_ops"] = list(map(self._kept, libraries))
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            return {"settings": settings, "file": self._kept(model.files(scratch))}

    def _kept(self, files: dict[str, str]) -> str:
        """Copy some files, unless any process has done so. Return the first copy's path."""
        sums = [(name, os.path.getsize(path), self._crc(path)) for name, path in files.items()]
        digest = f"{zlib.crc32(repr(sums).encode()):08x}-{sums[0][1]}"
        folder = os.path.join(self._folder, "files", digest)
        if not os.path.exists(folder):
            partial = tempfile.mkdtemp(dir=self._folder)
            for name, path in files.items():
                os.makedirs(os.path.dirname(copy := os.path.join(partial, name)), exist_ok=True)
                is_ours = path.startswith(self._folder + os.sep)
                (os.replace if is_ours else shutil.copyfile)(path, copy)
            try:
                os.rename(partial, folder)
            except OSError:  # another process was quicker
                shutil.rmtree(partial)
        return os.path.join(folder, next(iter(files)))

    def _crc(self, path: str) -> int:
        stat = os.stat(path)
        version = path, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        if version not in self._digests:
            crc = 0
            with open(path, "rb") as file:
                while chunk := file.read(2**20):
                    crc = zlib.crc32(chunk, crc)
            self._digests[version] = crc
        return self._digests[version]


def _shape(value: Any) -> tuple[int, ...]:
    """Return an input's shape, without copying its values from a device."""
    shape = getattr(value, "shape", None)
    if shape is None:
        return (len(value),) if isinstance(value, dict) else np.shape(value)
    return tuple(shape() if callable(shape) else shape)
