"""Trials of `builtin:ops`: between two releases, and against an unlike twin."""

import json
import random
import statistics
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import twins
from benchmarks.common import ROOT, slowdown, timed
from benchmarks.peers import Row
from benchmarks.tables import table
from compare.builds.environments import environment_for
from compare.builtin.ops.cases import cases_at
from compare.models.fetch import Fetcher
from compare.models.graphs import read_graph
from compare.models.inputs import make_inputs
from compare.records.jobs import InputRule, Model

OPTIONS = ["--models", "builtin:ops", "--threshold", "10%", "--set", "threads=1", "--jobs", "2"]
KNOWN = ("onnxruntime==1.20.0", "onnxruntime==1.21.0")  # users reported LRN and ThresholdedRelu
NEWEST = [
    ("onnxruntime==1.31.1", "onnxruntime==1.32.0"),
    ("openvino==2026.4.1", "openvino==2026.5.1"),
]
CONFIRMED, PLAIN_RUNS = 10, 9
PLAIN_TIMER = Path(__file__).with_name("plain_timer.py")
VERDICTS = ["regressed", "failed", "improved", "fixed", "inconclusive", "unchanged"]


def schedule() -> Iterator[tuple[str, dict[str, Any]]]:
    for ref, target in (KNOWN, ("onnxruntime", "its unlike twin"), *NEWEST):
        yield "operators", {"ref": ref, "target": target}


def operators(ref: str, target: str) -> list[Row]:
    if "==" in ref:
        models, seconds = _sweep(ref, target)
    else:
        with twins.twin_of(ref, [], "disk") as (own, _), tempfile.TemporaryDirectory() as folder:
            configs = [Path(folder, f"{role}.yaml") for role in ("ref", "target")]
            for config, keys in zip(configs, ({}, own), strict=True):
                config.write_text(json.dumps({"runtime": ref} | keys))
            models, seconds = _sweep(*configs)
    slower = [each for each in models if _is_slower(each)]
    chosen = random.Random(0).sample(slower, CONFIRMED) if (ref, target) == KNOWN else []
    return [
        {
            "s": seconds,
            "counts": Counter(each["verdict"] for each in models),
            "findings": [_finding(e) for e in models if e["verdict"] in ("regressed", "failed")],
            "plain": [[e["name"], slowdown(e), _plain_slowdown(e["source"])] for e in chosen],
        }
    ]


def _sweep(ref: object, target: object) -> tuple[list[dict[str, Any]], float]:
    """The builds are installed, and the cases made, before the clock starts."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "compare", "--ref", ref, "--target", target, *OPTIONS]
        timed([*command, "-f", "Abs_f32", "-o", f"{folder}/first"], (0, 1, 4), ROOT)
        _, seconds = timed([*command, "-o", f"{folder}/run"], (0, 1, 3, 4), ROOT)
        return json.loads(Path(folder, "run/report.json").read_text())["models"], seconds


def _is_slower(model: dict[str, Any]) -> bool:
    return model["metrics"].get("latency", {}).get("verdict") == "regressed"


def _finding(model: dict[str, Any]) -> list[Any]:
    """Its operator, how bad it is, and that in words."""
    case = model["name"].removeprefix(model["operator"] + "_")
    if model["error"]:
        side = (
            "both fail"
            if model["error"]["side"] == "both"
            else f"the {model['error']['side']} fails"
        )
        return [model["operator"], 1e9, f"{case}: {side}"]
    if model["outputs"]["verdict"] == "differ":
        return [model["operator"], 1e9, f"{case}: other outputs"]
    if _is_slower(model):
        return [model["operator"], slowdown(model), f"{case}: {slowdown(model):+.0f}%"]
    worse = [name for name, each in model["metrics"].items() if each["verdict"] == "regressed"]
    gated = next(name for name in ("throughput", "load", "rss", "rss_growth") if name in worse)
    return [model["operator"], 0, f"{case}: {gated}"]


def _plain_slowdown(source: str) -> float:
    """In percent: the median over runs of a plain timer, on each release in turn."""
    (case,) = cases_at(source, "")
    path = Fetcher().local_file(source)
    rules = {name: InputRule(range=tuple(ends)) for name, ends in case.ranges.items()}
    fed = make_inputs(Model(path, inputs=rules), read_graph(path).inputs)
    pythons = [environment_for([each], None, ["numpy"]).python for each in KNOWN]
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **{name: each.values for name, each in fed.items()})
        runs = [
            [
                float(timed(["taskset", "-c", 0, each, PLAIN_TIMER, path, file.name])[0])
                for each in pythons
            ]
            for _ in range(PLAIN_RUNS)
        ]
    return 100 * (statistics.median(target / ref for ref, target in runs) - 1)


def _tables(frame: pd.DataFrame) -> str:
    counts = [
        [
            *(run.ref, run.target.rpartition("==")[2]),
            sum(run.counts.get(each, 0) for each in VERDICTS),
            *(run.counts.get(each, 0) for each in VERDICTS),
            f"{run.s / 60:.1f} min",
        ]
        for run in frame.itertuples()
    ]
    plain = [
        [name, f"{ours:+.0f}%", f"{theirs:+.0f}%"]
        for run in frame.itertuples()
        for name, ours, theirs in sorted(run.plain)
    ]
    parts = [
        table(f"ref|target|cases|{'|'.join(VERDICTS)}|time", counts, words=2),
        f"Ten of the first row's slower cases, drawn at random, beside {PLAIN_RUNS} runs of a "
        "plain timer on each release in turn:",
        table("case|compare-perf|plain timer", plain),
    ]
    for run in frame.itertuples():
        if (run.ref, run.target) in NEWEST and run.findings:
            parts += [f"From {run.ref} to {run.target}:", _by_operator(run.findings)]
    return "\n\n".join(parts)


def _by_operator(findings: list[list[Any]]) -> str:
    counts, rows = Counter(operator for operator, _, _ in findings), {}
    for operator, _, words in sorted(findings, key=lambda each: -each[1]):
        rows.setdefault(operator, [operator, words, counts[operator]])
    return table("operator|its worst case|cases", list(rows.values()), words=2)


TRIALS = {"operators": operators}
TABLES = {"operators": _tables}
