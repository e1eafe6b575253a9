"""Each method compares the ref with every planted target, by its own rule and at 3%."""

import json
import math
import re
import shlex
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.common import BIN, chain, compare_perf, slowdown, timed

PLANTED = (0, 0, 2, 5, 10)
THRESHOLD = 3
WORKLOAD = Path(__file__).with_name("workload.py")
Row = dict[str, object]


def _row(planted: int, read: float, own_rule: bool, seconds: float) -> Row:
    return {"planted": planted, "read": read, "at_3": own_rule and read > THRESHOLD, "s": seconds}


def ours() -> list[Row]:
    pairs = [(chain(0), chain(planted)) for planted in PLANTED]
    models, seconds = compare_perf({"runtime": "openvino"}, pairs, "--nodes", "none")
    start_up = (seconds - sum(model["seconds"] for model in models)) / len(models)
    return [
        _row(planted, slowdown(model), model["verdict"] == "regressed", model["seconds"] + start_up)
        for planted, model in zip(PLANTED, models, strict=True)
    ]


def benchmark_app_once(model: str) -> tuple[float, float]:
    """The median in ms, and the wall time."""
    output, seconds = timed([BIN / "benchmark_app", "-m", model, "-t", 1, "-hint", "latency"])
    median = re.search(r"Median:\s+([\d.]+) (ms|us)", output)
    assert median, output
    return float(median[1]) / (1000 if median[2] == "us" else 1), seconds


def benchmark_app() -> list[Row]:
    """It has no rule, so its own is that slower is slower."""
    (ref, ref_s), *targets = (benchmark_app_once(chain(each)) for each in (0, *PLANTED))
    return [
        _row(planted, 100 * (ms / ref - 1), ms > ref, ref_s + seconds)
        for planted, (ms, seconds) in zip(PLANTED, targets, strict=True)
    ]


def hyperfine() -> list[Row]:
    """Its summary gives a ratio and a deviation; slower is a ratio more than that above 1."""
    with tempfile.TemporaryDirectory() as folder:
        commands = [
            shlex.join([sys.executable, str(WORKLOAD), "hyperfine", chain(each)])
            for each in (0, *PLANTED)
        ]
        timed(["hyperfine", "-N", "--export-json", f"{folder}/times.json", *commands])
        ref, *targets = json.loads(Path(folder, "times.json").read_text())["results"]
    rows = []
    for planted, target in zip(PLANTED, targets, strict=True):
        ratio = target["mean"] / ref["mean"]
        deviation = ratio * math.hypot(*(each["stddev"] / each["mean"] for each in (ref, target)))
        seconds = sum(ref["times"] + target["times"])
        rows.append(_row(planted, 100 * (ratio - 1), ratio - deviation > 1, seconds))
    return rows


def pyperf() -> list[Row]:
    """`compare_to` says "slower" where its t-test finds it significant."""
    import pyperf as library

    with tempfile.TemporaryDirectory() as folder:
        runs = []
        for index, each in enumerate((0, *PLANTED)):
            file = f"{folder}/{index}.json"
            command = [sys.executable, WORKLOAD, "pyperf", chain(each)]
            _, seconds = timed([*command, "--fast", "--copy-env", "--quiet", "-o", file])
            runs.append((file, library.Benchmark.load(file).mean(), seconds))
        (ref_file, ref, ref_s), rows = runs[0], []
        for planted, (file, mean, seconds) in zip(PLANTED, runs[1:], strict=True):
            said, _ = timed([sys.executable, "-m", "pyperf", "compare_to", ref_file, file])
            rows.append(_row(planted, 100 * (mean / ref - 1), "slower" in said, ref_s + seconds))
    return rows


METHODS: dict[str, Callable[[], list[Row]]] = {
    "compare-perf": ours,
    "benchmark_app": benchmark_app,
    "hyperfine": hyperfine,
    "pyperf": pyperf,
}
