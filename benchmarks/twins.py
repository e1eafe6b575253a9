"""Trials of identical builds, which must pass however they were installed."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import compare_perf, network, outcome
from benchmarks.peers import Row
from compare.builds.twin import unlike_twin
from compare.hosts.cleanup import scratch_folder
from compare.measure.session import Session
from compare.records.jobs import Build
from compare.records.options import Settings

MODELS = ("chain", "squeezenet", "shufflenet", "squeezenet", "inception_v1")


def identical(runtime: str, threads: int | None, twin: str | None, model: str) -> list[Row]:
    """One run. `twin` is where the target's copy lies: on `disk`, in `memory`, or nowhere."""
    files = [network(model, runtime)]
    with contextlib.ExitStack() as stack:
        target, copies = stack.enter_context(twin_of(runtime, files, twin)) if twin else ({}, files)
        build, pairs = {"runtime": runtime, "threads": threads}, [(files[0], copies[0])]
        (found,), _ = compare_perf(build, pairs, target=target, is_identical=True)
    return [outcome(found) | {"rss_mib": _added(found, "rss")}]


def _added(model: dict[str, Any], metric: str) -> float:
    return model["metrics"][metric]["target"] - model["metrics"][metric]["ref"]


@contextlib.contextmanager
def twin_of(
    runtime: str, files: list[str], place: str
) -> Iterator[tuple[dict[str, Any], list[str]]]:
    """The target's config keys, and its copies of the models. The originals are made old."""
    with Session({"ref": Build(runtime, "ref")}, Settings()) as session:
        started = session.started["ref"]
    with scratch_folder(in_memory=place == "memory") as folder:
        twin, _ = unlike_twin(started, folder)
        parts = [
            p for file in map(Path, files) for p in (file, file.with_suffix(".bin")) if p.exists()
        ]
        for part in parts:
            shutil.copy(part, folder)
        for path in [*parts, *Path(started.imported_from or "").parent.rglob("*.so*")]:
            _evict(path)
        copies = [str(folder / Path(file).name) for file in files]
        yield {"bin_folder": twin.bin_folder, "env": twin.env}, copies


def _evict(path: Path) -> None:
    """Drop a file from the page cache, as time does to an old install."""
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
