"""The examples in docs/development.md, run as they stand."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import COMMAND, ROOT, blank_models, dense_model, fake, write

import compare
from compare.measure.passes.context import Pass
from compare.measure.passes.registry import PASSES
from compare.records import series
from compare.records.metrics import METRICS, Metric
from compare.records.work import Work

MANUAL = (ROOT / "docs/development.md").read_text()
METRIC, WORKLOAD, PASS = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)


def test_a_metric_is_one_row(monkeypatch):
    rows = {}
    exec(METRIC, {"METRICS": rows, "Metric": Metric, "series": series, "Work": Work})
    monkeypatch.setitem(METRICS, "latency_max", rows["latency_max"])
    builds, models = (fake(), fake({"m": {"slow_every": 80}})), blank_models("m")

    unasked = compare.run(*builds, models, gate="latency", nodes="none")
    assert "latency_max" not in unasked.models[0]["metrics"]  # no pair made 100 calls

    result = compare.run(*builds, models, gate="latency,latency_max", nodes="none")
    (model,) = result.models
    assert model["calls"]["per_process"] >= 100
    assert (model["metrics"]["latency_max"]["ratio"], result.exit_code) == (pytest.approx(5), 1)
    assert "latency_max: 25.0 ms -> 125 ms" in str(result)
    for name in ("report.md", "report.html", "report.csv", "junit.xml"):
        assert "latency_max" in (result.folder / name).read_text(), name

    assert compare.load(result.folder, threshold="latency_max=500%").exit_code == 0
    accept = write("accept.yaml", [{"model": "m", "metric": "latency_max"}])
    assert compare.load(result.folder, accept=accept).exit_code == 0
    ungated = compare.load(result.folder, gate="latency")
    assert (ungated.exit_code, "--gate +latency_max" in str(ungated)) == (0, True)


def test_a_workload_is_one_file():
    shutil.copytree(ROOT / "compare", "compare")
    imports = "import numpy as np\nfrom .workload import Workload\n"
    journal = "run = Steps.run\nSteps.run = lambda self, steps: print(*steps) or run(self, steps)"
    write("compare/worker/workload_doubling.py", imports + WORKLOAD + journal)
    with open("compare/worker/registry.py", "a") as registry:
        registry.write('WORKLOADS["doubling"] = "workload_doubling"\n')
    jobs = Path("compare/records/jobs.py")
    jobs.write_text(jobs.read_text().replace('else "repeat"', 'else "doubling"'))
    sides = ["--ref", write("a.yaml", "runtime: onnxruntime"), "--target", "a.yaml"]
    model = dense_model("m.onnx", shape=(4096, 64))
    subprocess.run([*COMMAND, *sides, "--models", model, "--max-pairs", "1", "-o", "out"])
    (result,) = compare.load("out").models
    assert result["outputs"]["verdict"] == "match"
    for log in Path("out/logs").glob("m-*.log"):
        steps = [int(step) for step in log.read_text().split() if step.isdecimal() and int(step)]
        timed = list(range(1, result["calls"]["total"]))
        assert steps[: len(timed)] == timed  # an empty model is timed after it


def test_a_pass_is_one_file_and_its_failure_loses_nothing(monkeypatch):
    example = {"Pass": Pass}
    exec(PASS, example)
    monkeypatch.setitem(PASSES, "broken", example["PASS"]._replace(run=lambda _: {}["key"]))
    monkeypatch.setitem(PASSES, "log sizes", example["PASS"])
    result = compare.run(fake(), fake({"m": {"ms": 50}}), blank_models("m"), nodes="none")
    assert (result.exit_code, result.models[0]["notes"]) == (
        1,
        ["the logs were not sized: 'key'", "the ref printed 0 bytes", "the target printed 0 bytes"],
    )
