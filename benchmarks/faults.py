"""Trials of regressions that the median of one call does not show."""

import json
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.common import compare_perf, network
from benchmarks.peers import Row
from compare.builtin import catalog

PLANTED = Path(__file__).parents[1] / "tests/planted"


class Fault(NamedTuple):
    plant: dict[str, Any]  # for tests/planted, which wraps the real onnxruntime
    metric: str
    options: str = ""
    links: int = 100  # of the chain; 0 for Inception v1, whose load is long enough to slow down
    models: int = 1


FAULTS = {
    "a leak of 200 KiB a call": Fault({"leak_kib": 200}, "rss_growth", links=400),
    "a 50 ms stall, every 50th call": Fault({"stall_every": 50}, "throughput", models=2),
    "a 50 ms stall, in 2% of calls at random": Fault(
        {"stall_chance": 0.02}, "throughput", models=2
    ),
    "twice as slow after call 200": Fault(
        {"doubles_after": 200}, "throughput", "--iterations 2000"
    ),
    "2% of calls 3 times as slow": Fault(
        {"slow_every": 50, "slow_factor": 3}, "latency_p99", "--gate +latency_p99"
    ),
    "a first call 1 s slower": Fault({"first_s": 1}, "first_result"),
    "an import 1.5 s slower": Fault({"import_s": 1.5}, "startup"),
    "one process in four 10 times as slow": Fault({"slow_process_every": 4}, "latency", links=20),
    "a load that waits for 20% more": Fault({"load_waits": 0.2}, "load", links=0, models=3),
    "wrong outputs from call 2 on": Fault({"wrong_from": 2}, "outputs"),
}


def fault(name: str) -> list[Row]:
    planted = FAULTS[name]
    file = str(catalog.chain(planted.links)) if planted.links else network("inception_v1", "")
    with tempfile.TemporaryDirectory() as folder:
        ref, target = (
            {"PYTHONPATH": str(PLANTED), "PLANT": json.dumps(plant)}
            for plant in ({}, planted.plant | {"counter": f"{folder}/counter"})
        )
        build = {"runtime": "onnxruntime", "threads": 1, "env": ref}
        options = [*planted.options.split(), "--nodes", "none"]
        pairs = [(file, file)] * planted.models
        models, _ = compare_perf(build, pairs, *options, target={"env": target})
    return [
        {
            "found": {**each["metrics"], "outputs": each["outputs"]}[planted.metric]["verdict"]
            in ("regressed", "differ"),
            "passed": not {"failed", "suspect", "not made"} & {c["state"] for c in each["checks"]},
            "pairs": each["pairs"],
            "s": each["seconds"],
        }
        for each in models
    ]
