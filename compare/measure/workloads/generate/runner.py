"""A side that generates. Its calls are the later steps, and each prompt's pass is a turn apart."""

import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from compare.hosts.process import Pending
from compare.measure.runners.forkserver import ForkServer
from compare.measure.runners.profiles import read_profile
from compare.measure.runners.runner import Profiled, Runner, Side, StartOptions
from compare.measure.runners.worker import Worker, WorkerRunner
from compare.models.decoders.layout import layout_of
from compare.models.decoders.prompts import tokens_of
from compare.records.metrics import phases
from compare.records.series import Series
from compare.worker import messages
from compare.worker.messages import Files, TurnTaken


class GeneratingRunner(WorkerRunner):
    def __init__(self, side: Side, server: ForkServer, helper: Runner | None) -> None:
        super().__init__(side, server, helper)
        assert side.model.generate
        self.generation = side.model.generate
        self.prompt_s = 0.0  # a rough time of the prompt's pass, as `inference_s` is of a step
        self._decoding: messages.Decoding | None = None

    def new_worker(self, options: StartOptions) -> Worker:
        self._decoding = self._decoding or layout_of(self.side.model.path)
        return GeneratingWorker(self, options)

    def load_command(self, options: StartOptions) -> messages.Load:
        return replace(super().load_command(options), decoding=self._decoding)

    def first_inputs(self) -> Files:
        return self.files_for(*tokens_of(self.generation))

    def files_for(self, prompt: np.ndarray, later: Sequence[int] | np.ndarray = ()) -> Files:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for name, tokens in (("prompt", prompt), ("later", later)):
            np.save(folder / f"{name}.npy", np.asarray(tokens, np.int64))
        return {name: str(folder / f"{name}.npy") for name in ("prompt", "later")}


class GeneratingWorker(Worker):
    """Its turns have the series `first_token_ms` or `next_token_ms`, and no `warm_call_ms`."""

    runner: GeneratingRunner
    typical_series = "next_token_ms"

    def __init__(self, runner: GeneratingRunner, options: StartOptions) -> None:
        super().__init__(runner, replace(options, saves_outputs=False))
        self.steps_left = 0  # before it needs a pass over the prompt again

    @property
    def prompt_turns(self) -> list[Series]:
        return [turn for turn in self.turns if "first_token_ms" in turn]

    def call_step(self, step: int, token: str | None) -> Files:
        """Run the coming step, on the token in that file or else on the step's seeded token."""
        folder, self.steps_left = tempfile.mkdtemp(dir=self.runner.folder), 0
        command = messages.Call(step, folder, {"token": token} if token else None)
        return self.ask("inference", command, calls=1).outputs

    def pass_prompt(self, stage: str = "warm-up") -> TurnTaken:
        """Begin the sequence anew, without adding a turn."""
        return self.ask(stage, self._prompt_command(), calls=1)

    def take_prompt(self) -> None:
        taken = self.pass_prompt("inference")
        self._add_prompt(taken.series["call_ms"][0] / 1000)
        self.spans.append((taken.start, taken.end))

    def take_steps(self, count: int | None) -> None:
        super().take_turn(count)

    def take_turn(self, count: int | None) -> None:
        """Take a turn of the phase in focus, which by default is the later steps."""
        if self.options.focus == "first_token":
            self.take_prompt()
            self.calls += 1
        else:
            self.take_steps(count)

    def send_sliced_turn(self) -> Pending[TurnTaken]:
        """Ask for a pass over the prompt, since only those are long enough to slice."""
        return self.process.send("inference", self._prompt_command())

    def add_sliced_turn(self, taken: TurnTaken, seconds: float) -> None:
        self._add_prompt(seconds)

    def warm_up(self, count: int) -> Series:
        """Run `count` later steps, or as many as the sequence has left."""
        turn = self.turn_command(count)
        return self.ask("warm-up", turn, turn.count).series

    def turn_command(self, count: int) -> messages.TakeTurn:
        if not self.steps_left:
            self.pass_prompt()
        first = self.runner.generation.new_tokens - self.steps_left
        count = min(count, self.steps_left)
        self.steps_left -= count
        return messages.TakeTurn(count, first)

    def derived_series(self, call_ms: Sequence[float]) -> Series:
        """Keep the later half of the steps. Where steps are quick, several are cold."""
        return {"next_token_ms": call_ms[len(call_ms) // 2 :]}

    def profiled_phases(self, files: messages.ProfileFiles) -> dict[str, Profiled]:
        sizes = [len(turn["call_ms"]) if "call_ms" in turn else 1 for turn in self.turns]
        whole, found = read_profile(files, sizes), {}
        for phase in phases():
            own = [at for at, turn in enumerate(self.turns) if f"{phase}_ms" in turn]
            nodes = [
                replace(node, phase=phase, sources={}, tensors=[], us=[]) for node in whole.nodes
            ]
            profile = replace(whole, nodes=nodes, turns=[whole.turns[at] for at in own])
            times = [ms for at in own for ms in self.turns[at][f"{phase}_ms"]]
            found[phase] = Profiled(profile, statistics.median(times), took_turns=True)
        return found

    def _add_prompt(self, seconds: float) -> None:
        self.turns.append({"first_token_ms": [seconds * 1000]})
        self.timed_s += seconds

    def _prompt_command(self) -> messages.TakeTurn:
        self.steps_left = self.runner.generation.new_tokens - 1
        return messages.TakeTurn(1, first=0)


def generating(workers: Sequence[Worker]) -> Sequence[GeneratingWorker]:
    """Give this workload's workers their own type, for the type checker."""
    return cast(Sequence[GeneratingWorker], workers)
