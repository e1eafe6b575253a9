"""`--debug` and `repro`, on a real regression: OpenVINO held to SSE4.1."""

import json
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import chain_build, save_model, tensor, to_ir
from onnx.helper import make_node

import compare
from compare.measure.passes.debug import read_cpudbg
from compare.models.graphs import read_graph
from compare.records.samples import Node

x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="limits an x86 instruction set")


def small_network(path):
    rng = np.random.default_rng(0)
    nodes = [
        make_node("Conv", ["x", "w1"], ["a"], "first"),
        make_node("Tanh", ["a"], ["b"], "tanh"),
        make_node("MaxPool", ["b"], ["c"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        make_node("Neg", ["minus_w2"], ["w2"], "fold"),
        make_node("Conv", ["c", "w2"], ["d"], "heavy", pads=[2, 2, 2, 2]),
        make_node("GlobalAveragePool", ["d"], ["y"], "mean"),
    ]
    weights = {
        "w1": rng.standard_normal((64, 8, 1, 1), "f"),
        "minus_w2": rng.standard_normal((128, 64, 5, 5), "f"),
    }
    return save_model(
        path, nodes, [tensor("x", [1, 8, 48, 48])], [tensor("y", [1, 128, 1, 1])], weights
    )


@pytest.fixture(scope="module", params=["onnx", pytest.param("xml", marks=pytest.mark.slow)])
def regressed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sse41")
    path = small_network(folder / "net.onnx")
    path = to_ir(path, folder / "net.xml") if request.param == "xml" else path
    ref = {"runtime": "openvino", "threads": 1, "precision": "f32"}
    target = ref | {"env": {"ONEDNN_MAX_CPU_ISA": "SSE41"}}
    return compare.run(
        ref, target, path, gate="latency", debug=["onednn", "cpudbg"], output_dir=folder / "run"
    )


@x86
def test_the_kernel_change_and_both_primitives_are_named(regressed):
    (model,) = regressed.models
    top = model["nodes"][0]
    assert (top["sources"], top["verdict"], top["cause"]) == (
        ["heavy"],
        "regressed",
        "kernel changed",
    )
    assert "avx" in top["ref_kernel"]
    assert "sse4" in top["target_kernel"]
    section = (regressed.folder / model["nodes_file"]).read_text().split("## Primitives")[1]
    ref, target = [row for row in section.split("##")[0].splitlines() if row.startswith("| heavy")]
    assert ("avx" in ref, "sse41" in target) == (True, True)
    assert all("ic64oc128_ih24oh24kh5" in row and "src:f32:" in row for row in (ref, target))
    assert model["notes"] == [
        "--debug cpudbg: each build has no debug log: that takes OpenVINO built with "
        "-DENABLE_DEBUG_CAPS=ON, which its wheels are not"
    ]


@pytest.mark.slow
@x86
def test_repro_writes_a_cut_that_shows_the_regression_by_itself(regressed, cli):
    code, out, _ = cli("repro", regressed.folder, "net", "heavy", "-o", "out")
    assert (code, "A cut of 1 node (Conv" in out) == (0, True)
    (model,) = [path for path in Path("out").glob("model.*") if path.suffix != ".bin"]
    assert [node.name for node in read_graph(str(model)).nodes] == ["heavy"]
    (fed,) = np.load("out/inputs.npz").values()
    assert fed.shape == (1, 64, 24, 24)
    assert 0.5 < fed.mean() < fed.max() <= 1  # pooled from a Tanh, and not made up
    assert "compare" not in Path("out/repro.py").read_text().replace("compare(", "")
    printed = subprocess.check_output([sys.executable, "out/repro.py"], text=True)
    assert float(printed.split()[-1]) > 1.3
    assert "ONEDNN_MAX_CPU_ISA" in Path("out/report.md").read_text()
    found = json.loads(Path("out/repro.json").read_text())
    assert (found["symptom"], found["cure"]) == ("latency", {"env": {"ONEDNN_MAX_CPU_ISA": None}})
    if shutil.which("perf"):
        top = found["functions"][0]
        assert (top["library"], "sse41" in top["name"]) == ("generated code", True)


@pytest.mark.slow
def test_onednn_debugging_says_when_a_runtime_does_not_use_it():
    builds = (chain_build("onnxruntime", links) for links in (5, 20))
    result = compare.run(*builds, gate="latency", debug="onednn", nodes="none")
    assert "does not use oneDNN" in json.dumps(result.models[0]["notes"])


DEBUG_BUILD = """\
[ DEBUG ] conv.cpp:1432 prepareParams() verbose##my conv##cpu,convolution,jit:avx2,\
forward_inference,src_f32::blocked:aBcd8b::f0 bia_undef::undef::: dst_f32::blocked:aBcd8b::f0,,\
alg:convolution_direct,mb1_ic8oc8
======= ENABLE_DEBUG_CAPS:OV_CPU_SUMMARY_PERF ======
Summary of net @123
     Total(us): 4000
 Total_avg(us): 1300
 perf_by_type:
          92 % :  1.2e+06(us)  Convolution_jit_avx2_f32
 perf_by_node:
    92.31 %      1200(us)x3 #4 my conv Convolution_jit_avx2_f32
======= ENABLE_DEBUG_CAPS:OV_CPU_SUMMARY_PERF ======
 perf_by_node:
    90.00 %      1250(us)x3 #4 my conv Convolution_jit_avx2_f32
"""


def test_a_debug_builds_log_gives_primitives_and_times_per_stream():
    conv, other = Node("my conv", "Convolution"), Node("other", "Relu")
    assert read_cpudbg(DEBUG_BUILD.splitlines(), [conv, other])
    assert (conv.primitive.implementation, conv.primitive.problem) == ("jit:avx2", "mb1_ic8oc8")
    assert conv.primitive.layouts == "src:f32:aBcd8b dst:f32:aBcd8b"
    assert (conv.summary_us, other.summary_us, other.primitive) == ([1200, 1250], [], None)
