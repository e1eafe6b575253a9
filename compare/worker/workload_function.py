"""The workload of a user's function. Each call gets a request that has just been read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from . import runtime_python, user_code, workload_stream
from .messages import TurnTaken
from .watch.recorder import Recorder
from .watch.timer import Timer


class Steps(workload_stream.Steps):
    runtime: runtime_python.Runtime

    def take_turn(self, steps: Sequence[int]) -> TurnTaken:
        timer = self.runtime.watcher
        if not isinstance(timer, Timer):
            return super().take_turn(steps)
        timer.spans.clear()
        taken = super().take_turn(steps)
        taken.series.update(timer.series(sum(taken.series["call_ms"]), self.parallel > 1))
        return taken

    def call(self, step: int) -> tuple[float, dict[str, Any]]:
        with self.runtime.usage.noting_imports():
            called = super().call(step)
        if isinstance(recorder := self.runtime.watcher, Recorder):  # a worker ends by being killed
            recorder.write_counts()
        return called

    def feed(self, step: int) -> dict[str, Any]:
        files = self.supplied.get(step, self.inputs)
        return {name: user_code.read_request(path) for name, path in files.items()}
