"""Trials of language models. Those of SmolLM2 need SMOLLM to name the folder of its exports."""

import functools
import json
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import compare_perf, slowdown, timed
from benchmarks.peers import Row
from benchmarks.tables import out_of, rms, table
from compare.builds.environments import environment_for
from compare.models.decoders.layout import layout_of
from compare.worker.decoder import empty_cache, step_inputs

SMOLLM = os.environ.get("SMOLLM")
OWN_TIMING = Path(__file__).with_name("own_timing.py")
LENGTHS = ("--generate", "128,32")
PHASES = ("first_token", "next_token")
PLANTED = 1.05
EXPORTS = {
    "onnxruntime": "smol-onnx",
    "openvino": "smol-ov",
    "onnxruntime-genai": "smol-genai",
    "openvino-genai": "smol-ov",
    "llama-bench": "smol-q4.gguf",
}
EXPORTERS = {"onnxruntime": "onnx", "openvino": "ov"}  # their environments, within SMOLLM
PACKAGES = {"onnxruntime-genai": "0.18.0", "openvino-genai": "2026.4.1.0"}


def schedule(repeat: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """One of five repeats' kinds and settings."""
    for number in range(4):
        for phase in PHASES:
            yield "planted_phase", {"phase": phase, "number": number}
        for runtime in EXPORTERS:
            yield "identical_decoder", {"runtime": runtime, "is_real": False, "number": number}
    for runtime in EXPORTS if SMOLLM and repeat < 3 else ():
        if repeat == 0 and runtime != "llama-bench":  # that has a trial among the tools
            yield "identical_decoder", {"runtime": runtime, "is_real": True, "number": 0}
        yield "token_offset", {"runtime": runtime}


def identical_decoder(runtime: str, is_real: bool, number: int) -> list[Row]:
    model = export(runtime) if is_real else "builtin:decoder"
    (found,), seconds = compare_perf(_build(runtime), [(model, model)], *LENGTHS)
    read = {phase: slowdown(found, phase) for phase in PHASES}
    return [{"verdict": found["verdict"], "pairs": found["pairs"], "s": seconds, **read}]


def planted_phase(phase: str, number: int) -> list[Row]:
    """The built-in decoder on one thread. Both sides have one more MatMul, and one's is larger."""
    from tests import decoders

    with tempfile.TemporaryDirectory() as folder:
        rows, truth = _calibrated(phase)
        sides = _with_rows(f"{folder}/a", phase, 1), _with_rows(f"{folder}/b", phase, rows)
        build = {"runtime": "onnxruntime", "threads": 1}
        (found,), seconds = compare_perf(build, [sides], *LENGTHS)
    verdicts = {name: each["verdict"] for name, each in found["metrics"].items()}
    others = [name for name in (*PHASES, "load", "rss", "rss_growth") if name != phase]
    top = found["nodes"][0] if found["nodes"] else {}
    return [
        {
            "truth": 100 * (truth - 1),
            "read": slowdown(found, phase),
            "found": verdicts[phase] == "regressed",
            "other": any(verdicts.get(name) == "regressed" for name in others),
            "rate": verdicts["throughput"] == "regressed",
            "on_top": (top.get("phase"), top.get("sources")) == (phase, [decoders.PLANTED]),
            "pairs": found["pairs"],
            "s": seconds,
        }
    ]


def token_offset(runtime: str) -> list[Row]:
    """Our `next_token`, between two runs of the runtime's own way to time it."""
    model, before = export(runtime), _own_ms(runtime)
    options = ["--max-pairs", "1", "--nodes", "none", "--gate", "next_token"]
    (found,), _ = compare_perf(
        _build(runtime, as_exported=True), [(model,) * 2], *LENGTHS, *options
    )
    ours = statistics.fmean(found["metrics"]["next_token"][role] for role in ("ref", "target"))
    return [{"ours": ours, "own": statistics.fmean([before, _own_ms(runtime)])}]


def export(runtime: str) -> str:
    return f"{SMOLLM}/{EXPORTS[runtime]}"


def _build(runtime: str, as_exported: bool = False) -> dict[str, Any]:
    if runtime in PACKAGES:
        return {"runtime": runtime, "packages": [f"{runtime}=={PACKAGES[runtime]}"]}
    is_exporters = as_exported and runtime in EXPORTERS
    return {"runtime": runtime} | ({"python": _python(runtime)} if is_exporters else {})


def _python(runtime: str) -> str:
    if runtime in EXPORTERS:
        return f"{SMOLLM}/{EXPORTERS[runtime]}/bin/python"
    return str(environment_for(_build(runtime)["packages"], None, ["numpy"]).python)


def _own_ms(runtime: str) -> float:
    if runtime == "llama-bench":
        return llama_bench("-p", 0, "-n", 32, "-d", 128)[0] / 32
    return float(timed([_python(runtime), OWN_TIMING, runtime, export(runtime)])[0].split()[-1])


def llama_bench(*test: object) -> list[float]:
    output, _ = timed(["llama-bench", "-m", export("llama-bench"), *test, "-o", "json"])
    return [each["avg_ns"] / 1e6 for each in json.loads(output)]


def _with_rows(folder: str, phase: str, rows: int) -> str:
    from tests import decoders

    key = "prompt_rows" if phase == "first_token" else "step_rows"
    return decoders.with_more_work(folder, **{key: rows})


@functools.cache
def _calibrated(phase: str) -> tuple[int, float]:
    """The rows that add 5% to a phase, and what they did add, by a plain loop."""
    rows, each = 400 if phase == "first_token" else 50, []
    for _ in range(5):
        each.append((_plain_ratio(phase, rows) - 1) / rows)
        rows = round((PLANTED - 1) / statistics.median(each))
    return rows, statistics.median(_plain_ratio(phase, rows) for _ in range(3))


def _plain_ratio(phase: str, rows: int) -> float:
    """Both models in this process, each with a few calls in turn."""
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{_with_rows(f'{folder}/{n}', phase, n)}/model.onnx" for n in (1, rows)]
        sessions, layout = [ort.InferenceSession(p, options) for p in paths], layout_of(paths[0])
    feed = step_inputs(layout, np.arange(128), 0) | empty_cache(layout)
    if phase == "next_token":
        presents = sessions[0].run([each.present for each in layout.cache], feed)
        cache = {each.past: array for each, array in zip(layout.cache, presents, strict=True)}
        feed = step_inputs(layout, np.arange(1), 128) | cache

    def turn(session: Any) -> float:
        times = []
        for _ in range(8 if phase == "next_token" else 1):
            start = time.perf_counter()
            session.run(None, feed)
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    return statistics.median(1 / turn(sessions[0]) * turn(sessions[1]) for _ in range(200))


def _identical_table(frame: pd.DataFrame) -> str:
    def row(own: pd.DataFrame) -> list[object]:
        counts = [(own.verdict == each).sum() for each in ("regressed", "unchanged")]
        errors = [rms(own[phase]) for phase in PHASES]
        return [len(own), *counts, *errors, f"{own.pairs.median():.0f}", f"{own.s.median():.0f} s"]

    rows = [
        ["SmolLM2" if is_real else "built-in", runtime, *row(own)]
        for (is_real, runtime), own in frame.groupby(["is_real", "runtime"], sort=False)
    ]
    header = "model|runtime|comparisons|regressed|unchanged|first_token error|next_token error"
    return table(f"{header}|median pairs|median time", sorted(rows), words=2)


def _planted_table(frame: pd.DataFrame) -> str:
    rows = [
        [
            *(phase, f"{own.truth.mean():+.1f}%", f"{own.read.mean():+.1f}%"),
            *(out_of(own[key]) for key in ("found", "on_top", "other", "rate")),
            *(f"{own.pairs.mean():.0f}", f"{own.s.mean():.0f} s"),
        ]
        for phase, own in frame.groupby("phase")
    ]
    header = "planted in|plain loop|mean reading|found|its node on top|another gate|throughput too"
    return table(f"{header}|pairs|time", rows)


def _offset_table(frame: pd.DataFrame) -> str:
    rows = []
    for runtime, own in frame.groupby("runtime", sort=False):
        offsets = own.ours / own.own - 1
        times = [f"{each.median():.1f} ms" for each in (own.own, own.ours)]
        spread = f"{offsets.min():+.0%} .. {offsets.max():+.0%}"
        rows.append([runtime, *times, f"{offsets.median():+.0%}", spread])
    return table("runtime|its own|ours|median offset|range", rows)


TRIALS = {each.__name__: each for each in (identical_decoder, planted_phase, token_offset)}
TABLES = {
    "identical_decoder": _identical_table,
    "planted_phase": _planted_table,
    "token_offset": _offset_table,
}
