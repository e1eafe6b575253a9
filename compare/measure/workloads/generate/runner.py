"""A side that generates. Its calls are the later steps; the prompt's passes are turns apart."""

import statistics
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from compare.hosts.process import Pending, Process
from compare.measure.runners.forkserver import ForkServer
from compare.measure.runners.profiles import read_profile
from compare.measure.runners.runner import Instance, Profiled, Side, StartOptions
from compare.measure.runners.worker import Worker, WorkerRunner
from compare.models.decoders.layout import layout_of
from compare.models.decoders.prompts import tokens_of
from compare.records.metrics import PHASES
from compare.records.series import Series
from compare.worker import messages
from compare.worker.messages import Files, TurnTaken


class GeneratingRunner(WorkerRunner):
    def __init__(self, side: Side, server: ForkServer) -> None:
        super().__init__(side, server, helper=None)
        assert side.model.generate
        self.generation = side.model.generate
        self.prompt_s = 0.0  # a rough figure, as `inference_s` is of a later step

    def start(self, options: StartOptions) -> Instance:
        self.decoding = self.decoding or layout_of(self.side.model.path)
        return GeneratingWorker(self, options)

    def take_over(self, loaded: Worker, options: StartOptions) -> "GeneratingWorker":
        """Go on in a process that has loaded the same model for another row."""
        lender, worker = loaded.runner, GeneratingWorker(self, options, loaded.process)
        self.effective, self.traits, self.start_s = lender.effective, lender.traits, lender.start_s
        self.input_files = self.input_files or self.files_for(*tokens_of(self.generation))
        worker.values, worker.load_s = dict(loaded.values), loaded.load_s
        worker.make_first_call()
        del worker.values["first_inference"]  # it was not this process's first
        return worker

    def learn(self, described: messages.Description) -> None:
        self.effective, self.traits = described.effective, described.traits
        self.input_files = self.files_for(*tokens_of(self.generation))

    def files_for(self, prompt: np.ndarray, later: Sequence[int] | np.ndarray = ()) -> Files:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        for name, tokens in (("prompt", prompt), ("later", later)):
            np.save(folder / f"{name}.npy", np.asarray(tokens, np.int64))
        return {name: str(folder / f"{name}.npy") for name in ("prompt", "later")}


class GeneratingWorker(Worker):
    runner: GeneratingRunner

    def __init__(
        self, runner: GeneratingRunner, options: StartOptions, process: Process | None = None
    ) -> None:
        super().__init__(runner, replace(options, saves_outputs=False), process)
        self.steps_left = 0  # before it needs a pass over the prompt again

    @property
    def prompt_turns(self) -> list[Series]:
        return [turn for turn in self.turns if "first_token_ms" in turn]

    def answer_step(self, step: int, token: str | None) -> Files:
        """Run the coming step, on the token in that file or else on its seeded one."""
        folder, self.steps_left = tempfile.mkdtemp(dir=self.runner.folder), 0
        command = messages.Answer(step, folder, {"token": token} if token else None)
        return self.ask("inference", command, calls=1).outputs

    def pass_prompt(self, stage: str = "warm-up") -> TurnTaken:
        """Begin the sequence anew, and add no turn."""
        return self.ask(stage, self._prompt_turn(), calls=1)

    def take_prompt(self) -> None:
        taken = self.pass_prompt("inference")
        self._add_prompt(taken.series["call_ms"][0] / 1000)
        self.spans.append((taken.start, taken.end))

    def send_step(self) -> Pending[TurnTaken]:
        """A pass over the prompt: only those are long enough to slice."""
        return self.process.send("inference", self._prompt_turn())

    def add_sliced_turn(self, taken: TurnTaken, seconds: float) -> None:
        self._add_prompt(seconds)

    def warm_up(self, count: int) -> Series:
        """Run `count` later steps, or as many as the sequence has left."""
        turn = self._next_turn(count)
        return self.ask("warm-up", turn, turn.count).series

    def take_turn(self, count: int | None) -> None:
        if self.options.phase != "first_token":
            super().take_turn(count)
            return
        self.take_prompt()
        self.calls += 1

    def add_turn(self, series: Series) -> None:
        super().add_turn(series)
        turn = dict(self.turns.pop())
        del turn["warm_call_ms"]  # where steps are quick, several after a switch are still cold
        self.turns.append({"next_token_ms": turn["call_ms"][len(turn["call_ms"]) // 2 :], **turn})

    def _add_prompt(self, seconds: float) -> None:
        self.turns.append({"first_token_ms": [seconds * 1000]})
        self.timed_s += seconds

    def _prompt_turn(self) -> messages.TakeTurn:
        self.steps_left = self.runner.generation.new_tokens - 1
        return messages.TakeTurn(1, first=0)

    def _next_turn(self, count: int) -> messages.TakeTurn:
        if not self.steps_left:
            self.pass_prompt()
        first, count = (
            self.runner.generation.new_tokens - self.steps_left,
            min(count, self.steps_left),
        )
        self.steps_left -= count
        return messages.TakeTurn(count, first)

    def _profiled(self, files: messages.ProfileFiles) -> dict[str, Profiled]:
        sizes = [len(turn["call_ms"]) if "call_ms" in turn else 1 for turn in self.turns]
        whole, found = read_profile(files, sizes), {}
        for phase in PHASES:
            own = [at for at, turn in enumerate(self.turns) if f"{phase}_ms" in turn]
            nodes = [
                replace(node, phase=phase, sources={}, tensors=[], us=[]) for node in whole.nodes
            ]
            profile = replace(whole, nodes=nodes, turns=[whole.turns[at] for at in own])
            times = [ms for at in own for ms in self.turns[at][f"{phase}_ms"]]
            found[phase] = Profiled(profile, statistics.median(times), took_turns=True)
        return found


def generating_among(instances: Sequence[Instance]) -> list[GeneratingWorker]:
    return [each for each in instances if isinstance(each, GeneratingWorker)]
