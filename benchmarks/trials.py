"""The trials. Each is short and returns rows, so that a run can stop between any two."""

import itertools
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import (
    applications,
    faults,
    finding,
    generation,
    long_runs,
    operators,
    peers,
    services,
    simulated,
    suites,
    tools,
    traffic,
    twins,
)
from benchmarks.common import (
    BIN,
    SPEED_SUITE,
    chain,
    compare_perf,
    network,
    outcome,
    slowdown,
    timed,
    with_peak,
)
from benchmarks.peers import Row

RUNTIMES = ("onnxruntime", "openvino")
PLANTED_SUITE = 6
TWINS = (None, "disk", None, "memory")
REPEATS = 5
IDENTICAL_RUNS = 100


def schedule(quick: bool) -> Iterator[dict[str, Any]]:
    """Repeats come last, so that every kind of trial sees the same stretches of time."""
    for repeat in range(1 if quick else REPEATS):
        for number in range(4 if quick else IDENTICAL_RUNS // REPEATS):
            busy, runtime, threads = (
                number % 2 == 1,
                RUNTIMES[number // 2 % 2],
                (1, None)[repeat % 2],
            )
            settings = {
                "twin": TWINS[(number // 4 + repeat) % 4],
                "beside": twins.NETWORKS[number // 4],
            }
            yield _trial("identical", repeat, busy, runtime=runtime, threads=threads, **settings)
        for runtime, mode in itertools.product(RUNTIMES, ("latency", "throughput")):
            if repeat < 2 and not (quick and mode == "throughput"):
                yield _trial("planted", repeat, runtime=runtime, mode=mode, size=5)
            if repeat < 2 and mode == "latency" and not quick:
                yield _trial("planted", repeat, runtime=runtime, mode=mode, size=40)
        for runtime, size in itertools.product(RUNTIMES, (1.5, 0)):
            if repeat < 2 and not quick:
                yield _trial("one_percent", repeat, runtime=runtime, size=size)
        for busy in (False, True) if repeat < 3 else ():
            yield _trial("speed", repeat, busy, with_jobs=not busy)
        for name in faults.FAULTS if repeat < 2 and not quick else ():
            yield _trial("fault", repeat, busy=repeat == 1, name=name)
        for busy, method in itertools.product((False, True), peers.METHODS):
            is_slow = method in ("hyperfine", "pyperf")
            if repeat < (1 if is_slow else 2) and not (quick and (busy or is_slow)):
                yield _trial("peer", repeat, busy, method=method)
        for runtime in () if quick else RUNTIMES:
            for number, is_range in enumerate((True, False, True)):
                yield _trial("shape_range", 3 * repeat + number, runtime=runtime, is_range=is_range)
        for kind, settings in (
            () if quick else [*generation.schedule(repeat), *suites.schedule(repeat)]
        ):
            yield _trial(kind, repeat, **settings)
        for settings in () if quick else tools.schedule(repeat):
            yield _trial("tools", repeat, **settings)
        if repeat == 0 and not quick:
            yield _trial("range_memory", 0)
            yield _trial("answers", 0, requests=1000, has_peer=True)
            yield _trial("answers", 0, requests=10_000, has_peer=False)
            for runtime in RUNTIMES:
                yield _trial("offset", 0, runtime=runtime)
                yield _trial("growth", 0, runtime=runtime)
            for kind, settings in (
                *operators.schedule(),
                *applications.schedule(),
                *services.schedule(),
            ):
                yield _trial(kind, 0, **settings)
            for settings in simulated.schedule():
                yield _trial("simulated", 0, **settings)
            yield _trial("footprint", 0)


def operations() -> Iterator[dict[str, Any]]:
    for kind in ("limits", "scale", "year", "cluster", "kills", "soak"):
        yield _trial(kind, 0)
    for options in ("", "-t 2"):
        yield _trial("trends", 0, options=options)
    for seed in range(10):
        yield _trial("bisect", 0, seed=seed)


def _trial(kind: str, repeat: int, busy: bool = False, **settings: object) -> dict[str, Any]:
    return {"kind": kind, "repeat": repeat, "busy": busy, "settings": settings}


def planted(runtime: str, mode: str, size: int) -> list[Row]:
    pairs = [(chain(0), chain(size))] * PLANTED_SUITE
    options = ["--mode", mode, "--nodes", "none"]
    return [outcome(each, mode) for each in compare_perf({"runtime": runtime}, pairs, *options)[0]]


def one_percent(runtime: str, size: float) -> list[Row]:
    """Two more links add 1.5% to 133."""
    pairs = [(chain(33), chain(35 if size else 33))] * PLANTED_SUITE
    models, _ = compare_perf({"runtime": runtime}, pairs, "--threshold", "1%", "--nodes", "none")
    return [outcome(each) for each in models]


def peer(method: str) -> list[Row]:
    return peers.METHODS[method]()


def speed(with_jobs: bool) -> list[Row]:
    """One side's benchmark_app runs go before ours and the other's after, against drift."""
    files = [network(name, "openvino") for name in SPEED_SUITE]
    before = [peers.benchmark_app_once(file) for file in files]
    build, pairs = {"runtime": "openvino"}, [(file, file) for file in files]
    models, seconds = compare_perf(build, pairs, is_identical=True)
    after = [peers.benchmark_app_once(file) for file in files]
    jobs_s = compare_perf(build, pairs, "--jobs", "2", is_identical=True)[1] if with_jobs else None
    return [
        {
            "ours_s": seconds,
            "peer_s": sum(wall for _, wall in before + after),
            "jobs_s": jobs_s,
            "pairs": sum(model["pairs"] for model in models),
            "models_s": sum(model["seconds"] for model in models),
            **{f"{part}_s": sum(m["spent"][part] for m in models) for part in ("loads", "turns")},
            "ours_read": [slowdown(model) for model in models],
            "peer_read": [100 * (b[0] / a[0] - 1) for a, b in zip(before, after, strict=True)],
            "unchanged": sum(model["verdict"] == "unchanged" for model in models),
        }
    ]


def offset(runtime: str) -> list[Row]:
    """Our latency over a plain loop's. The machine drifts, so the two alternate many times."""
    import compare

    rows: list[Row] = []
    for name, times in {"chain": 24, "squeezenet": 24, "resnet50": 10}.items():
        file, build = network(name, runtime), {"runtime": runtime}
        ours, plain = [], []
        for _ in range(times):
            plain.append(float(timed([sys.executable, peers.WORKLOAD, "steady", runtime, file])[0]))
            with tempfile.TemporaryDirectory() as folder:
                result = compare.run(build, build, file, max_pairs=1, output_dir=folder)
            ours.append(result.models[0]["metrics"]["latency"]["ref"])
        ratios = [100 * (a / b - 1) for a, b in zip(ours, plain, strict=True)]
        rows.append({"model": name, "ms": statistics.median(plain), "offsets": ratios})
    return rows


def footprint() -> list[Row]:
    """Start-up beside a bare Python's and benchmark_app's; our own memory beside a large model."""
    commands = {
        "help_s": [BIN / "compare-perf", "--help"],
        "peer_help_s": [BIN / "benchmark_app", "--help"],
        "python_s": [sys.executable, "-c", "pass"],
    }
    row: Row = {
        key: float(np.median([timed(command)[1] for _ in range(7)]))
        for key, command in commands.items()
    }
    model = network("vgg19", "onnxruntime")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "build.yaml").write_text("runtime: onnxruntime")
        sides = ["--ref", f"{folder}/build.yaml", "--target", f"{folder}/build.yaml"]
        options = ["--models", model, "--max-pairs", 2, "--nodes", "all", "-o", f"{folder}/run"]
        _, peak_mib = with_peak(*sides, *options)
    return [row | {"model_mib": Path(model).stat().st_size >> 20, "peak_mib": peak_mib}]


TRIALS = {
    **applications.TRIALS,
    **services.TRIALS,
    **traffic.TRIALS,
    **generation.TRIALS,
    **suites.TRIALS,
    **operators.TRIALS,
    "identical": twins.identical,
    "growth": twins.growth,
    "fault": faults.fault,
    "simulated": simulated.trial,
    "tools": tools.trial,
    "planted": planted,
    "one_percent": one_percent,
    "peer": peer,
    "speed": speed,
    "offset": offset,
    "footprint": footprint,
    "kills": long_runs.kills,
    "soak": long_runs.soak,
    "scale": long_runs.scale,
    "limits": long_runs.limits,
    "bisect": finding.bisect,
    "trends": finding.trends,
    "year": finding.year,
    "cluster": finding.cluster,
}
