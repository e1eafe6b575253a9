"""Vendors' tools that cannot run here. Their stand-ins follow the rules of their sources."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, SAMPLE_LOGS, blank_models, dense_model, save_model, tensor, write
from onnx.helper import make_node

import compare
from compare.parsers import logs

QUICK = {"max_pairs": 1, "nodes": "none", "gate": "latency"}


def program(path, source):
    write(path, f"#!{sys.executable}\n{source}").chmod(0o755)


def vendor(name, env=None, **keys):
    program(f"bin/{name}", (ROOT / f"tests/vendors/{name}.py").read_text())
    env = {"JOURNAL": str(Path("journal").absolute()), **(env or {})}
    return {"runtime": name, "bin_folder": "bin", "env": env, **keys}


def trtexec(release, env=None, **keys):
    return vendor("trtexec", {"RELEASE": release, **(env or {})}, **keys)


def journal():
    return [json.loads(line) for line in Path("journal").read_text().splitlines()]


def joining(shapes):
    """A model that concatenates inputs of these names and shapes."""
    node = make_node("Concat", list(shapes), ["y"], "join", axis=0)
    inputs = [tensor(name, shape) for name, shape in shapes.items()]
    return save_model("m.onnx", [node], inputs, [tensor("y", [None, 4])])


@pytest.mark.parametrize(
    ("extra", "ms"),
    [(None, 3), ("--noDataTransfers --useCudaGraph", 1.5), ("--noSpinWait --noCudaGraph", 3)],
)
def test_trtexec_10_and_11_time_the_same_things(extra, ms):
    builds = (trtexec(release, extra_options=extra) for release in ("10.16", "11.0"))
    result = compare.run(*builds, dense_model("m.onnx"), **QUICK)
    latency = result.models[0]["metrics"]["latency"]
    assert (latency["ref"], latency["target"]) == pytest.approx((ms, ms))


@pytest.mark.parametrize("keeps_its_options", [True, False])
def test_import_says_when_trtexec_logs_time_different_things(cli, keeps_its_options):
    write("engine", "1")
    for name, release, *flags in (
        ("old", "10.16"),
        ("new", "11.1"),
        ("alike", "11.1", "--includeDataTransfers", "--noCudaGraph", "--noSpinWait"),
    ):
        command = ["bin/trtexec", "--loadEngine=engine", *flags]
        log = subprocess.check_output(command, env=trtexec(release)["env"], text=True)
        write(f"{name}.log", log if keeps_its_options else log[log.index("[I] === Perf") :])
    out = " ".join(cli("import", "--ref", "old.log", "--target", "new.log")[1].split())
    assert "time different things (data transfers on -> off, cuda graph off -> on" in out
    assert "different things" not in cli("import", "--ref", "old.log", "--target", "alike.log")[1]


def test_a_side_that_trtexec_11_timed_by_its_own_defaults_is_not_judged():
    model, build = dense_model("m.onnx"), trtexec("11.0")
    compare.benchmark(build, model, nodes="none", output_dir="stored")
    assert compare.run("stored", build, **QUICK).exit_code == 0
    (path,) = Path("stored/samples").iterdir()
    write(path, json.loads(path.read_text()) | {"metrics_version": 1, "format": 2})
    result = compare.run("stored", build, **QUICK)
    assert (result.exit_code, "measure it again" in result.models[0]["error"]["message"]) == (
        3,
        True,
    )


@pytest.mark.parametrize("release", ["8.2", "8.5", "8.6", "10.0", "11.1"])
def test_trtexec_gets_only_the_flags_that_its_release_has(release, monkeypatch, tmp_path):
    odd = tmp_path / "c:a,b's"
    odd.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(odd))
    build = trtexec(release, {"INPUTS": "a:0 b"}, streams=3, precision="f32")
    model = joining({"a:0": ["rows", 4], "b": [2, 4]})
    result = compare.run(build, build, model, mode="throughput", max_pairs=1, nodes="all")
    assert (result.models[0]["error"], result.models[0]["nodes"][0]["ref"]) == (
        None,
        ["conv + relu"],
    )
    assert any(word.lower().endswith("streams=3") for word in journal()[-1])


def test_trtexec_11_cannot_be_asked_for_a_precision():
    builds = (trtexec(release, precision="f16") for release in ("10.16", "11.0"))
    result = compare.run(*builds, dense_model("m.onnx"), **QUICK)
    assert (result.exit_code, "convert the model to f16" in str(result.models[0]["error"])) == (
        3,
        True,
    )


@pytest.mark.slow
def test_the_luck_of_one_engine_is_no_regression():
    build = trtexec("10.16", {"LUCK": json.dumps([1, 1.2, 1, 1.2, 1.2, 1, 1.2, 1])})
    result = compare.run(build, build, dense_model("m.onnx"), **QUICK | {"max_pairs": 6})
    (model,) = result.models
    assert (model["verdict"], model["metrics"]["latency"]["low"] < 1) == ("inconclusive", True)
    assert str(journal()).count("--saveEngine") == 2 * model["pairs"]


ODD_NAMES = {"a:0": ["rows", 4], "in/a": [2, 4], "input-1": [3, 4]}


@pytest.mark.parametrize(
    ("shapes", "fed"),
    [
        ({"a": ["rows", 4], "b": [2, 4]}, ["a", "b"]),
        ({"a:0": ["rows", 4]}, ["a:0"]),
        (ODD_NAMES, ["in/a", "input-1"]),
    ],
)
def test_the_cpp_benchmark_app_is_fed_by_its_own_rules(shapes, fed):
    inputs = json.dumps({name: "rows" in shape for name, shape in shapes.items()})
    build = vendor("benchmark_app", {"INPUTS": inputs})
    (model,) = compare.run(build, build, joining(shapes), **QUICK).models
    assert (model["error"], journal()[-1]) == (None, fed)
    assert ("takes no file for a:0" in " ".join(model["notes"])) == (len(fed) < len(shapes))


@pytest.mark.slow
@pytest.mark.parametrize("shapes", [{"a": ["rows", 4], "b": [2, 4]}, ODD_NAMES])
def test_the_real_python_benchmark_app_is_fed_every_input(shapes):
    result = compare.benchmark(
        {"runtime": "benchmark_app"}, joining(shapes), time=0.2, nodes="none"
    )
    (log,) = result.folder.glob("logs/m-*.log")
    assert (result.exit_code, "random" in log.read_text()) == (0, False)


@pytest.mark.parametrize(
    ("dim", "size", "is_from_files"),
    [("rows", 5, False), ("past", 0, True), ("past + 1", 5, True), ("a:b", 5, True)],
)
@pytest.mark.slow
def test_perf_test_runs_the_shapes_that_were_asked_for(dim, size, is_from_files):
    model = {"path": joining({"a": [dim, 4], "b": [2, 4]}), "shapes": {dim: size}}
    result = compare.benchmark(vendor("onnxruntime_perf_test"), model, nodes="none")
    flags, shapes = journal()[-1]
    assert (result.exit_code, shapes["a"], "-I" not in flags) == (0, [size, 4], is_from_files)


@pytest.mark.slow
def test_perf_test_takes_the_users_inputs():
    np.savez("x.npz", x=np.ones((7, 64), "f"))
    model = {"path": dense_model("m.onnx", shape=("rows", 64)), "inputs": "x.npz"}
    compare.benchmark(vendor("onnxruntime_perf_test"), model, nodes="none")
    assert journal()[-1][1] == {"x": [7, 64]}


@pytest.mark.slow
def test_perf_test_gives_a_provider_its_threads_and_is_caught_on_the_cpu():
    build = vendor("onnxruntime_perf_test", device="OpenVINO", threads=2)
    result = compare.run(build, build, dense_model("m.onnx"), **QUICK)
    assert (result.exit_code, result.models[0]["error"]["stage"]) == (3, "placement")
    assert journal()[0][0]["-i"] == "num_of_threads|2"


def phone_log(conv_ms, columns="\t[first]", first="\t1.1"):
    def table(*rows):
        header = f"\t[node type]{columns}\t[avg ms]\t[%]\t[cdf%]\t[mem KB]\t[times called]\t[Name]"
        lines = [f"\t{op}{first}\t{ms}\t5.0%\t5.0%\t0.000\t{n}\t{name}" for op, ms, n, name in rows]
        return "\n".join(["====== Run Order ======", header, *lines, "", "====== Top ======"])

    us = 1000 * (conv_ms + 1)
    operators = (
        ("CONV_2D", conv_ms, 1, "[net/conv, b]:3"),
        ("Add (ND, F32)", 0.5, 2, "Delegate/Add (ND):1"),
    )
    return f"""INFO: STARTING!
INFO: Created TensorFlow Lite XNNPACK delegate for CPU.
INFO: Running benchmark for at least 1 iterations and at least 0.5 seconds
INFO: count=9 first=9000 curr=8000 min=7000 max=9000 avg=8000 std=5
INFO: count=50 first=1 curr=1 min=900 max=9000 avg={us} std=5 p5=1 median={us - 10} p95=8000
INFO: Inference timings in us: Init: 12750, First inference: 9000, Inference (avg): {us}
INFO: Memory footprint delta from the start of the tool (MB): init=8.5 overall=18.75
INFO: Profiling Info for Benchmark Initialization:
{table(("AllocateTensors", 5, 1, "AllocateTensors/0"))}
Timings (microseconds): count=1 curr=5000
INFO: Operator-wise Profiling Info for Regular Benchmark Runs:
{table(*operators)}
"""


@pytest.mark.parametrize(
    "prefix", ["", "01-02 03:04:05.678  123  123 I tflite  : ", "I/tflite ( 12): "]
)
@pytest.mark.parametrize("layout", [(), ("\t[start]\t[first]", "\t0.0\t1.1")])
def test_benchmark_models_log_is_read_with_its_operators(prefix, layout):
    (log,) = logs.parse("".join(prefix + line for line in phone_log(3, *layout).splitlines(True)))
    expected = {
        "load": 12.75,
        "first_inference": 9,
        "latency_avg": 4,
        "latency": 3.99,
        "rss": 18.75,
    }
    assert log.metrics == pytest.approx(expected | {"latency_min": 0.9, "latency_p95": 8})
    nodes = [(node.name, node.op, node.us) for node in log.streams[0]]
    assert nodes == [
        ("net/conv, b", "CONV_2D", [3000]),
        ("Delegate/Add (ND)", "Add (ND, F32)", [1000]),
    ]
    assert (log.calls, log.effective) == (50, {"device": "XNNPACK"})


def test_litert_s_summary_is_read_and_a_failed_run_is_not():
    lines = ["========== BENCHMARK RESULTS ==========", "Model initialization: 12.50 ms"]
    lines += ["Warmup (avg):         9.00 ms (9 runs)", "Inference (avg):      4.25 ms (60 runs)"]
    (log,) = logs.parse("".join(f"INFO: [benchmark_litert_model.h:90] {each}\n" for each in lines))
    assert (log.metrics, log.calls) == ({"load": 12.5, "latency_avg": 4.25}, 60)
    cut = phone_log(3).partition("INFO: Inference timings")[0]
    assert "ends before" in logs.parse(cut)[0].error
    assert logs.parse(cut + "ERROR: Failed to invoke!")[0].error == "Failed to invoke!"


def test_two_builds_on_a_phone_are_compared_without_the_memory_of_adb():
    builds = []
    for name, conv_ms, mib in (("old", 3, 0), ("new", 6, 100)):
        program(f"{name}/adb", f"held = b'x' * {mib} * 2**20\nprint({phone_log(conv_ms)!r})")
        command = f"{name}/adb shell benchmark_model"
        builds.append({"runtime": "command", "command": command, "format": "benchmark_model"})
    (model,) = compare.run(*builds, write("m.tflite", "x")).models
    assert (model["verdict"], model["nodes"][0]["target"]) == ("regressed", ["net/conv, b"])
    assert (model["metrics"]["rss"]["target"], "cpu" in model["metrics"]) == (18.75, False)


@pytest.mark.slow
@pytest.mark.parametrize("command", ["bin/ssh board bench", "sh wrapper.sh", "bin/bench"])
def test_a_clients_memory_is_not_taken_for_the_models(command):
    for name in ("ssh", "bench"):
        log = SAMPLE_LOGS["benchmark_app"]
        program(f"bin/{name}", f"import time\ntime.sleep(0.3)\nprint({log!r})")
    write("wrapper.sh", "bin/ssh board bench")
    build = {"runtime": "command", "command": command, "format": "benchmark_app"}
    result = compare.benchmark(build, blank_models("m"), nodes="none")
    assert ("rss" in result.models[0]["metrics"]) == (command == "bin/bench")
