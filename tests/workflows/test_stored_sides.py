"""`measure`, and its folder as a side."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import blank_models, dense_model, fake, write

import compare


@pytest.fixture
def baseline():
    return compare.benchmark(fake(), blank_models("a", "b"), nodes="none").folder


def test_measure_prints_absolute_figures_with_the_host_and_revision(cli):
    config = write("a.yaml", fake({"bad": {"load": "raise"}}, revision="abc123"))
    code, out, _ = cli("measure", config, "--models", *blank_models("m", "bad"), "-o", "out")
    assert code == 3
    assert all(words in out for words in ("25.0 ms", "revision abc123", "CPUs", "own words"))
    assert cli("report", "out")[1] == out
    assert compare.load("out").to_frame()["latency"][0] == 25


@pytest.mark.slow
def test_benchmark_feeds_the_arrays_given():
    model = dense_model("m.onnx", shape=("rows", 64))
    result = compare.benchmark({"runtime": "onnxruntime"}, model, {"x": np.ones((3, 64))})
    assert result.models[0]["inputs"][0]["shape"] == [3, 64]
    assert result.models[0]["metrics"]["latency"]["value"] > 0
    again = compare.run(result.folder, {"runtime": "onnxruntime"}, nodes="all", gate="outputs")
    assert again.models[0]["inputs"][0]["shape"] == [3, 64]
    assert again.models[0]["nodes"][0]["sources"] == ["dense"]


def test_a_stored_side_cannot_claim_a_paired_runs_certainty(baseline):
    result = compare.run(baseline, fake({"a": {"ms": 50}, "b": {"ms": 27}}), gate="latency")
    doubled, slightly = result.models
    assert (doubled["verdict"], doubled["method"]) == ("regressed", "stored")
    assert (slightly["verdict"], slightly["metrics"]["latency"]["low"] < 1) == (
        "inconclusive",
        True,
    )
    assert result.geomean["latency"]["high"] / result.geomean["latency"]["ratio"] >= 1.1
    assert compare.load(result.folder, drift="1%").models[1]["verdict"] == "regressed"


@pytest.mark.slow
def test_two_stored_sides_and_a_changed_host(baseline):
    models = [*blank_models("a"), write("c.onnx", "another model than b")]
    later = compare.benchmark(fake({"a": {"ms": 50}}), models, nodes="none").folder
    run = json.loads(Path(later, "run.json").read_text())
    write(later / "run.json", run | {"host": run["host"] | {"cpu": "another"}})
    result = compare.run(baseline, later, gate="latency")
    assert [m["verdict"] for m in result.models] == ["regressed", "added", "removed"]
    assert "the hosts differ" in str(result)


def test_a_check_that_a_stored_ref_could_not_make_is_still_owed(baseline):
    later = shutil.copytree(baseline, "later")
    for path in baseline.glob("samples/*"):
        write(path, json.loads(path.read_text()) | {"failed_passes": ["placement"]})
    result = compare.run(baseline, later, gate="outputs")
    assert (result.exit_code, result.models[0]["because"]) == (3, ["placement"])


def test_a_stored_side_must_be_of_the_same_mode(baseline):
    with pytest.raises(compare.Error, match="was measured in latency mode"):
        compare.run(baseline, fake(), mode="throughput")
