"""Runs parts of one model on either build, with the inputs that they get in the whole model."""

import contextlib
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from compare.diagnose.cuts import outline
from compare.diagnose.cuts.outline import Op, Outline
from compare.diagnose.cuts.source import InputType, Source
from compare.hosts.process import SideFailed
from compare.measure.runners.inputs import Inputs
from compare.measure.runners.launchers import Launchers
from compare.measure.runners.runner import StartOptions
from compare.measure.runners.worker import WorkerRunner
from compare.measure.schedule.loading import started
from compare.measure.workloads.base import workload_of
from compare.models.arrays import Arrays, write_arrays
from compare.models.stream import Stream
from compare.records.jobs import ROLES, Job, Model, Role
from compare.records.requests import Request
from compare.worker.messages import Files

MAP_PARTS = (".keys", ".values")


class CannotCut(Exception):
    """The ref cannot produce a tensor at the cut, such as a sequence or a type that numpy lacks."""


@dataclass(frozen=True)
class Piece:
    """Part of a model, with its inputs for each request."""

    outline: Outline
    feeds: list[Arrays]


class Trials:
    """Runs pieces of a model. `source` is None for a model that can only be run whole."""

    def __init__(self, job: Job, launchers: Launchers, source: Source | None, folder: Path) -> None:
        self.job, self.launchers, self.source, self.folder = job, launchers, source, folder

    def whole(self, feeds: list[Arrays]) -> Piece:
        """Return the whole model as a piece. Inputs that the runtime renamed go by position."""
        assert self.source
        whole = self.source.outline
        unnamed = [name for name in whole.inputs if not _own(feeds[0], [name])]
        spare = [key for key in feeds[0] if key not in _own(feeds[0], whole.inputs)]
        names = dict(zip(spare, unnamed, strict=False))
        feeds = [{names.get(key, key): array for key, array in each.items()} for each in feeds]
        return self.reduced(Piece(whole, feeds), outline.cut(whole, whole.nodes))

    def cut(self, piece: Piece, nodes: Collection[Op]) -> Piece:
        return self.reduced(piece, outline.cut(piece.outline, nodes))

    def opened(self, piece: Piece, node: Op) -> Iterator[Piece]:
        """Yield the piece with each of a node's bodies in its place, the branch taken first."""
        bodies = list(node.bodies)
        if node.type == "If" and not self.tensors(piece, node.inputs[:1])[0][node.inputs[0]].all():
            bodies.reverse()
        for body in bodies:
            if body.binding:
                counters = {name: np.array(n) for name, n in body.binding.counters.items()}
                known = replace(piece, feeds=[each | counters for each in piece.feeds])
                yield self.reduced(known, outline.inlined(piece.outline, node, body))

    def reduced(self, piece: Piece, smaller: Outline) -> Piece:
        """Return `smaller` with the inputs that it gets on the ref within `piece`."""
        if not smaller.outputs:
            raise CannotCut
        return Piece(smaller, self.tensors(piece, smaller.inputs))

    def tensors(self, piece: Piece, names: Sequence[str]) -> list[Arrays]:
        """Compute the named tensors of the piece on the ref, for each request."""
        found = [_own(each, names) for each in piece.feeds]
        if missing := [name for name in names if not _own(found[0], [name])]:
            probe = outline.computing(piece.outline, missing)
            if not all(_own(piece.feeds[0], [name]) for name in probe.inputs):
                raise CannotCut
            try:
                computed = self.outputs("ref", replace(piece, outline=probe))
            except SideFailed:
                raise CannotCut from None
            if not computed[0].keys() >= set(missing):
                raise CannotCut
            found = [old | new for old, new in zip(found, computed, strict=True)]
        return found

    def outputs(self, role: Role, piece: Piece, calls: int = 1) -> list[Arrays]:
        """Return one side's outputs for each request, by the outline's names.

        May raise SideFailed.
        """
        with self.written(piece) as model:
            found = self.outputs_of_model(role, model, calls)
        names = piece.outline.outputs
        # A runtime may rename an output, so go by position, unless a sequence gives several.
        is_plain = len(found[0]) == len(names) and not any(
            f"{name}[0]" in found[0] for name in names
        )
        return [dict(zip(names, e.values(), strict=True)) if is_plain else e for e in found]

    def outputs_of_model(self, role: Role, model: Model, calls: int = 1) -> list[Arrays]:
        """Return one process's outputs for each request, from its call number `calls` on."""
        with self.runner(role, model) as runner:
            stream = stream_of(runner)
            is_first_enough = calls == 1 and not stream
            options = StartOptions(saves_outputs=is_first_enough)
            with started({runner: options}, "alone") as processes:
                (worker,) = processes.workers
                if calls > 2:
                    worker.warm_up(calls - 2)
                requests: Sequence[Request | None] = stream.to_check(0) if stream else [None]
                for request in () if is_first_enough else requests:
                    worker.call("inference", True, request)
                return list(map(loaded, worker.outputs.values()))

    @contextlib.contextmanager
    def runner(self, role: Role, model: Model) -> Iterator[WorkerRunner]:
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            log, inputs = Path(folder, "log"), Inputs(Path(folder))
            runner = workload_of(self.job_of(model)).runner(self.launchers[role], log, inputs)
            assert isinstance(runner, WorkerRunner)
            yield runner

    def job_of(self, model: Model) -> Job:
        """Return the job that runs this file on both sides, each with its own settings."""
        own = {role: self.job.models[role] for role in ROLES}
        models = {
            role: replace(
                model,
                device=each.device,
                threads=each.threads,
                options=each.options,
                custom_ops=each.custom_ops,
                rate=each.rate,
            )
            for role, each in own.items()
        }
        builds = {role: self.launchers[role].build for role in ROLES}
        return replace(self.job, models=models, builds=builds)

    @contextlib.contextmanager
    def written(self, piece: Piece) -> Iterator[Model]:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        try:
            yield self.write(piece, folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def write(self, piece: Piece, folder: Path) -> Model:
        assert self.source
        feeds = [_own(each, piece.outline.inputs) for each in piece.feeds]
        fed = {name: _fed([each[name] for each in feeds]) for name in feeds[0]}
        return with_requests(self.source.write(piece.outline, fed, folder), feeds, folder)


def with_requests(path: Path, feeds: list[Arrays], folder: Path) -> Model:
    """Write these requests to `folder`, and return the model that runs them."""
    if len(feeds) == 1:
        return Model(str(path), inputs=str(write_arrays(folder / "inputs.npz", feeds[0])))
    names = [f"{index:03}.npz" for index in range(len(feeds))]
    for name, feed in zip(names, feeds, strict=True):
        write_arrays(folder / "requests" / name, feed)
    sizes = [sum(array.size for array in feed.values()) for feed in feeds]
    return Model(
        str(path),
        inputs=str(folder / "requests"),
        members={"inputs": names},
        request_sizes=sizes,
        size_name="values" if len(set(sizes)) > 1 else "",
    )


def feeds_behind(runner: WorkerRunner, request: str = "", variation: str = "") -> list[Arrays]:
    """Return the inputs on which an error or a failure occurred. A variation has several draws."""
    if variation:
        return list(map(loaded, runner.varied_inputs(variation)))
    stream = stream_of(runner)
    named = stream.named(request) if stream and request else None
    return [loaded(runner.files_of([named])[0] if named else runner.input_files or {})]


def stream_of(runner: WorkerRunner) -> Stream | None:
    return Stream(runner.side.model) if runner.first_request else None


def loaded(files: Files) -> Arrays:
    return {name: np.load(path) for name, path in files.items()}


def _own(feed: Arrays, names: Collection[str]) -> Arrays:
    """Select the arrays of the named inputs. A map has two arrays."""
    keys = (name + part for name in names for part in ("", *MAP_PARTS))
    return {key: feed[key] for key in keys if key in feed}


def _fed(arrays: list[np.ndarray]) -> InputType:
    sizes = zip(*(array.shape for array in arrays), strict=False)
    return InputType(arrays[0].dtype, [each[0] if len(set(each)) == 1 else None for each in sizes])
