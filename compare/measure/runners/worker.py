"""One build running one model."""

import statistics
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from compare.hosts.process import Process, Reply
from compare.measure.runners.forkserver import Launcher
from compare.records.jobs import Model, Role
from compare.records.samples import Reading, Turn, rounded


@dataclass
class Side:
    """What every process of one side shares, some of it learnt from the first."""

    role: Role
    launcher: Launcher
    model: Model
    log: Path
    scratch: Path
    timeout_s: float
    inputs: dict[str, str] | None = None
    effective: dict[str, str] = field(default_factory=dict)
    outputs: dict[str, str] | None = None
    requests: int = 1
    inference_s: float | None = None  # a rough figure, to size the turns by
    needs_warm_up: bool = True
    can_slice: bool = False  # its inference is long, and waits for nothing but the CPU
    starts_cold: bool = False  # its first inference after a switch is plainly slow


class Worker:
    """One process of a side, and what it has measured."""

    def __init__(self, side: Side, fresh: bool) -> None:
        self.side = side
        forked = None if fresh else side.launcher.fork(side.log)
        self.fresh = forked is None
        self.process: Process = forked or side.launcher.spawn(side.log)
        self.metrics: dict[str, float] = {}
        self.load_s = 0.0
        self.turns: list[Turn] = []
        self._timed_ms: list[float] = []
        self._used: Counter[str] = Counter()

    def wait_until_ready(self) -> None:
        if self.fresh:
            self.process.reply(self.side.launcher.start_s)
        self.process.send("start", "open", setup=self.side.launcher.setup_for(self.side.model))
        self.process.reply(self.side.launcher.start_s)
        self.process.freeze()

    def call(self, stage: str, op: str, extra_s: float = 0.0, **arguments: Any) -> Reply:
        """Run for one request. The rest of the time it is frozen, since idle threads spin."""
        self.process.thaw()
        self.process.send(stage, op, **arguments)
        reply = self.process.reply(self.side.timeout_s + extra_s)
        self.process.freeze()
        return reply

    def infer(self, count: int, stage: str = "inference") -> Reply:
        return self.call(stage, "turn", 2 * count * (self.side.inference_s or 0), count=count)

    def add_turn(self, reply: Reply, skip_first: bool) -> None:
        times = [max(ns, 1) / 1e6 for ns in reply["ns"][skip_first:]]
        self.turns.append(Turn(len(reply["ns"]), reply["wall_ms"], statistics.median(times)))
        self._timed_ms += times
        self._used.update(reply["used"])

    @property
    def measured(self) -> tuple[int, float]:
        """Inferences and seconds so far."""
        return sum(t.count for t in self.turns), sum(t.wall_ms for t in self.turns) / 1000

    def reading(self) -> Reading:
        metrics = self.metrics | (self._speed() if self.turns else {})
        turns = [Turn(t.count, rounded(t.wall_ms), rounded(t.median_ms)) for t in self.turns]
        return Reading({name: rounded(value) for name, value in metrics.items()}, turns)

    def _speed(self) -> dict[str, float]:
        count, seconds = self.measured
        times = np.array(self._timed_ms)
        per_inference = {
            name: used / count for name, used in self._used.items() if name != "cpu_ms"
        }
        return per_inference | {
            "latency": float(np.median(times)),
            "latency_avg": float(times.mean()),
            "latency_min": float(times.min()),
            "latency_p95": float(np.percentile(times, 95)),
            "throughput": count / seconds,
            "cpu": self._used["cpu_ms"] / seconds / 10,
        }
