"""The real reductions, sampler and judge, on made-up processes whose truth is known."""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from compare.analysis.model import judge_model
from compare.measure.readings import Observed, make_pair
from compare.measure.sampling import Sampler
from compare.records.jobs import ROLES, Job, Model
from compare.records.options import DEFAULT_MAX_PAIRS, Settings
from compare.records.results import ModelResult
from compare.records.rule import Rule
from compare.records.samples import Host, Pair, Record
from compare.records.series import Series
from compare.records.work import Work

WORKLOADS = ("repeat", "stream", "generate")
BUDGETS = range(1, DEFAULT_MAX_PAIRS + 1)
LOAD_NOISE = {"together": 0.2, "sliced": 0.025, "alone": 0.1}  # of one process, as measured
HOST = Host("simulated", "", "", 2, 1024)
MODELS = dict.fromkeys(ROLES, Model("model.onnx", check_outputs=False))


@dataclass(frozen=True)
class Truth:
    """A build, in multiples of one that takes 2 ms a call, 300 ms to load and 120 MiB."""

    latency: float = 1.0
    load: float = 1.0
    first_call_ms: float = 5.0
    startup: float = 1.0
    cpu: float = 1.0
    rss: float = 1.0
    leak: float = 0.0  # MiB a call
    stall_ms: float = 0.0  # for every 60 calls
    stall_chance: float = 0.0  # of 50 ms, in each call
    slow_mode: float = 0.0  # the chance that a process is ten times as slow


class Noise(NamedTuple):
    """A machine. Each function draws the log of one process's luck with that quantity."""

    speed: Callable[[random.Random], float]
    load: Callable[[random.Random], float] = lambda _: 0.0
    rss: Callable[[random.Random], float] = lambda rng: 0.064 * (rng.random() < 0.25)  # 8 MiB
    pause_chance: float = 0.005  # of a pause in a turn that the kernel does not show


def _usual(rng: random.Random) -> float:
    is_disturbed = rng.random() < 0.02
    return rng.gauss(0, 0.007) + rng.expovariate(1 / 0.005) + is_disturbed * rng.uniform(0.05, 0.3)


def _coin(gap: float, rest: float = 0.002) -> Callable[[random.Random], float]:
    return lambda rng: math.log1p(gap) * (rng.random() < 0.5) + rng.gauss(0, rest)


def _heavy(scale: float) -> Callable[[random.Random], float]:
    """Cauchy noise, which has no variance."""
    return lambda rng: max(-2.0, min(2.0, scale * math.tan(math.pi * (rng.random() - 0.5))))


def _unequal(rng: random.Random) -> Noise:
    spread = 0.003 * 30 ** rng.random()
    return Noise(*(lambda rng, s=share: rng.gauss(0, s * spread) for share in (1, 3, 1.5)))


# Each makes the noise of one model.
NOISES: dict[str, Callable[[random.Random], Noise]] = {
    "ordinary": lambda _: Noise(_usual),
    # These gaps are three thresholds wide, so luck can cancel a gross change exactly.
    "two-valued": lambda _: Noise(_coin(0.09), _coin(0.30), _coin(0.15)),
    "two-valued, far apart": lambda _: Noise(_coin(0.4), _coin(1.0), _coin(0.28)),
    "heavy-tailed": lambda _: Noise(_heavy(0.015), _heavy(0.05), _heavy(0.02)),
    "unequal spreads": _unequal,
    "host pauses": lambda _: Noise(_usual, pause_chance=0.15),
}
GROSS_CHANGES = {
    "latency": Truth(latency=1.09),
    "throughput": Truth(stall_ms=120 * 0.09 / 0.91),
    "load": Truth(load=1.3),
    "first_result": Truth(first_call_ms=5 + 0.75 * 305),
    "startup": Truth(startup=2.5),
    "cpu_time": Truth(cpu=1.75),
    "rss": Truth(rss=1.15),
    "rss_growth": Truth(leak=0.015),
}


def made_up_pair(
    rng: random.Random, truth: Truth, noise: Noise, work: Work, workload: str = "repeat"
) -> Pair:
    truths, calls = (Truth(), truth), (160 if work.is_long else 60) * work.timed
    turns = _turns(rng, truths, noise, calls, workload) if work.timed else ([], [])
    sides = {}
    for role, own, own_turns in zip(ROLES, truths, turns, strict=True):
        luck = rng.gauss(0, LOAD_NOISE[work.loading]) + noise.load(rng)
        values = {
            "load": 300 * own.load * math.exp(luck),
            "first_inference": own.first_call_ms * math.exp(rng.gauss(0, 0.1)),
            "rss": 120 * own.rss * math.exp(noise.rss(rng)) + rng.gauss(0, 0.3),
        }
        if work.fresh:
            values["startup"] = 170 * own.startup * math.exp(rng.gauss(0, 0.12))
        elif role == "target":  # a fork shares its parent's luck, which here is bad for the target
            values |= {"load": values["load"] * 1.03, "rss": values["rss"] + 4}
        at = [5, 20, 60]
        in_use = [100 + own.leak * each + rng.choice([0, 0.004, 0.05]) for each in at]
        memory = {"memory_at": at, "resident_mib": in_use} if work.timed else {}
        sides[role] = Observed(values, calls, own_turns, memory=memory, through_binding=True)
    return make_pair(sides, work)


def _turns(
    rng: random.Random, truths: tuple[Truth, Truth], noise: Noise, calls: int, workload: str
) -> tuple[list[Series], list[Series]]:
    """Make four turns, ABBA or BAAB, on a host that drifts. One entry stands for a turn's calls."""
    times = [
        2 * each.latency * math.exp(noise.speed(rng)) * (10 if rng.random() < each.slow_mode else 1)
        for each in truths
    ]
    turns: tuple[list[Series], list[Series]] = ([], [])
    speed, slope = rng.uniform(1, 2), rng.uniform(0.97, 1.03)
    for side in rng.choice([(0, 1, 1, 0), (1, 0, 0, 1)]):
        speed *= slope
        own, call_ms = truths[side], times[side] * speed
        wall_ms = (call_ms + speed * own.stall_ms / 60) * calls / 2
        if own.stall_chance:
            wall_ms += 50 * sum(rng.random() < own.stall_chance for _ in range(calls // 2))
        if rng.random() < noise.pause_chance:
            wall_ms += rng.uniform(10, 100)
        cpu_ms = call_ms * own.cpu * math.exp(rng.gauss(0, 0.05))
        turn = {"call_ms": [call_ms], "wall_ms": [wall_ms / (calls / 2)], "cpu_ms": [cpu_ms]}
        parts = {
            "repeat": {"warm_call_ms": 0.003},
            "stream": {"warm_call_ms": 0.005, "small_ms": 0.02, "large_ms": 0.01},
            "generate": {"next_token_ms": 0.005, "first_token_ms": 0.015},
        }[workload]
        own_series = {name: [call_ms * math.exp(rng.gauss(0, s))] for name, s in parts.items()}
        turns[side].append(turn | own_series)
    return turns


def sampled(
    measure: Callable[[Work], Pair], rule: Rule, reads_builds: bool = True
) -> Iterator[Record]:
    """Sample one model as a run does, and yield its record after each pair."""
    record = Record("m", "m", "m", MODELS, HOST)
    sampler = Sampler(Job("m", "m", "m", MODELS, {}, Settings(), rule), reads_builds)
    while work := sampler.next_work(record):
        sampler.add(record, measure(work))
        yield record


def judged(
    rng: random.Random, truth: Truth, noise: str, rule: Rule, workload: str = "repeat"
) -> ModelResult:
    """Return a model's result at the default budget."""
    own = NOISES[noise](rng)
    *_, record = sampled(lambda work: made_up_pair(rng, truth, own, work, workload), rule)
    return judge_model(record, rule)


def exit_codes(rng: random.Random, truth: Truth, noise: str, models: int) -> list[int]:
    """Return a run's exit code for each budget, which ends every model after that many pairs."""
    rule, codes = Rule().for_suite(models), [Counter[int]() for _ in BUDGETS]
    for number in range(models):
        own, workload = NOISES[noise](rng), rng.choice(WORKLOADS)

        def measure(work: Work, own: Noise = own, workload: str = workload) -> Pair:
            return made_up_pair(rng, truth, own, work, workload)

        seen = [
            int(judge_model(record, rule).exit_code)
            for record in sampled(measure, rule, reads_builds=number == 0)
        ]
        for budget, counts in zip(BUDGETS, codes, strict=True):
            counts[seen[min(budget, len(seen)) - 1]] += 1
    return [next(code for code in (1, 3, 4, 0) if counts[code]) for counts in codes]


def rates(truth: Truth, noise: str, models: int, runs: int, seed: int = 0) -> dict[str, int]:
    """Count the runs that exit 1 and that exit 0, each at the budget where that is commonest."""
    rng = random.Random(f"{seed} {noise} {models}")
    by_budget = list(
        zip(*(exit_codes(rng, truth, noise, models) for _ in range(runs)), strict=True)
    )
    return {
        "runs": runs,
        "exit_1": max(codes.count(1) for codes in by_budget),
        "exit_0": max(codes.count(0) for codes in by_budget),
        "exit_0_by_default": by_budget[-1].count(0),
    }
