"""Trials of MiniLM on requests that vary, beside a fixed shape and beside plain loops."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import compare_perf, timed, with_peak
from benchmarks.peers import Row
from benchmarks.tables import out_of, table
from benchmarks.twins import MINILM
from compare.builds.environments import environment_for
from compare.models.fetch import Fetcher
from compare.models.stream import Stream
from compare.records.jobs import Model, SizeRange

LOOP = Path(__file__).with_name("plain_loop.py")
TOKENS = SizeRange("sequence_length", 8, 256)
RANGE, MIDDLE = "sequence_length=8..256", "sequence_length=132"
OPENVINO = ("openvino==2025.4.0", "openvino==2026.5.1")
ONNXRUNTIME = ("onnxruntime==1.20.1", "onnxruntime==1.21.0")
CALLS = 500


def shape_range(runtime: str, is_range: bool) -> list[Row]:
    pairs, shape = [(_minilm(),) * 2], RANGE if is_range else MIDDLE
    (model,), seconds = compare_perf({"runtime": runtime}, pairs, "--shape", shape)
    return [{"verdict": model["verdict"], "s": seconds}]


def range_memory() -> list[Row]:
    """One pair's RSS, and that of a plain loop over the same sizes in the same order."""
    ref, target = ({"runtime": "openvino", "packages": [each]} for each in OPENVINO)
    options = ["--shape", RANGE, "--iterations", str(CALLS), "--max-pairs", "1", "--nodes", "none"]
    (model,), _ = compare_perf(ref, [(_minilm(),) * 2], *options, target=target)
    stream = Stream(Model("", {TOKENS.key: 0}, ranges=[TOKENS]))
    sizes = [stream.at(step).size for step in range(model["calls"]["total"] + 1)]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        _write_requests(folder, sizes)
        for role, package in zip(("ref", "target"), OPENVINO, strict=True):
            plain = json.loads(_plain_loop(package, folder)[0])
            rows.append({"build": package, "rss": model["metrics"]["rss"][role], **plain})
    return rows


def answers(requests: int, has_peer: bool) -> list[Row]:
    """Check that many requests of sentences' lengths between two releases."""
    for package in ONNXRUNTIME:  # installing is no part of either time
        environment_for([package], None, ["numpy"])
    with tempfile.TemporaryDirectory() as folder:
        files, run = Path(folder, "requests"), Path(folder, "run")
        files.mkdir()
        _write_requests(str(files), np.random.default_rng(0).integers(8, 64, requests).tolist())
        sides = ["--ref", ONNXRUNTIME[0], "--target", ONNXRUNTIME[1], "--models", _minilm()]
        seconds, peak = with_peak(*sides, "--inputs", files, "--gate", "outputs", "-o", run)
        found = json.loads((run / "report.json").read_text())["models"][0]["outputs"]
        plain = [_plain_loop(each, str(files))[1] for each in ONNXRUNTIME if has_peer]
    return [{"s": seconds, "peak": peak, "plain_s": sum(plain), "matching": found["matching"]}]


def _minilm() -> str:
    return Fetcher().local_file(MINILM + "model.onnx")


def _write_requests(folder: str, sizes: list[int]) -> None:
    rng = np.random.default_rng(1)
    for index, size in enumerate(sizes):
        ids = rng.integers(1000, 30_000, (1, size))
        arrays = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        np.savez(f"{folder}/{index:06}.npz", **arrays)


def _plain_loop(package: str, folder: str) -> tuple[str, float]:
    python = environment_for([package], None, ["numpy"]).python
    return timed([python, LOOP, package.partition("=")[0], _minilm(), folder])


def _range_table(frame: pd.DataFrame) -> str:
    rows = []
    for runtime, own in frame.groupby("runtime"):
        varying, fixed = own[own.is_range], own[~own.is_range]
        times = [f"{each.s.mean():.1f} s" for each in (varying, fixed)]
        ratio = f"{varying.s.mean() / fixed.s.mean():.2f}"
        rows.append([runtime, out_of(varying.verdict == "unchanged"), *times, ratio])
    return table("runtime|unchanged|8..256 tokens|132 tokens|ratio", rows)


def _memory_table(frame: pd.DataFrame) -> str:
    rows = [
        [
            *(
                run.build,
                f"{run.rss:.0f}",
                f"{run.own_mib:.0f}",
                f"{run.rss / run.own_mib - 1:+.1%}",
            ),
            f"{run.peak_mib:.0f}",
        ]
        for run in frame.itertuples()
    ]
    return table("build|our rss, MiB|plain loop, less libraries|offset|plain loop, whole", rows)


def _answers_table(frame: pd.DataFrame) -> str:
    rows = [
        [
            *(f"{run.requests:,}", f"{run.matching:,}", f"{run.s:.1f} s"),
            *([f"{run.plain_s:.1f} s", f"{run.s / run.plain_s:.2f}"] if run.plain_s else ["", ""]),
            f"{run.peak} MiB",
        ]
        for run in frame.itertuples()
    ]
    return table("requests|match|compare-perf|plain loops|ratio|the harness's peak", rows, words=0)


TRIALS = {"shape_range": shape_range, "range_memory": range_memory, "answers": answers}
TABLES = {"shape_range": _range_table, "range_memory": _memory_table, "answers": _answers_table}
