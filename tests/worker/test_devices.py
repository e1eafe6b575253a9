"""Devices other than the plain CPU, as far as one without them can show."""

import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import (
    ROOT,
    dense_model,
    judged,
    notes_on,
    planted,
    record_of,
    stored_pairs,
    tensor,
    write,
)
from onnx import helper
from ruamel.yaml import YAML

import compare
from compare.builds.launch import prepare
from compare.builtin import catalog
from compare.hosts.info import read_or_empty
from compare.measure.passes.placement import share_on
from compare.parsers import logs, openvino_counters
from compare.records.graphs import Graph, GraphNode
from compare.records.jobs import Build
from compare.records.samples import Node
from compare.worker import adapter, messages, workload
from compare.worker.adapter import Request
from compare.worker.messages import Load, Setup

ONCE = {"max_pairs": 1, "nodes": "none"}
ORT = {"runtime": "onnxruntime"}
IS_INTEL = "GenuineIntel" in read_or_empty(Path("/proc/cpuinfo"))


@pytest.mark.parametrize(
    ("ref", "target", "side", "code"),
    [("CPU", "Azure", "target", 1), ("Azure", "CPU", "ref", 3), ("Azure", "Azure", "both", 3)],
)
def test_a_provider_that_takes_no_node_is_an_error(ref, target, side, code):
    result = compare.run(ORT | {"device": ref}, ORT | {"device": target}, dense_model("m.onnx"))
    (model,) = result.models
    assert (result.exit_code, model["error"]["side"], model["pairs"]) == (code, side, 1)
    assert "Azure took none of the model's nodes, and CPU ran them all" in model["error"]["message"]
    assert set(model["on_device"].values()) == {0}
    assert stored_pairs(result)[0]["work"]["loading"] == "alone"


def test_a_providers_share_counts_the_nodes_that_it_fused():
    graph = Graph([GraphNode(f"n{index}", "Relu", [], []) for index in range(10)])
    on_cpu = Node("c", "Conv", provider="CPU", sources={"n0": "Conv", "n1": "Relu"})
    fused, copy = Node("all", "Kernel_0", provider="QNN"), Node("m", "MemcpyToHost", provider="QNN")
    shares = [share_on("qnn", nodes, graph) for nodes in ([fused], [fused, on_cpu], [copy, on_cpu])]
    assert shares == pytest.approx([1, 0.8, 0])


def cuda_profile(with_kernels, is_by_start=False):
    """Two runs of a Conv that takes 5 us to launch, and 400 in two kernels."""

    def event(category, name, start, us, **arguments):
        fields = {"cat": category, "pid": 1, "tid": 1, "dur": us, "ts": start, "ph": "X"}
        return json.dumps(fields | {"name": name, "args": arguments})

    lines = []
    for start in (1000, 2000):
        conv = {"op_name": "Conv", "provider": "CUDAExecutionProvider", "node_index": "0"}
        run = [event("Node", "conv_kernel_time", start + 1, 5, **conv)]
        parent = {"op_name": "Conv", "parent_name": "conv_kernel_time"}
        run += [
            event("Kernel", "gemm", start + 9, us, **parent) for us in (100, 300) if with_kernels
        ]
        run.insert(0 if is_by_start else len(run), event("Session", "model_run", start, 500))
        lines += run
    return "[\n" + ",\n".join(lines) + "\n]"


@pytest.mark.parametrize("is_by_start", [False, True])
def test_a_cuda_nodes_time_is_its_kernels(is_by_start):
    (node,) = logs.parse(cuda_profile(True, is_by_start))[0].streams[0]
    assert (node.us, node.is_launch) == ([400], False)


def test_launches_are_called_so_and_never_set_beside_kernels():
    (launch,), (kernel,) = (logs.parse(cuda_profile(each))[0].streams[0] for each in (False, True))
    both, mixed = (
        judged(record_of("m", 2, nodes={"ref": [launch], "target": [target]}))
        for target in (launch, kernel)
    )
    assert (bool(both.models[0].nodes), mixed.models[0].nodes) == (True, None)
    assert "to launch each node's work" in " ".join(notes_on(both))
    assert "the ref's node times are only launches" in notes_on(mixed)[0]


@pytest.mark.parametrize(("precision", "override"), [("f32", "0"), ("f16", None), (None, None)])
def test_f32_on_tensorrt_is_not_tf32_and_pips_cuda_is_loaded(monkeypatch, precision, override):
    from compare.worker import onnxruntime_providers as providers

    preloads, variables = [], {}
    monkeypatch.setattr(providers, "_preload_cuda", lambda: preloads.append(1))
    monkeypatch.setattr(os, "environ", variables)
    setup = messages.Setup("latency", "TensorRT", None, None, None, precision, {})
    adapter.create("onnxruntime", setup).open()
    assert (variables.get("NVIDIA_TF32_OVERRIDE"), preloads) == (override, [1])


@pytest.mark.slow
@pytest.mark.parametrize("threads", [1, 2])
def test_threads_reach_the_openvino_provider(threads):
    build = ORT | {"packages": ["onnxruntime-openvino==1.24.1"], "device": "OpenVINO"}
    build |= {"threads": threads, "options": {"device_type": "CPU"}}
    result = compare.run(build, build, catalog.dense(1024), **ONCE)
    (model,) = result.models
    assert model["on_device"] == {"ref": 1, "target": 1}
    assert "all of the ref's nodes ran on OpenVINO" in " ".join(model["notes"])
    assert result.builds["ref"]["effective"]["threads"] == str(threads)
    assert model["metrics"]["cpu"]["ref"] < 100 * threads + 15


def against_the_plugin(device):
    build = ORT | {"packages": ["onnxruntime==1.32.0", "onnxruntime-ep-openvino==1.8.1"]}
    build |= {"provider_library": "onnxruntime-ep-openvino", "device": device}
    return compare.run(ORT, build, dense_model("m.onnx"), gate="outputs")


@pytest.mark.slow
@pytest.mark.skipif(not IS_INTEL, reason="the OpenVINO plugin offers only Intel's devices")
def test_a_plugin_provider_is_registered_and_runs_the_nodes():
    (model,) = against_the_plugin("OpenVINO").models
    assert (model["on_device"], model["outputs"]["verdict"]) == ({"target": 1}, "match")


@pytest.mark.slow
@pytest.mark.skipif(IS_INTEL, reason="the OpenVINO plugin finds Intel's CPUs")
@pytest.mark.parametrize("device", ["OpenVINO", "KnownToThePluginAlone"])
def test_a_plugin_that_finds_no_device_says_so(device):
    result = against_the_plugin(device)
    assert result.exit_code == 1
    assert "onnxruntime_ep_openvino finds no device" in result.builds["target"]["error"]


@pytest.mark.slow
def test_a_plugin_that_is_not_asked_for_need_find_nothing():
    assert against_the_plugin("CPU").exit_code == 0


@pytest.mark.slow
def test_custom_operators_are_registered():
    node = helper.make_node("NegPos", ["x"], ["below", "above"], domain="ai.onnx.contrib")
    outputs = [tensor(name, [4, 4]) for name in node.output]
    graph = helper.make_graph([node], "custom", [tensor("x", [4, 4])], outputs)
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("ai.onnx.contrib", 1)]
    onnx.save(helper.make_model(graph, ir_version=7, opset_imports=opsets), "m.onnx")
    build = ORT | {"packages": ["onnxruntime==1.32.0", "onnxruntime-extensions==0.15.2"]}
    with_them = build | {"custom_ops": "onnxruntime_extensions"}
    assert compare.run(build, with_them, "m.onnx", **ONCE).models[0]["verdict"] == "fixed"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"custom_ops": ["lib/ops.so"]}, "ops.so does not exist"),
        ({"provider_library": "no_such_plugin"}, "add it to `packages`"),
        ({"runtime": "openvino", "custom_ops": "json"}, "'json' is no file"),
        ({"runtime": "openvino", "device": "BATCH:CPU(4)"}, "add --tput"),
    ],
)
def test_a_wrong_setting_for_a_device_is_refused(keys, words):
    with pytest.raises(compare.Error, match=words):
        compare.run(ORT | keys, ORT | keys, dense_model("m.onnx"))


@pytest.mark.parametrize("is_a_stream", [False, True])
def test_the_batch_device_runs_and_answers(is_a_stream):
    ref, target = (
        {"runtime": "openvino", "device": f"BATCH:CPU({size})"}
        | {"options": {"AUTO_BATCH_TIMEOUT": 20}}
        for size in (3, 4)
    )
    model = {"path": dense_model("m.onnx", shape=(1, 64))}
    inputs = [{"x": np.full((1, 64), value, "f")} for value in range(5)] if is_a_stream else None
    result = compare.run(ref, target, model, inputs=inputs, mode="throughput", **ONCE)
    assert (result.models[0]["error"], result.models[0]["outputs"]["verdict"]) == (None, "match")


@pytest.mark.parametrize("name", ["repeat", "stream"])
def test_no_turn_or_answer_leaves_a_batch_part_filled(name):
    """Counted and not timed, since the real device now and then misses a full batch too."""
    runtime = openvino_adapter("BATCH:CPU(3)", dense_model("m.onnx", shape=(1, 64)))
    calls, make = Counter(), runtime.request

    def counted(feed, slot):
        infer = make(feed, slot).infer
        return Request(lambda: (calls.update([slot]), infer()))

    runtime.request = counted
    np.save("x.npy", np.ones((1, 64), "f"))
    steps = workload.create(runtime, messages.Begin(name, {"x": "x.npy"}, {}, {}))
    steps.take_turn(range(steps.parallel + 1))
    steps.call(0)
    assert steps.parallel >= 3
    assert calls == dict.fromkeys(range(steps.parallel), 3)


def openvino_adapter(device, model):
    options = {"AUTO_BATCH_TIMEOUT": "20"}
    runtime = adapter.create(
        "openvino", Setup("throughput", device, None, None, None, None, options)
    )
    runtime.open()
    runtime.load(Load(str(model), "."))
    return runtime


def test_an_npus_counters_are_kept_though_its_runtime_model_has_no_work():
    bare = {"shape": "[1]", "input_shapes": [], "after": []}
    data = {
        "device": "NPU",
        "nodes": [bare | {"name": "x"}, bare | {"name": "dummy"}, bare | {"name": "y"}],
        "counters": {"conv": ["Convolution", "DPU"], "soft": ["Softmax", "Shave"]},
        "snapshots": [{"inferences": 3, "average_us": [{"conv": 40.0, "soft": 2.0}]}],
    }
    profile = openvino_counters.parse(data, turns=1)
    nodes = [(node.name, node.op, node.kernel) for node in profile.nodes]
    assert nodes == [("conv", "Convolution", "DPU"), ("soft", "Softmax", "Shave")]
    assert profile.turns == [[[40, 2]]]


def test_a_source_built_openvino_is_told_where_its_libraries_are(tmp_path):
    launch = prepare(Build("openvino", "a", bin_folder=str(tmp_path)), 1)
    assert launch.env["OPENVINO_LIB_PATHS"].split(os.pathsep)[0] == str(tmp_path)


def test_the_action_finds_the_library_of_a_python_that_does_not():
    lib = Path("python/bin/../lib").absolute()
    lib.resolve().mkdir(parents=True)
    python = write(
        "python/bin/python",
        f"""#!/bin/bash
[[ $LD_LIBRARY_PATH == {lib}* ]] || exit 127
if [ "$2" = venv ]; then
  mkdir -p "$3/bin"; ln -s "$0" "$3/bin/python"; ln -s "$0" "$3/bin/compare-perf"
fi
""",
    )
    python.chmod(0o755)
    env = {"PYTHON": str(python.absolute()), "RUNNER_TEMP": os.getcwd(), "GITHUB_OUTPUT": "output"}
    steps = YAML(typ="safe").load(ROOT / "action.yml")["runs"]["steps"]
    for script in (step["run"] for step in steps if "run" in step):
        subprocess.run(["bash", "-eo", "pipefail", "-c", script], env=os.environ | env, check=True)
    assert Path("output").read_text() == "exit-code=0\n"


def selftest_lines(cli, build):
    code, out, _ = cli("selftest", write("a.yaml", build), "-t", 0, "--max-pairs", 2)
    return code, " ".join(out.split())


@pytest.mark.slow
def test_selftest_says_that_no_node_ran_on_the_device(cli):
    code, out = selftest_lines(cli, ORT | {"device": "Azure"})
    assert (code, out.startswith("FAILED nodes run on the device: Azure took none")) == (3, True)
    assert ("on Azure;" in out, os.getcwd() in out) == (True, False)


@pytest.mark.slow
def test_selftest_catches_calls_that_do_not_wait_for_their_work(cli):
    code, out = selftest_lines(cli, planted({"answers_at_once": True}))
    assert (code, "FAILED a timed call waits for its work" in out) == (3, True)


@pytest.mark.pure
def test_each_provider_gets_flags_precision_and_memory_in_its_own_terms():
    from compare.worker import onnxruntime_providers as providers

    def setup(precision=None, **options):
        return Setup("latency", "", None, None, None, precision, options)

    qnn, coreml, tensorrt, dml = (
        name + providers.SUFFIX for name in ("QNN", "CoreML", "Tensorrt", "Dml")
    )
    assert [providers.spelt_for(each, "true") for each in (qnn, coreml, tensorrt)] == [
        *"11",
        "True",
    ]
    assert providers.own_options(qnn, setup("f32"), 0) == {"enable_htp_fp16_precision": "0"}
    assert providers.float_bits(qnn, setup()) == 16
    with pytest.raises(adapter.BadOption, match="picks its own"):
        providers.own_options(coreml, setup("f32"), 0)
    memories = [providers.memory_of(each, setup(device_id="1")) for each in (tensorrt, dml, qnn)]
    assert memories == [("cuda", 1), ("dml", 1), ("cpu", 0)]


TOKENIZER = """
import openvino as ov, openvino_tokenizers as tokenizers
from openvino import opset15 as ops
text = ops.parameter([2], ov.Type.string, name="text")
parts = ops.string_tensor_unpack(text).outputs()
folded = tokenizers._get_factory().create("CaseFold", parts, {"encoding": "utf-8"})
ov.save_model(ov.Model([ops.string_tensor_pack(*folded.outputs())], [text]), "fold.xml")
"""


@pytest.mark.slow
def test_openvino_takes_the_operators_of_its_tokenizers_package():
    keys = {"runtime": "openvino", "packages": ["openvino-tokenizers==2026.4.1.0"]}
    launch = prepare(Build(name="a", **keys), 600)
    subprocess.run([launch.python, "-c", TOKENIZER], env=launch.env, check=True)
    result = compare.run(keys, keys | {"custom_ops": "openvino-tokenizers"}, "fold.xml", **ONCE)
    assert (result.models[0]["verdict"], result.models[0]["error"]["side"]) == ("fixed", "ref")


@pytest.mark.slow
def test_an_old_onnxruntime_gives_node_times_for_a_model_with_string_weights():
    words = helper.make_tensor("words", onnx.TensorProto.STRING, [300], [b"a word"] * 300)
    picked = helper.make_node("Gather", ["words", "x"], ["y"], "pick")
    x, y = tensor("x", [16], onnx.TensorProto.INT64), tensor("y", [16], onnx.TensorProto.STRING)
    graph, opsets = (
        helper.make_graph([picked], "g", [x], [y], [words]),
        [helper.make_opsetid("", 13)],
    )
    onnx.save(helper.make_model(graph, ir_version=7, opset_imports=opsets), "m.onnx")
    result = compare.run(*["onnxruntime==1.17.3"] * 2, "m.onnx", max_pairs=1, nodes="all")
    assert [node["op"] for node in result.models[0]["nodes"]] == ["Gather"]
