"""The workload of a generation: step 0 is the prompt's pass, and each later one takes a token.

Steps come in order from 0 on, since each needs the cache that the last one left.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from .adapter import Adapter
from .messages import Begin, Series, TurnTaken
from .workload import Workload


class Steps(Workload):
    def __init__(self, runtime: Adapter, begin: Begin) -> None:
        super().__init__(runtime, begin)
        prompt, later = np.load(self.inputs["prompt"]), np.load(self.inputs["later"])
        self.tokens = [prompt, *later[:, None]]
        self.decoder = runtime.decoder(len(prompt) + len(later) + 1)

    def take_turn(self, steps: Sequence[int]) -> TurnTaken:
        if steps[0] == 0:
            self.decoder.reset()
        return super().take_turn(steps)

    def run(self, steps: Sequence[int]) -> Series:
        times, clock = [], time.perf_counter_ns
        with self.meter.running():
            for step in steps:
                start = clock()
                self.decoder.step(self.tokens[step])
                times.append(((clock() - start) or 1) / 1e6)
        return {"call_ms": times}

    def call(self, step: int) -> tuple[float, dict[str, Any]]:
        if step == 0:
            self.decoder.reset()
        given = self.supplied.get(step)
        tokens = np.load(given["token"]) if given else self.tokens[step]
        start = time.perf_counter()
        outputs = self.decoder.call(tokens)
        return (time.perf_counter() - start) * 1000, {"fed": tokens[-1:], **outputs}
