"""Brings the JSON of older formats up to today's, in memory. Files are never rewritten.

A migrated run keeps the figures that it had, since its sampling stopped on those.
"""

import itertools
import math
import statistics
from collections.abc import Callable
from typing import Any

from compare.records.samples import FORMAT

Json = dict[str, Any]
Migration = Callable[[Json], Json]

_GATES_OF_1 = {"throughput", "load", "rss", "outputs"}  # by default, beside the main metric
_BORROWED_BELOW_IN_1 = 4  # pairs; with more, a model went by its own spread alone
_LIMITS_OF_1 = ("no reply within", "killed by SIGKILL", "printed over")
_BLOCK_OF_1 = 20  # inferences; throughput was a median over blocks of this many


def format_of(data: Json) -> int:
    return data.get("format", 1)  # the samples of format 1 did not say


def migrated(data: Json, migrations: dict[int, Migration]) -> Json:
    for version in range(format_of(data), FORMAT):
        data = migrations[version](data) | {"format": version + 1}
    return data


def _run_from_1(run: Json) -> Json:
    rule = run["rule"]
    is_default = set(rule["gates"]) == {run["settings"]["mode"], *_GATES_OF_1}
    return run | {"rule": rule | {"named_gates": [] if is_default else rule["gates"]}}


def _record_from_1(record: Json) -> Json:
    readings, pairs = record.get("readings", {}), record.get("pairs", [])
    learnt = {
        name: spread
        for name, spread in record.get("learnt", {}).items()
        if sum(name in pair["ref"]["metrics"] for pair in pairs) < _BORROWED_BELOW_IN_1
    }
    for holder in (*record.get("models", {}).values(), record.get("outputs", {})):
        if holder.get("tolerance", 0) is None:  # an unset one was left out
            holder["tolerance"] = math.inf
    for failure in record.get("failures", []):
        failure["hit_limit"] = failure["message"].startswith(_LIMITS_OF_1)
    return record | {
        "metrics_version": 1,
        "learnt": learnt,
        "pairs": [_pair_from_1(pair) for pair in pairs],
        "readings": {role: list(map(_reading_from_1, each)) for role, each in readings.items()},
    }


def _reading_from_1(reading: Json) -> Json:
    calls = sum(turn["count"] for turn in reading.get("turns", []))
    return reading | {"calls": calls, "resolution": reading.get("steps", {})}


def _pair_from_1(pair: Json) -> Json:
    ref, target = _reading_from_1(pair["ref"]), _reading_from_1(pair["target"])
    if not pair.get("fresh", True):  # a fork's peak lacked some of the libraries, and never counted
        for side in (ref, target):
            side["metrics"] = {name: v for name, v in side["metrics"].items() if name != "rss"}
    work = {
        "fresh": pair.get("fresh", True),
        "loading": pair.get("loading", "alone"),
        "timed": True,  # even one without turns counted for every metric that it had
        "calls": min(ref["calls"], target["calls"]),
    }
    rounds = list(zip(ref.get("turns", []), target.get("turns", []), strict=False))
    ratios = _ratios_of_1(rounds) if rounds else {}
    return pair | {"ref": ref, "target": target, "work": work, "ratios": ratios}


def _ratios_of_1(rounds: list[tuple[Json, Json]]) -> dict[str, float]:
    def rate(turns: tuple[Json, ...]) -> float:
        return sum(turn["count"] for turn in turns) / sum(turn["wall_ms"] for turn in turns)

    size = math.ceil(_BLOCK_OF_1 / min(turn["count"] for turn in rounds[0]))
    count = max(1, len(rounds) // size)
    edges = [index * len(rounds) // count for index in range(count + 1)]
    blocks = [zip(*rounds[start:end], strict=True) for start, end in itertools.pairwise(edges)]
    ratios = {
        "latency": [target["median_ms"] / ref["median_ms"] for ref, target in rounds],
        "throughput": [rate(target) / rate(ref) for ref, target in blocks],
    }
    return {name: math.exp(statistics.median(map(math.log, each))) for name, each in ratios.items()}


# By the format that each starts from.
RUN_MIGRATIONS: dict[int, Migration] = {1: _run_from_1, 2: dict}
RECORD_MIGRATIONS: dict[int, Migration] = {1: _record_from_1, 2: dict}
