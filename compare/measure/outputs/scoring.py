"""Scores both sides' outputs with the user's own function, in one build's Python."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from compare.errors import Error
from compare.hosts.process import SideFailed
from compare.measure.runners.forkserver import ForkServer
from compare.measure.runners.runner import Runner
from compare.measure.runners.worker import WorkerRunner
from compare.models.arrays import Arrays, read_arrays, write_arrays
from compare.models.request_values import write_request
from compare.records.jobs import ROLES, Build, Job, Model, Role, judging_model
from compare.records.outputs import Outputs, Score
from compare.records.requests import Request
from compare.worker import messages
from compare.worker.registry import KINDS

DEFAULT_MAX_FALL = 0.01


def check_score(model: Model, build: Build) -> None:
    """Raise Error if an entry's score, or its tolerance for one, would check nothing."""
    if model.max_score_fall is not None and not model.score:
        raise Error("`tolerance` has score, and there is none; add --score FILE.py:FUNCTION")
    if model.score and KINDS[build.runtime].is_tool:
        raise Error(f"{build.runtime} is a tool, which gives no outputs to score; use the runtime")
    if model.score and not model.check_outputs:
        raise Error("`score` would do nothing beside `check_outputs: false`; remove one of them")


class Scorer:
    """Keeps each request and both sides' outputs in `folder`, if the model has a score."""

    def __init__(self, job: Job, model: Model, runners: Sequence[Runner], folder: Path) -> None:
        self._job, self._model, self._folder = job, model, folder
        self._runner = next((each for each in runners if isinstance(each, WorkerRunner)), None)
        self._requests: list[str] = []
        self._outputs: dict[Role, list[str]] = {role: [] for role in ROLES}

    def add(self, request: Request | None, ref: Arrays, target: Arrays) -> None:
        if not self._model.score:
            return
        stem = self._folder / str(len(self._requests))
        model = request.applied_to(self._model) if request else self._model
        if self._runner and not (isinstance(model.inputs, str) or model.is_function):
            fed = self._runner.files_of([request])[0] if request else self._runner.input_files
            generated = {name: read_arrays(path)["arr_0"] for name, path in (fed or {}).items()}
            model = replace(model, inputs=str(write_arrays(stem.with_suffix(".npz"), generated)))
        self._requests.append(write_request(model, stem.with_suffix(".json")))
        for role, arrays in zip(ROLES, (ref, target), strict=True):
            self._outputs[role].append(str(write_arrays(stem.with_suffix(f".{role}.npz"), arrays)))

    def added_to(self, outputs: Outputs) -> Outputs:
        """Add the scores. Outputs that have a problem are incomplete, and are not scored."""
        if not self._model.score:
            return outputs
        limit = judging_model(self._job.models).max_score_fall
        outputs = replace(outputs, max_score_fall=DEFAULT_MAX_FALL if limit is None else limit)
        if outputs.problem:
            return outputs
        with self._server() as server:
            try:
                ref = self._score("ref", server)
            except SideFailed as failed:
                return replace(outputs, problem=f"the score failed on the ref's outputs: {failed}")
            for name in (name for name, value in ref.items() if not math.isfinite(value)):
                return replace(
                    outputs, problem=f"the ref's score {name} is {ref[name]}; correct it"
                )
            try:
                target = self._score("target", server)
            except SideFailed as failed:
                if failed.kind == "limit":
                    return replace(outputs, problem=f"the target was not scored: {failed}")
                target, outputs = {}, replace(outputs, score_error=str(failed))
        numbers = {name: value for name, value in target.items() if math.isfinite(value)}
        return replace(outputs, scores={n: Score(v, numbers.get(n)) for n, v in ref.items()})

    @contextlib.contextmanager
    def _server(self) -> Iterator[ForkServer]:
        if self._runner:
            yield self._runner.server
        else:  # both sides are stored
            ours = ForkServer("ref", Build("python", "ours"), self._job.settings, self._folder)
            with contextlib.closing(ours):
                yield ours

    def _score(self, role: Role, server: ForkServer) -> dict[str, float]:
        """Score a side in a process of its own, so that neither call can affect the other."""
        path, function = str(self._model.score), str(self._model.score_function)
        log = self._runner.side.log if self._runner else self._folder / "log"
        command = messages.Score(
            path, function, self._requests, self._outputs[role], self._outputs["ref"]
        )
        importing = server.spawn(log)
        with contextlib.closing(importing.process) as process:
            importing.wait(server.start_s)
            return process.send("outputs", command).wait(self._job.settings.timeout_s).scores
