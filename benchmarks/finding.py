"""Trials of bisect, history and the cluster."""

import contextlib
import json
import math
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import BIN, ENV, chain, compare_perf, network, timed, with_peak
from benchmarks.long_runs import COMMAND, EXAMPLE, tiny_suite
from benchmarks.peers import Row
from compare.history.records import PastRun, Point
from compare.history.trends import trend

COMMITS, RUNS, SERIES = 30, 60, 1000
CLUSTER_MODELS = 30


def bisect(seed: int) -> list[Row]:
    """One planted +10%, and two commits that do not build, none of them next to it."""
    rng = np.random.default_rng(seed)
    culprit = int(rng.integers(2, COMMITS - 1))
    nearest_middle = sorted(
        set(range(1, COMMITS - 1)) - {culprit - 1, culprit}, key=lambda n: abs(n - 14.4)
    )
    broken = {nearest_middle[0], int(rng.choice(nearest_middle[1:]))}
    with tempfile.TemporaryDirectory() as folder:
        git = ["git", "-C", folder, "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        timed([*git, "init"])
        for number in range(COMMITS):
            build = "false" if number in broken else f"cp {chain(10 * (number >= culprit))} m.onnx"
            Path(folder, "build.sh").write_text(build)
            timed([*git, "add", "."])
            timed([*git, "commit", "--allow-empty", "-m", number])
        options = ["--repo", folder, "--build-cmd", "sh build.sh"]
        options += ["--set", "runtime=onnxruntime", "--set", "threads=1"]
        ends = ["--ref", f"HEAD~{COMMITS - 1}", "--target", "HEAD", "--models", "m.onnx"]
        cache = ["env", f"COMPARE_PERF_CACHE={folder}/cache"]
        _, seconds = timed(
            [*cache, COMMAND, "bisect", *options, *ends, "-o", f"{folder}/out"], (0, 3)
        )
        found = json.loads(Path(folder, "out/bisect.json").read_text())
    is_right = found["titles"].get(found["first_bad"]) == str(culprit) and not found["untested"]
    return [
        {
            "right": is_right,
            "several": found["several_steps"],
            "tested": len(found["tested"]),
            "skipped": len(found["skipped"]),
            "s": seconds,
        }
    ]


def trends(options: str) -> list[Row]:
    """Histories whose noise is drawn from real comparisons of identical builds."""
    files = [network(name, "onnxruntime") for name in ("chain", "squeezenet", "shufflenet")] * 10
    pairs = [(file, file) for file in files]
    models, _ = compare_perf({"runtime": "onnxruntime"}, pairs, *options.split())
    seen = [model["metrics"]["latency"] for model in models]
    noise = np.array([(math.log(e["ratio"]), e["error"]) for e in seen])
    rng, rows = np.random.default_rng(0), []

    def findings(rises: dict[int, float], moving: bool) -> list:
        truth = np.log1p([rises.get(night, 0.0) for night in range(RUNS)])
        drawn = noise[rng.integers(len(noise), size=RUNS)]
        ratios = (truth if moving else np.cumsum(truth)) + drawn[:, 0] * rng.choice([-1, 1], RUNS)
        nights = [PastRun("", "", "", str(i - 1) if moving else "", str(i)) for i in range(RUNS)]
        return trend(
            [Point(i, ratios[i], drawn[i, 1], False) for i in range(RUNS)], nights, 0.03
        ).findings

    for moving in (False, True):
        flat, step, creep = (
            [findings(rises, moving) for _ in range(SERIES)]
            for rises in ({}, {37: 0.05}, dict.fromkeys(range(20, 30), 0.01))
        )
        rows.append(
            {
                "moving": moving,
                "noise": 100 * float(np.sqrt(np.mean(noise[:, 0] ** 2))),
                "placed": sum(
                    any(f.kind == "step" and abs(f.first - 37) <= 1 for f in e) for e in step
                ),
                "creep": sum(any(f.first < 31 and f.last > 19 for f in each) for each in creep),
                "false_steps": sum(any(f.kind == "step" for f in each) for each in flat),
                "false_creeps": sum(any(f.kind == "creep" for f in each) for each in flat),
            }
        )
    return rows


def year() -> list[Row]:
    """365 runs of 200 models, each a copy of one of the demo's with noise added."""
    report, rng = json.loads((EXAMPLE / "report.json").read_text()), np.random.default_rng(0)
    models = [
        report["models"][1 + index % 3] | {"id": f"m{index}", "name": f"m{index}"}
        for index in range(200)
    ]
    with tempfile.TemporaryDirectory() as folder:
        for night in range(365):
            run = Path(folder, f"runs/{night:03}")
            (run / "samples").mkdir(parents=True)
            shutil.copy(EXAMPLE / "run.json", run)
            for model in models:
                (run / f"samples/{model['id']}.json").touch()
                model["metrics"] = {
                    k: v | {"ratio": rng.normal(1, 0.01)} for k, v in model["metrics"].items()
                }
            report["builds"]["ref"]["revision"] = f"r{night}"
            report["builds"]["target"]["revision"] = f"r{night + 1}"
            (run / "report.json").write_text(json.dumps(report | {"models": models}))
        seconds, mib = with_peak("history", f"{folder}/runs", "-o", f"{folder}/out")
        return [
            {
                "s": seconds,
                "mib": mib,
                "page_mb": Path(folder, "out/history.html").stat().st_size / 1e6,
            }
        ]


@contextlib.contextmanager
def loopback_cluster() -> Iterator[tuple[str, list[psutil.Popen]]]:
    """A scheduler and two workers."""
    import distributed

    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    address, local = f"tcp://127.0.0.1:{port}", ["--host", "127.0.0.1", "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    calm = {
        "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    }
    worker = ["worker", address, "--nthreads", "1", "--no-nanny"]
    started = [
        psutil.Popen([BIN / "dask", *words, *local], env=ENV | calm, stderr=subprocess.DEVNULL)
        for words in (["scheduler", "--port", str(port)], worker, worker)
    ]
    try:
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, started[1:]
    finally:
        for each in started:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
            each.wait()


def cluster() -> list[Row]:
    """The time between models: from the first sample to the last, less the measuring itself."""
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as folder, loopback_cluster() as (address, _):
        command = [*tiny_suite(folder, CLUSTER_MODELS), "--max-pairs", 2, "--nodes", "none"]
        for where, options in (("local", []), ("cluster", ["--scheduler", address])):
            timed([*command, *options, "-o", f"{folder}/{where}"], (0, 4))
            samples = sorted(Path(folder, where).glob("samples/*"), key=lambda p: p.stat().st_mtime)
            measuring = sum(json.loads(path.read_text())["seconds"] for path in samples[1:])
            span = samples[-1].stat().st_mtime - samples[0].stat().st_mtime
            rows.append({"where": where, "ms": 1000 * (span - measuring) / (len(samples) - 1)})
    return rows
