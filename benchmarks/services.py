"""Paced requests and sweeps: each beside the plain way to get the same answer."""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pandas as pd
from onnx import helper

from benchmarks.common import compare_perf, timed
from benchmarks.peers import Row
from benchmarks.tables import table
from compare.config.cache import cache_folder

RATE = 4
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


def paced() -> list[Row]:
    """The target switches spinning on."""
    model, build, options = _dense_pair(), {"runtime": "onnxruntime"}, ("--rate", str(RATE))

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


def sweep() -> list[Row]:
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
    rows = [
        [
            name,
            f"{row.ours_ms:.1f} ms",
            f"{row.plain_ms:.1f} ms",
            f"{row.ours_ms / row.plain_ms - 1:+.0%}",
        ]
        for name, row in zip(("off", "on"), frame.itertuples(), strict=True)
    ]
    return table("spinning|our `cpu_time`|a plain loop's|offset", rows)


def _sweep_table(frame: pd.DataFrame) -> str:
    (row,) = frame.itertuples()
    rows = [
        ["`auto`", f"`{row.auto}`", f"{row.auto_s:.0f} s"],
        ["all 16 combinations", f"`{row.every}`", f"{row.every_s:.0f} s"],
    ]
    return (
        table("sweep|its best|time", rows, words=2)
        + f"\n\nHead to head, the first is {row.ratio - 1:+.1%} ({row.low - 1:+.1%} .. "
        + f"{row.high - 1:+.1%}) from the second."
    )


TRIALS = {"paced": paced, "sweep": sweep}
TABLES = {"paced": _paced_table, "sweep": _sweep_table}
