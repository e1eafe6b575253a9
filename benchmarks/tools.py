"""Vendors' tools in slices, beside the same tool run once a side.

CPP_BENCHMARK_APP may name a folder that holds the C++ benchmark_app, for its rows.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import generation
from benchmarks.common import BIN, SPEED_SUITE, chain, compare_perf, network, slowdown
from benchmarks.peers import THRESHOLD, Row, benchmark_app_once
from benchmarks.tables import out_of, rms, table

CPP_FOLDER = os.environ.get("CPP_BENCHMARK_APP")
PLANTED = 5
CHAINS = 5


def schedule(repeat: int) -> Iterator[dict[str, Any]]:
    trials = [("benchmark_app, Python", 0, 2), ("benchmark_app, Python", PLANTED, 1)]
    trials += (
        [("benchmark_app, C++", 0, 2), ("benchmark_app, C++", PLANTED, 3)] if CPP_FOLDER else []
    )
    trials += [("llama-bench", 0, 3)] if generation.SMOLLM else []
    for program, planted, repeats in trials:
        if repeat < repeats:
            yield {"program": program, "planted": planted}


def trial(program: str, planted: int) -> list[Row]:
    if program == "llama-bench":
        return _llama_bench()
    files = [network(name, "openvino") for name in SPEED_SUITE]
    pairs = [(chain(0), chain(planted))] * CHAINS if planted else [(file, file) for file in files]
    build = {"runtime": "benchmark_app"} | ({"bin_folder": CPP_FOLDER} if "C++" in program else {})
    folder = Path(build.get("bin_folder") or BIN)
    before = [benchmark_app_once(ref, folder) for ref, _ in pairs]
    models, seconds = compare_perf(build, pairs, is_identical=not planted)
    after = [benchmark_app_once(target, folder) for _, target in pairs]
    return [
        _row(model, slowdown(model), seconds / len(models))
        | {"once_read": 100 * (target[0] / ref[0] - 1), "once_s": ref[1] + target[1]}
        for model, ref, target in zip(models, before, after, strict=True)
    ]


def _llama_bench() -> list[Row]:
    """Once a side is its default five runs of each test."""
    start = time.monotonic()
    ref, target = (generation.llama_bench("-p", 128, "-n", 32)[1] for _ in range(2))
    once = {"once_read": 100 * (target / ref - 1), "once_s": time.monotonic() - start}
    pairs = [(generation.export("llama-bench"),) * 2]
    (model,), seconds = compare_perf({"runtime": "llama-bench"}, pairs, *generation.LENGTHS)
    return [_row(model, slowdown(model, "next_token"), seconds) | once]


def _row(model: dict[str, Any], read: float, seconds: float) -> Row:
    return {key: model[key] for key in ("verdict", "method", "pairs")} | {
        "read": read,
        "s": seconds,
    }


def figures(frame: pd.DataFrame) -> str:
    rows = []
    for (program, planted), own in frame.groupby(["program", "planted"]):
        is_right = own.verdict == ("regressed" if planted else "unchanged")
        rows.append(
            [
                *(program, f"+{planted}%" if planted else "nothing", out_of(is_right)),
                out_of((own.once_read > THRESHOLD) == bool(planted)),
                *(rms(own[key] - planted) for key in ("read", "once_read")),
                f"{own.pairs.median():.0f}",
                f"{own.s.mean():.0f} s ({own.s.max():.0f})",
                f"{own.s.sum() / own.once_s.sum():.1f}",
            ]
        )
    header = "tool|planted|right|once a side: right|error, points|once a side: error|pairs"
    sliced = f"{out_of(frame.method == 'paired')} comparisons ran in slices."
    return f"{table(f'{header}|time a model (most)|over once a side', rows, words=2)}\n\n{sliced}"
