"""Trials of the built-in language model: identical builds, and a slower phase."""

import functools
import statistics
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.common import compare_perf, slowdown
from benchmarks.peers import Row
from benchmarks.tables import out_of, table
from compare.models.decoders.layout import layout_of
from compare.worker.decoder import empty_cache, step_inputs

LENGTHS = ("--generate", "128,32")
PHASES = ("first_token", "next_token")
PLANTED = 1.05
REPEATS = 3


def schedule() -> Iterator[tuple[str, dict[str, Any]]]:
    for number in range(REPEATS):
        for phase in ("", *PHASES):
            yield "decoder", {"phase": phase, "number": number}


def decoder(phase: str, number: int) -> list[Row]:
    """Both sides have one more MatMul, and in `phase` the target's is larger."""
    from tests import decoders

    with tempfile.TemporaryDirectory() as folder:
        sides, truth = ("builtin:decoder",) * 2, 1.0
        if phase:
            rows, truth = _calibrated(phase)
            sides = _with_rows(f"{folder}/a", phase, 1), _with_rows(f"{folder}/b", phase, rows)
        build = {"runtime": "onnxruntime", "threads": 1}
        (found,), seconds = compare_perf(build, [sides], *LENGTHS, is_identical=not phase)
    metric, top = phase or "next_token", found["nodes"][0] if found["nodes"] else {}
    return [
        {
            "truth": 100 * (truth - 1),
            "read": slowdown(found, metric),
            "right": found["metrics"][metric]["verdict"] == "regressed"
            if phase
            else not found["exit_code"],
            "on_top": (top.get("phase"), top.get("sources")) == (phase, [decoders.PLANTED]),
            "s": seconds,
        }
    ]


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


def _table(frame: pd.DataFrame) -> str:
    rows = [
        [
            *(phase or "nothing", f"{own.truth.mean():+.1f}%", f"{own.read.mean():+z.1f}%"),
            *(out_of(own.right), out_of(own.on_top) if phase else "", f"{own.s.mean():.0f} s"),
        ]
        for phase, own in frame.groupby("phase")
    ]
    return table("planted in|plain loop|mean reading|right|its node on top|time", rows)


TRIALS = {"decoder": decoder}
TABLES = {"decoder": _table}
