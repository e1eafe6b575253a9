"""The examples in docs/development.md, run as they stand."""

import re
import shutil
import subprocess

import pytest
from helpers import COMMAND, ROOT, blank_models, chain_build, fake, write

import compare
from compare.records import series
from compare.records.metrics import METRICS, Metric
from compare.records.options import declared
from compare.records.work import Work
from compare.workflows.run import plan

MANUAL = (ROOT / "docs/development.md").read_text()
MANUAL_OF_OPTIONS = (ROOT / "docs/command-line.md").read_text()
METRIC, REGISTRY_LINE, WORKER_SIDE, HARNESS_SIDE, PASS = re.findall(
    r"```python\n(.*?)```", MANUAL, re.DOTALL
)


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


@pytest.mark.slow
def test_a_metric_of_the_calls_gets_node_blame(monkeypatch):
    rows = {}
    exec(METRIC, {"METRICS": rows, "Metric": Metric, "series": series, "Work": Work})
    monkeypatch.setitem(METRICS, "latency_max", rows["latency_max"])
    builds = chain_build("onnxruntime", 2), chain_build("onnxruntime", 200)
    (model,) = compare.run(*builds, gate="latency_max", threshold="latency=100000%").models
    assert (model["because"], model["metrics"]["latency"]["verdict"]) == (
        ["latency_max"],
        "unchanged",
    )
    assert any(line.startswith("MatMul") for line in model["why"])


def test_each_declared_option_is_in_the_manual_and_no_other_is_taken():
    for each in declared("main"):
        flag = each.about.flags[-1] if each.about.flags else f"--{each.keyword.replace('_', '-')}"
        assert (flag in MANUAL_OF_OPTIONS) == bool(each.about.help), flag
    with pytest.raises(TypeError, match="did you mean 'max_pairs'"):
        compare.run(fake(), fake(), max_pair=1)


def test_a_workload_is_a_file_on_each_side_and_a_registry_line():
    shutil.copytree(ROOT / "compare", "compare")
    write("compare/measure/workloads/burst.py", HARNESS_SIDE)
    write("compare/worker/workload_burst.py", WORKER_SIDE)
    with open("compare/worker/registry.py", "a") as registry:
        registry.write(REGISTRY_LINE)
    model = {"path": blank_models("m")[0]}
    write("ref.yaml", fake(models=[model, model | {"burst": 3}]))
    write("target.yaml", fake({"m": {"ms": 50}}))
    sides = ["--ref", "ref.yaml", "--target", "target.yaml"]
    done = subprocess.run([*COMMAND, *sides, "--gate", "latency,outputs", "-o", "out"])
    found = {
        each["name"]: (
            each["metrics"]["latency"]["ref"],
            each["verdict"],
            each["outputs"]["verdict"],
        )
        for each in compare.load("out").models
    }
    assert done.returncode == 1
    assert found == {"m": (25, "regressed", "match"), "m[burst=3]": (75, "regressed", "match")}
    write("ref.yaml", fake(models=[model | {"burst": "many"}]))
    done = subprocess.run([*COMMAND, *sides], capture_output=True, text=True)
    assert (done.returncode, "ref.yaml: models: `burst` is a number" in done.stderr) == (2, True)


def test_a_pass_is_one_file_and_its_failure_loses_nothing(monkeypatch):
    write("log_sizes.py", PASS + "BROKEN = PASS._replace(run=lambda _: {}['key'])")
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(plan, "EVIDENCE_PASSES", ("log_sizes:BROKEN", "log_sizes:PASS"))
    result = compare.run(fake(), fake({"m": {"ms": 50}}), blank_models("m"), nodes="none")
    assert (result.exit_code, result.models[0]["notes"]) == (
        1,
        ["the logs were not sized: 'key'", "the ref printed 0 bytes", "the target printed 0 bytes"],
    )
