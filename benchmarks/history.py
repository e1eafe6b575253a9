"""Histories whose noise is drawn from real comparisons of identical builds."""

import math

import numpy as np
import pandas as pd

from benchmarks.common import compare_perf, network
from benchmarks.peers import Row
from benchmarks.tables import table
from compare.history.records import Finding, MetricHistory, PastRun, Point
from compare.history.trends import trend

RUNS, SERIES = 60, 1000
STEP = {37: 0.05}
CREEP = dict.fromkeys(range(20, 32), 0.01)
POINTS, NIGHTS = 0.02, 2  # how far off a finding's size and each of its ends may be


def trends() -> list[Row]:
    files = [network(name, "onnxruntime") for name in ("chain", "squeezenet", "shufflenet")] * 6
    models, _ = compare_perf({"runtime": "onnxruntime"}, [(file, file) for file in files])
    seen = [model["metrics"]["latency"] for model in models]
    noise = np.array([(math.log(each["ratio"]), each["error"]) for each in seen])
    rng, rows = np.random.default_rng(0), []

    def findings(rises: dict[int, float], moving: bool) -> list[Finding]:
        truth = np.log1p([rises.get(night, 0.0) for night in range(RUNS)])
        drawn = noise[rng.integers(len(noise), size=RUNS)]
        ratios = (truth if moving else np.cumsum(truth)) + drawn[:, 0] * rng.choice([-1, 1], RUNS)
        nights = [PastRun("", "", "", str(i - 1) if moving else "", str(i)) for i in range(RUNS)]
        points = [Point(i, ratios[i], drawn[i, 1], False) for i in range(RUNS)]
        return trend(MetricHistory("", "", "latency", math.log1p(0.03), points), nights).findings

    for moving in (False, True):
        row: Row = {"moving": moving, "noise": 100 * float(np.sqrt(np.mean(noise[:, 0] ** 2)))}
        for kind, rises in (("step", STEP), ("creep", CREEP)):
            row[kind] = sum(_is_right(findings(rises, moving), kind, rises) for _ in range(SERIES))
        rows.append(row | {"false": sum(bool(findings({}, moving)) for _ in range(SERIES))})
    return rows


def _is_right(findings: list[Finding], kind: str, rises: dict[int, float]) -> bool:
    if [each.kind for each in findings] != [kind]:
        return False
    (found,), size = findings, math.prod(1 + rise for rise in rises.values())
    nights = max(abs(found.first - min(rises)), abs(found.last - max(rises)))
    return abs(math.exp(found.change) - size) <= POINTS and nights <= NIGHTS * (kind == "creep")


def figures(frame: pd.DataFrame) -> str:
    rows = [
        ["moves" if run.moving else "stays", f"{run.noise:.2f}%"]
        + [f"{count / SERIES:.1%}" for count in (run.step, run.creep, run.false)]
        for run in frame.itertuples()
    ]
    return table("the ref|noise a run|a step of 5%|12 nights of 1%|flat, with a finding", rows)
