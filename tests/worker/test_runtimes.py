"""The whole job on the real runtimes. Planted effects are large, so that noise cannot matter."""

import csv
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    COMMAND,
    ROOT,
    RUNTIMES,
    chain_build,
    dense_model,
    save_model,
    tensor,
    to_ir,
    write,
)
from onnx.helper import make_node

import compare
from compare.builtin import catalog

ONCE = {"max_pairs": 1, "nodes": "none", "gate": "outputs"}


@pytest.mark.parametrize("mode", ["latency", pytest.param("throughput", marks=pytest.mark.slow)])
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_planted_slowdown_is_found_and_its_nodes_named(runtime, mode):
    streams = (
        {"streams": 2, "threads": 2 if runtime == "openvino" else 1} if mode == "throughput" else {}
    )
    ref, target = (chain_build(runtime, links, **streams) for links in (20, 40))
    result = compare.run(ref, target, mode=mode, gate=f"{mode},outputs")
    (model,) = result.models
    assert (model["verdict"], model["outputs"]["verdict"], result.exit_code) == (
        "regressed",
        "match",
        1,
    )
    assert 1.5 < model["metrics"][mode]["ratio"] ** (1 if mode == "latency" else -1) < 2.5
    assert set(model["metrics"]) >= {
        "load",
        "first_inference",
        "latency_p95",
        "rss",
        "cpu",
        "page_faults",
    }
    new = [node for node in model["nodes"] if node["cause"] == "new"]
    assert len(new) == 20
    assert {(n["op"], n["ref_us"], n["verdict"]) for n in new} == {("MatMul", 0, "regressed")}
    assert len(new[0].get("stream_us", {}).get("target", [])) == (2 if streams else 0)
    with open(result.folder / model["nodes_file"].replace(".md", ".csv")) as file:
        assert [row["target"] for row in csv.DictReader(file)] == [
            ", ".join(n["target"]) for n in model["nodes"]
        ]
    lines = (result.folder / "nodes.txt").read_text().split("\n")
    assert (lines[0][-5:], lines[1], lines[-2:]) == ("onnx:", "STREAM0:", ["", ""])
    assert "link30" in lines


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_identical_builds_pass(runtime):
    result = compare.run(
        chain_build(runtime, 20), chain_build(runtime, 20), threshold="30%,load=100%"
    )
    assert (result.models[0]["verdict"], result.exit_code) == ("unchanged", 0)


@pytest.mark.slow
def test_onnxruntime_1_21_made_lrn_slower(cli):
    configs = ["--ref", ROOT / "configs/cfg_a.yaml", "--target", ROOT / "configs/cfg_b.yaml"]
    nodes = [
        make_node("Relu", ["x"], ["a"], "relu"),
        make_node("LRN", ["a"], ["y"], "norm", size=5, alpha=1e-4, beta=0.75),
    ]
    shape = [1, 64, 56, 56]
    save_model("lrn.onnx", nodes, [tensor("x", shape)], [tensor("y", shape)])
    code, out, _ = cli(
        *configs, "--models", "lrn.onnx", "--set", "threads=1", "--gate", "latency", "-o", "run"
    )
    report = json.loads(Path("run/report.json").read_text())
    assert [build["version"] for build in report["builds"].values()] == ["1.20.0", "1.21.0"]
    top = report["models"][0]["nodes"][0]
    assert (code, top["sources"], top["verdict"], top["cause"]) == (
        1,
        ["norm"],
        "regressed",
        "same kernel",
    )
    assert "LRN norm" in out


@pytest.mark.slow
def test_two_runtimes_are_matched_node_for_node():
    builds = ({"runtime": runtime, "precision": "f32"} for runtime in RUNTIMES)
    (model,) = compare.run(*builds, "builtin:squeezenet", max_pairs=1, nodes="all").models
    convolutions = [node for node in model["nodes"] if node["op"] == "Conv"]
    assert len(convolutions) == 26
    assert {(len(n["ref"]), len(n["target"]), len(n["sources"])) for n in convolutions} == {
        (1, 1, 2)
    }
    assert model["outputs"]["verdict"] == "match"


@pytest.mark.slow
def test_external_weights_and_the_runtimes_own_formats():
    import onnxruntime

    path = dense_model("in place/m.onnx", save_as_external_data=True, location="w.data")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = "m.ort"
    onnxruntime.InferenceSession(dense_model("whole.onnx"), options)
    for runtime, own in (("onnxruntime", "m.ort"), ("openvino", to_ir(path, "m.xml"))):
        ref, target = (
            {"runtime": runtime, "models": {"name": "m", "path": p}} for p in (path, own)
        )
        (model,) = compare.run(ref, target, **ONCE | {"nodes": "all"}).models
        assert model["outputs"]["verdict"] == "match"
        assert any(node["ref"] and node["target"] for node in model["nodes"])


def test_a_tiny_model_says_that_the_call_is_most_of_its_time():
    build = {"runtime": "onnxruntime"}
    (model,) = compare.run(build, build, catalog.empty(), max_pairs=1, nodes="none").models
    assert "the Python call is m" in " ".join(model["notes"])


def test_a_stateful_model_is_reset_on_a_fixed_schedule():
    import openvino as ov
    from openvino import opset13 as ops

    from compare.worker import adapter, messages, workload

    x = ops.parameter([1, 4], np.float32, name="x")
    state = ops.read_value(ops.constant(np.zeros((1, 4), "f")), "sum", np.float32, [1, 4])
    total = ops.add(state, x)
    x.output(0).set_names({"x"})
    ov.save_model(ov.Model([ops.result(total)], [ops.assign(total, "sum")], [x]), "sum.xml")
    runtime = adapter.create("openvino", messages.Setup("latency", "CPU", 1, None, None, "f32", {}))
    runtime.open()
    runtime.load(messages.Load("sum.xml", "."))
    np.save("x.npy", np.ones((1, 4), "f"))
    steps = workload.create(runtime, messages.Begin("repeat", {"x": "x.npy"}, {}, {}))
    for count, since_reset in ((5, 5), (5, 5), (35, 3)):
        steps.take_turn(range(count))
        assert next(iter(runtime.outputs(None).values()))[0, 0] == since_reset
    build = {"runtime": "openvino"}
    assert compare.run(build, build, "sum.xml", **ONCE).models[0]["outputs"]["verdict"] == "match"


@pytest.mark.slow
@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_transformer_from_the_hub_runs_with_no_shapes(runtime):
    build = {"runtime": runtime}
    address = "hf://Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"
    (model,) = compare.run(build, build, address, **ONCE).models
    assert model["outputs"]["verdict"] == "match"
    assert [(each["shape"], each["defaulted"]) for each in model["inputs"]] == [
        ([1, 128], True)
    ] * 3


@pytest.mark.slow
def test_selftest_tries_each_size(cli):
    write("a.yaml", "runtime: onnxruntime\nthreads: 1")
    code, out, _ = cli("selftest", "a.yaml", "-t", 0, "--max-pairs", 2)
    rows = [line.split()[:3] for line in out.splitlines()[3:8]]
    assert rows == [
        ["nothing", "3%", "1"],
        ["twin", "3%", "1"],
        ["+2%", "1%", "1"],
        ["+5%", "3%", "1"],
        ["+10%", "3%", "1"],
    ]
    assert "no .pyc files" in " ".join(out.split())
    assert "smallest threshold" in out
    assert [line.split()[1] for line in out.splitlines() if line.startswith("ok ")][:2] == [
        "nodes",
        "a",
    ]
    assert code == (3 if "FAILED" in out else 0)


def test_the_manuals_new_runtime_is_one_file_and_one_line(tmp_path):
    shutil.copytree(ROOT / "compare", "compare")
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/runtimes.md").read_text(), re.DOTALL)[1]
    imports = "import numpy as np\nfrom .adapter import Adapter, Request\n"
    write("compare/worker/runtime_numpy.py", imports + code)
    with open("compare/worker/registry.py", "a") as registry:
        registry.write('KINDS["numpy"] = Kind("runtime_numpy", ".npy", "")\n')
    np.save("m.npy", np.eye(64, dtype="f"))
    sides = ["--ref", write("a.yaml", "runtime: numpy"), "--target", "a.yaml"]
    subprocess.run([*COMMAND, *sides, "--models", "m.npy", "--max-pairs", "1", "-o", "out"])
    assert compare.load("out").models[0]["outputs"]["verdict"] == "match"
