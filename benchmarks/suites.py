"""Trials of whole suites: several jobs at a time, and one changed file among many."""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.common import ROOT, chain, compare_perf, network, outcome, timed
from benchmarks.peers import Row
from benchmarks.tables import out_of, rms, table

ONE_THREAD = {"runtime": "onnxruntime", "threads": 1}
SUITE = 20
REPOSITORY = 200


def schedule(repeat: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """One of five repeats' kinds and settings."""
    yield "jobs", {"count": 2, "size": 0}
    if repeat % 2:
        yield "jobs", {"count": 1, "size": 0}
    if repeat == 2:
        yield "jobs", {"count": 2, "size": 5}
    if repeat < 3:
        yield "only_changed", {}


def jobs(count: int, size: int) -> list[Row]:
    same = [(network(name, "onnxruntime"),) * 2 for name in ("chain", "squeezenet")]
    pairs = [(chain(0), chain(size))] * SUITE if size else same * (SUITE // 2)
    models, seconds = compare_perf(ONE_THREAD, pairs, "--jobs", str(count), "--nodes", "none")
    return [outcome(each) | {"wall_s": seconds} for each in models]


def only_changed() -> list[Row]:
    """Two checkouts of copies of SqueezeNet. In one file, a byte of the weights has changed."""
    with tempfile.TemporaryDirectory() as name:
        folder, source = Path(name), Path(network("squeezenet", "onnxruntime"))
        (folder / "base").mkdir()
        for number in range(REPOSITORY):
            shutil.copyfile(source, folder / f"base/{number}.onnx")
        shutil.copytree(folder / "base", folder / "head")
        content = bytearray(source.read_bytes())
        content[len(content) // 2] ^= 1
        (folder / "head/7.onnx").write_bytes(content)
        command = [sys.executable, "-m", "compare", "--only-changed", "-o", folder / "run"]
        for role, checkout in (("ref", "base"), ("target", "head")):
            config = {"runtime": "onnxruntime", "models_dir": checkout, "models": ["*.onnx"]}
            (folder / f"{role}.yaml").write_text(json.dumps(config))
            command += [f"--{role}", folder / f"{role}.yaml"]
        _, seconds = timed(command, allowed=(0, 1, 4), folder=ROOT)
        models = json.loads((folder / "run/report.json").read_text())["models"]
    measured = [each for each in models if each["verdict"] != "skipped"]
    mib = REPOSITORY * len(content) / 2**20
    return [{"s": seconds, "measured": len(measured), "own_s": measured[0]["seconds"], "mib": mib}]


def _jobs_table(frame: pd.DataFrame) -> str:
    alone_s = frame[frame["count"] == 1].wall_s.median()
    rows = [
        [
            *(count, f"+{size}%" if size else "nothing"),
            *(out_of(own.verdict == each) for each in ("regressed", "unchanged")),
            *(
                rms(own.read - size),
                f"{own.pairs.mean():.1f}",
            ),
            f"{own.wall_s.median():.0f} s ({own.wall_s.min():.0f} to {own.wall_s.max():.0f})",
            "" if size else f"{alone_s / own.wall_s.median():.2f}",
        ]
        for (size, count), own in frame.groupby(["size", "count"])
    ]
    header = "jobs|planted|regressed|unchanged|error, points|pairs|a suite: median (range)|speed-up"
    return table(header, rows, words=2)


def _only_changed_text(frame: pd.DataFrame) -> str:
    return (
        f"With one changed file among {REPOSITORY} ({frame.mib.max():,.0f} MiB a side), "
        f"`--only-changed` measures {frame.measured.max()} and takes {frame.s.min():.0f} to "
        f"{frame.s.max():.0f} s in {len(frame)} runs. That model takes {frame.own_s.mean():.0f} s "
        "of it."
    )


TRIALS = {"jobs": jobs, "only_changed": only_changed}
TABLES = {"jobs": _jobs_table, "only_changed": _only_changed_text}
