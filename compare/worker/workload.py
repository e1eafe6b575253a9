"""What a workload has to provide, and the timing of one turn of it."""

from __future__ import annotations

import gc
import importlib
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from . import system
from .adapter import Adapter
from .messages import Files, Series, TurnTaken
from .registry import WORKLOADS


class Workload(ABC):
    """What a process does with a loaded model, as numbered steps.

    Step N must be the same work in every process, whatever ran before it.
    """

    parallel = 1  # how many steps `run` keeps in flight

    def __init__(self, runtime: Adapter, inputs: Files) -> None:
        self.runtime, self.inputs = runtime, inputs

    @abstractmethod
    def run(self, steps: Sequence[int]) -> Series:
        """Run the steps, and return when none is in flight. `call_ms` has each one's time."""

    @abstractmethod
    def answer(self, step: int) -> tuple[float, dict[str, Any]]:
        """Run one step on its own. Returns its milliseconds, and its outputs by name."""


def create(name: str, runtime: Adapter, inputs: Files) -> Workload:
    return importlib.import_module("." + WORKLOADS[name], __package__).Steps(runtime, inputs)


def take_turn(workload: Workload, steps: Sequence[int]) -> TurnTaken:
    """Run the steps. The turn's wall time and what it used are added to the workload's series."""
    gc.disable()
    before = system.counters()
    start, timer = system.shared_clock(), time.perf_counter()
    series = workload.run(steps)
    wall_ms, end = (time.perf_counter() - timer) * 1000, system.shared_clock()
    used = {name: [value - before[name]] for name, value in system.counters().items()}
    gc.enable()
    return TurnTaken(start, end, {**series, **used, "wall_ms": [wall_ms]})
