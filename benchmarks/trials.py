"""The trials. Each is short and returns rows, so that a run can stop between any two."""

from collections.abc import Iterator
from typing import Any

from benchmarks import (
    applications,
    faults,
    generation,
    history,
    peers,
    scale,
    services,
    simulated,
    tools,
    twins,
)
from benchmarks.common import (
    SPEED_SUITE,
    chain,
    compare_perf,
    network,
    outcome,
    slowdown,
)
from benchmarks.peers import Row

RUNTIMES = ("onnxruntime", "openvino")
PLANTED_SUITE = 6
TWINS = (None, "disk", None, "memory")
IDENTICAL_RUNS = 100


def schedule() -> Iterator[dict[str, Any]]:
    for kind, settings in applications.schedule():
        yield _trial(kind, 0, **settings)
    for number in range(IDENTICAL_RUNS):
        settings = {
            "runtime": RUNTIMES[number // 2 % 2],
            "twin": TWINS[number // 4 % 4],
            "threads": (1, None)[number // 16 % 2],
            "model": twins.MODELS[number % len(twins.MODELS)],
        }
        yield _trial("identical", number, number % 2 == 1, **settings)
    for settings in simulated.schedule():
        yield _trial("simulated", 0, **settings)
    for runtime in RUNTIMES:
        for repeat, size in enumerate((5, 5, 40)):
            yield _trial("planted", repeat, runtime=runtime, mode="latency", size=size)
    yield _trial("planted", 0, runtime="onnxruntime", mode="throughput", size=5)
    for repeat, busy in enumerate((False, True, False)):
        yield _trial("speed", repeat, busy, with_jobs=not busy)
    for number, name in enumerate(faults.FAULTS):
        yield _trial("fault", 0, busy=number % 2 == 1, name=name)
    for method in peers.METHODS:
        yield _trial("peer", 0, busy=True, method=method)
    for planted in (0, tools.PLANTED):
        yield _trial("tools", 0, planted=planted)
    for kind, settings in generation.schedule():
        yield _trial(kind, 0, **settings)
    for kind in ("paced", "sweep", "trends", "scale"):
        yield _trial(kind, 0)


def _trial(kind: str, repeat: int, busy: bool = False, **settings: object) -> dict[str, Any]:
    return {"kind": kind, "repeat": repeat, "busy": busy, "settings": settings}


def planted(runtime: str, mode: str, size: int) -> list[Row]:
    pairs = [(chain(0), chain(size))] * PLANTED_SUITE
    options = ["--mode", mode, "--nodes", "none"]
    return [outcome(each, mode) for each in compare_perf({"runtime": runtime}, pairs, *options)[0]]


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


TRIALS = {
    **applications.TRIALS,
    **services.TRIALS,
    **generation.TRIALS,
    "identical": twins.identical,
    "fault": faults.fault,
    "simulated": simulated.trial,
    "tools": tools.trial,
    "planted": planted,
    "peer": peer,
    "speed": speed,
    "trends": history.trends,
    "scale": scale.trial,
}
