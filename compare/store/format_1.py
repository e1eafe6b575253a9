"""Migrates a run of format 1 to format 2, keeping the figures that its sampling stopped on."""

import itertools
import math
import statistics
from typing import Any

Json = dict[str, Any]

_GATES = {"throughput", "load", "rss", "outputs"}  # by default, beside the main metric
_BORROWED_BELOW = 4  # with fewer pairs than this, a model used the pooled spread
_BORROWED_DF = 6
_TRIM = 0.2  # of the pairs, at each end
_LIMITS = ("no reply within", "killed by SIGKILL", "printed over")
_BLOCK = 20  # inferences; throughput was a median over blocks of this many


def migrated_run(run: Json) -> Json:
    rule = run["rule"]
    is_default = set(rule["gates"]) == {run["settings"]["mode"], *_GATES}
    return run | {"rule": rule | {"named_gates": [] if is_default else rule["gates"]}}


def migrated_record(record: Json) -> Json:
    readings, pairs = record.get("readings", {}), record.get("pairs", [])
    for holder in (*record.get("models", {}).values(), record.get("outputs", {})):
        if holder.get("tolerance", 0) is None:  # null stood for infinity
            holder["tolerance"] = math.inf
    for failure in record.get("failures", []):
        failure["hit_limit"] = failure["message"].startswith(_LIMITS)
    return record | {
        "metrics_version": 1,
        "pairs": [_pair(pair) for pair in pairs],
        "readings": {role: list(map(_reading, each)) for role, each in readings.items()},
    }


def _reading(reading: Json) -> Json:
    calls = sum(turn["count"] for turn in reading.get("turns", []))
    return reading | {"calls": calls, "resolution": reading.get("steps", {})}


def _pair(pair: Json) -> Json:
    ref, target = _reading(pair["ref"]), _reading(pair["target"])
    if not pair.get("fresh", True):  # a fork's peak lacked some libraries, and was never used
        for side in (ref, target):
            side["metrics"] = {name: v for name, v in side["metrics"].items() if name != "rss"}
    work = {
        "fresh": pair.get("fresh", True),
        "loading": pair.get("loading", "alone"),
        "timed": True,  # format 1 used every reading, even from a pair without turns
        "calls": min(ref["calls"], target["calls"]),
    }
    rounds = list(zip(ref.get("turns", []), target.get("turns", []), strict=False))
    ratios = _ratios(rounds) if rounds else {}
    return pair | {"ref": ref, "target": target, "work": work, "ratios": ratios}


def _ratios(rounds: list[tuple[Json, Json]]) -> dict[str, float]:
    def rate(turns: tuple[Json, ...]) -> float:
        return sum(turn["count"] for turn in turns) / sum(turn["wall_ms"] for turn in turns)

    size = math.ceil(_BLOCK / min(turn["count"] for turn in rounds[0]))
    count = max(1, len(rounds) // size)
    edges = [index * len(rounds) // count for index in range(count + 1)]
    blocks = [zip(*rounds[start:end], strict=True) for start, end in itertools.pairwise(edges)]
    ratios = {
        "latency": [target["median_ms"] / ref["median_ms"] for ref, target in rounds],
        "throughput": [rate(target) / rate(ref) for ref, target in blocks],
    }
    return {name: math.exp(statistics.median(map(math.log, each))) for name, each in ratios.items()}


def likely_df(pairs: int) -> int:
    """Return an interval's degrees of freedom, which the reports of format 1 did not give."""
    if pairs < _BORROWED_BELOW:
        return pairs - 1 + _BORROWED_DF
    return pairs - 2 * int(_TRIM * pairs) - 1
