"""Paced requests and sweeps: each beside the plain way to get the same answer."""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pandas as pd
from onnx import helper

from benchmarks.common import chain, compare_perf, timed
from benchmarks.peers import Row
from benchmarks.tables import out_of, table
from compare.config.cache import cache_folder

RATE = 4
RUNS = 20
SPINNING = "session.intra_op.allow_spinning"
MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
GRID = {  # every combination of what `auto` tries on two CPUs
    "threads": "1,2",
    "options.graph_optimization_level": "all,extended",
    f"options.{SPINNING}": "1,0",
    "options.session.dynamic_block_base": "0,4",
}
PLAIN_LOOP = f"""
import sys, time, numpy as np, onnxruntime as ort
options = ort.SessionOptions()
options.add_session_config_entry("{SPINNING}", sys.argv[2])
session, x = ort.InferenceSession(sys.argv[1], options), np.ones((128, 384), "f")
for call in range(-4, 20):
    start = time.process_time() if call <= 0 else start
    session.run(None, {{"x": x}})
    time.sleep(1 / {RATE})
print(1000 * (time.process_time() - start) / 20)
"""


def schedule() -> Iterator[tuple[str, dict[str, Any]]]:
    yield from (("paced", {"run": run}) for run in range(RUNS + 1))
    yield from (("sweep", {"run": run}) for run in range(RUNS + 1))


def paced(run: int) -> list[Row]:
    """Run 0 switches spinning on. The others compare identical builds."""
    model, build, options = _dense_pair(), {"runtime": "onnxruntime"}, ("--rate", str(RATE))
    if run:
        (found,), seconds = compare_perf(build, [(model, model)], *options, is_identical=True)
        return [{"exit_code": found["exit_code"], "pairs": found["pairs"], "s": seconds}]

    def plain(spins: int) -> float:
        return float(timed([sys.executable, "-c", PLAIN_LOOP, model, spins])[0])

    before = plain(0), plain(1)
    quiet = build | {"options": {SPINNING: 0}}
    (found,), _ = compare_perf(quiet, [(model, model)], *options, target={"options": {}})
    ours, after = found["metrics"]["cpu_time"], (plain(0), plain(1))
    return [
        {"ours_ms": ours[role], "plain_ms": statistics.fmean([before[at], after[at]])}
        for at, role in enumerate(("ref", "target"))
    ]


def sweep(run: int) -> list[Row]:
    """Run 0 sweeps MiniLM. The others sweep a variable that nothing reads."""
    if run:
        found, _ = _sweep(chain(0), "env.UNREAD=1,2,3")
        return [{"claims": bool(found["recommendation"]["target"])}]
    auto, auto_s = _sweep(MINILM, "auto")
    every, every_s = _sweep(MINILM, *(f"{key}={values}" for key, values in GRID.items()))
    best = min(every["targets"], key=lambda each: each["geomean"]["latency"]["ratio"])["name"]
    sides = zip(("ref", "target"), (best, auto["best"] or ""), strict=True)
    options = [f"--set={role}.{each}" for role, name in sides for each in name.split()]
    build = {"runtime": "onnxruntime", "threads": 1}
    (model,), _ = compare_perf(build, [(MINILM, MINILM)], *options, "--gate", "latency", "-t", "5")
    latency = model["metrics"]["latency"]
    return [
        {"auto": auto["best"], "auto_s": auto_s, "every": best, "every_s": every_s}
        | {key: latency[key] for key in ("ratio", "low", "high")}
    ]


def _sweep(model: str, *sweeps: str) -> tuple[dict[str, Any], float]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ref.yaml").write_text("runtime: onnxruntime\nthreads: 1")
        command = [
            sys.executable,
            "-m",
            "compare",
            "--ref",
            f"{folder}/ref.yaml",
            "--models",
            model,
        ]
        command += [*(f"--sweep={each}" for each in sweeps), "--nodes=none", "-o", f"{folder}/out"]
        seconds = timed(command, allowed=(0, 1, 4))[1]
        return json.loads(Path(folder, "out/overview.json").read_text()), seconds


def _dense_pair() -> str:
    path = cache_folder("benchmark-services") / "dense_pair.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    weights = np.random.default_rng(0).standard_normal((384, 384), np.float32) / 20
    steps = (("MatMul", "xw", "m"), ("Relu", "m", "r"), ("MatMul", "rw", "y"))
    nodes = [helper.make_node(op, list(inputs), [output]) for op, inputs, output in steps]
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [128, 384]) for name in "xy"
    )
    graph = helper.make_graph(nodes, "pair", [x], [y], [onnx.numpy_helper.from_array(weights, "w")])
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]), path
    )
    return str(path)


def _paced_table(frame: pd.DataFrame) -> str:
    same, spun = frame[frame.run > 0], frame[frame.run == 0]
    rows = [
        [
            name,
            f"{row.ours_ms:.1f} ms",
            f"{row.plain_ms:.1f} ms",
            f"{row.ours_ms / row.plain_ms - 1:+.0%}",
        ]
        for name, row in zip(("off", "on"), spun.itertuples(), strict=True)
    ]
    return (
        table("spinning|our `cpu_time`|a plain loop's|offset", rows)
        + f"\n\nIdentical builds exit 0 in {out_of(same.exit_code == 0)} runs, after a median of "
        + f"{same.pairs.median():.0f} pairs and {same.s.median():.0f} s."
    )


def _sweep_table(frame: pd.DataFrame) -> str:
    (row,), equal = frame[frame.run == 0].itertuples(), frame[frame.run > 0]
    rows = [
        ["`auto`", f"`{row.auto}`", f"{row.auto_s:.0f} s"],
        ["all 16 combinations", f"`{row.every}`", f"{row.every_s:.0f} s"],
    ]
    return (
        table("sweep|its best|time", rows, words=2)
        + f"\n\nHead to head, the first is {row.ratio - 1:+.1%} ({row.low - 1:+.1%} .. "
        + f"{row.high - 1:+.1%}) from the second. Among three equal settings, a gain was claimed "
        + f"in {out_of(equal.claims.astype(bool))} sweeps."
    )


TRIALS = {"paced": paced, "sweep": sweep}
TABLES = {"paced": _paced_table, "sweep": _sweep_table}
