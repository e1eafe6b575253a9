"""`record` on real programs, and the replay of what it wrote."""

import os
import signal
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from functions import QUICK, app, layers
from helpers import COMMAND, ROOT, dense_model, judged, record_of, tensor, wait_for, write
from onnx import helper
from ruamel.yaml import YAML

import compare
from compare.builds.environments import environment_for
from compare.records.jobs import Model
from compare.report.formats.json_report import to_dict
from compare.report.wording.description import describe

ORT = "import onnxruntime as ort\ndef rows(n): return np.full((n, 256), n, np.float32)\n"
OV = "import openvino as ov\ndef rows(n): return np.full((n, 256), n, np.float32)\n"
RECORD = [*COMMAND, "record", "-o", "traffic", "--", sys.executable]


def record(body, *arguments, **keywords):
    command = [*RECORD, app(body), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **keywords)


def entries():
    return {each["name"]: each for each in YAML(typ="safe").load(Path("traffic/recording.yaml"))}


def rows_of(entry):
    """The number of rows in each request, which its values repeat."""
    arrays = [np.load(file)["x"] for file in Path("traffic", entry["inputs"]).glob("*.npz")]
    assert all((each == len(each)).all() for each in arrays)
    return sorted(map(len, arrays))


def replayed(runtime):
    build = {"runtime": runtime, "precision": "f32"}
    result = compare.run(build, build, "traffic", tolerance="cosine=0.9", **QUICK)
    assert result.exit_code == 0, str(result)
    return result


def test_models_settings_and_requests_are_saved_and_replayed():
    layers("net.onnx"), layers("small.onnx"), layers("unused.onnx", pooling=3)
    dense_model("tmp/big.onnx", save_as_external_data=True, location="big.data", size_threshold=0)
    body = """
import shutil, sys
options = ort.SessionOptions()
options.enable_cpu_mem_arena, options.intra_op_num_threads = False, 1
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
options.add_session_config_entry("session.intra_op.allow_spinning", "0")
net = ort.InferenceSession("net.onnx", options, disabled_optimizers=["ConstantFolding"])
from_bytes = ort.InferenceSession(open("small.onnx", "rb").read())
ort.InferenceSession("unused.onnx")
ort.InferenceSession("tmp/big.onnx").run(None, {"x": np.eye(8, 64, dtype="f")})
shutil.rmtree("tmp")
for n in np.random.default_rng(0).permutation(np.arange(1, 301)):
    net.run(None, input_feed={"x": rows(n)})
from_bytes.run(["y"], {"x": rows(2).tolist()})
try:
    net.run(None, {"x": np.ones((999, 3), "f")})
except Exception:
    print(sys.argv[1:], input())
sys.exit(7)
"""
    done = record(ORT + body, "-o", "--help", input="typed")
    assert (done.returncode, done.stdout) == (7, "['-o', '--help'] typed\n")
    assert "loaded, and never run: unused" in done.stderr
    found = entries()
    assert (next(iter(found)), set(found), found["net"]["threads"]) == (
        "net",
        {"net", "model_1", "big"},
        1,
    )
    assert found["net"]["options"] == {
        "enable_cpu_mem_arena": "false",
        "graph_optimization_level": "basic",
        "session.intra_op.allow_spinning": "0",
        "disabled_optimizers": "ConstantFolding",
    }
    sizes = rows_of(found["net"])
    assert (sizes[0], sizes[-1] > 240, 3 <= len(sizes) <= 32) == (1, True, True)
    assert sum(float(each["share"][:-1]) for each in found.values()) == pytest.approx(100, abs=0.01)
    files = [Path("traffic"), *Path("traffic").rglob("*")]
    assert not any(stat.S_IMODE(each.stat().st_mode) & 0o077 for each in files)
    subprocess.run(["git", "init", "-q"], check=True)
    assert "traffic" not in subprocess.check_output(["git", "status", "--short"], text=True)

    result = replayed("onnxruntime")
    assert "basic" in result.builds["ref"]["effective"]["graph_optimization_level"]
    assert result.to_dict()["total_model_time"]["share"] == pytest.approx(1, abs=0.001)


def test_every_way_to_run_a_session_is_recorded():
    layers("net.onnx")
    body = """
import threading
session, value = ort.InferenceSession("net.onnx"), ort.OrtValue.ortvalue_from_numpy
session.run_with_ort_values(["y"], {"x": value(rows(1))})
held = rows(4)
for bind in (
    lambda binding: binding.bind_cpu_input("x", rows(2)),
    lambda binding: binding.bind_ortvalue_input(name="x", ortvalue=value(rows(3))),
    lambda binding: binding.bind_input("x", "cpu", 0, np.float32, held.shape, held.ctypes.data),
):
    bind(binding := session.io_binding())
    binding.bind_output("y")
    session.run_with_iobinding(binding)
options, done = ort.SessionOptions(), threading.Event()
options.intra_op_num_threads = 2
other = ort.InferenceSession("net.onnx", options)
other.run_async(["y"], feed := {"x": rows(5)}, lambda *_: done.set(), None)
done.wait()
"""
    done = record(ORT + body)
    assert sorted(map(rows_of, entries().values())) == [[1, 2, 3, 4], [5]], done.stderr


def test_every_way_to_run_a_compiled_model_is_recorded():
    layers("net.onnx")
    body = """
import threading, openvino.properties.hint as hint
core = ov.Core()
core.set_property("CPU", {"INFERENCE_NUM_THREADS": "1", "CACHE_DIR": "cache"})
own = {hint.performance_mode: hint.PerformanceMode.LATENCY, hint.inference_precision: ov.Type.f32}
own["NUM_STREAMS"] = ov.properties.streams.Num(1)
compiled = core.compile_model("net.onnx", "CPU", own)
compiled(rows(1))
compiled.infer_new_request({0: rows(2)})
request = compiled.create_infer_request()
request.set_input_tensor(ov.Tensor(rows(3)))
request.infer()
request.start_async([rows(4)])
request.wait()
done = threading.Event()
request.set_callback(lambda _: done.set(), None)
request.start_async([rows(5)])
done.wait()
queue, ended = ov.AsyncInferQueue(compiled, 2), []
queue.start_async([rows(6)])
queue.wait_all()
queue.set_callback(lambda _, data: ended.append(data))
queue.start_async([rows(7)], "own data")
queue.wait_all()
queue[0].infer([rows(8)])
assert ended == ["own data"]
model = core.read_model("net.onnx")
model.reshape([9, 256])
core.compile_model(model=model, device_name="CPU")(rows(9))
"""
    done = record(OV + body)
    assert done.returncode == 0, done.stderr
    as_read, reshaped = sorted(entries().values(), key=lambda each: each["path"].endswith(".xml"))
    assert (rows_of(as_read), rows_of(reshaped)) == ([1, 2, 3, 4, 5, 6, 7, 8], [9])
    options = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": "1"}
    assert (as_read["threads"], as_read["options"]) == (1, options)
    replayed("openvino")


def test_children_are_recorded_even_if_killed_and_keep_their_own_start_up():
    layers("net.onnx")
    write("own/sitecustomize.py", "import builtins; builtins.OWN = 1")
    body = """
import multiprocessing, subprocess, sys
def work(n):
    ort.InferenceSession("net.onnx").run(None, {"x": rows(n * OWN)})
if __name__ == "__main__" and sys.argv[1:]:
    work(3)
    os.kill(os.getpid(), 9)
elif __name__ == "__main__":
    for n, method in enumerate(["fork", "spawn"], 1):
        (child := multiprocessing.get_context(method).Process(target=work, args=[n])).start()
        child.join()
    subprocess.run([sys.executable, __file__, "child"])
    print(os.environ.get("CI"))
"""
    env = {k: v for k, v in os.environ.items() if k != "CI"}
    done = record(ORT + body, env=env | {"PYTHONPATH": f"own{os.pathsep}{ROOT}"})
    assert (done.returncode, done.stdout, "3 calls" in done.stderr) == (0, "None\n", True)
    assert rows_of(entries()["net"]) == [1, 2, 3]


@pytest.mark.parametrize(
    ("number", "send"),
    [(signal.SIGINT, os.killpg), (signal.SIGINT, os.kill), (signal.SIGTERM, os.kill)],
)
def test_stopping_a_server_keeps_what_was_recorded(number, send):
    layers("net.onnx")
    body = "ort.InferenceSession('net.onnx').run(None, {'x': rows(2)})"
    body += "; open('up', 'w'); time.sleep(60)"
    with subprocess.Popen([*RECORD, app(ORT + body)], start_new_session=True) as process:
        wait_for(Path("up").exists)
        send(process.pid, number)
    assert (process.returncode, rows_of(entries()["net"])) == (128 + number, [2])


def test_what_cannot_be_recorded_is_said_and_nothing_is_an_error():
    layers("net.onnx"), write("ctranslate2.py", "")
    body = """
import ctranslate2
compiled = ov.Core().compile_model("net.onnx", "CPU")
ov.Core().import_model(compiled.export_model(), "CPU")(rows(1))
"""
    done = record(OV + body)
    assert (done.returncode, "nothing was recorded" in done.stderr) == (3, True)
    assert "imported already compiled" in done.stderr
    assert "the models that ctranslate2 runs" in done.stderr
    assert not Path("traffic").exists()


def test_a_wrong_command_or_folder_is_refused_before_anything_runs(cli):
    write("taken/notes.txt", "mine")
    assert cli("record", "-o", "taken", "--", sys.executable, "-c", "open('ran', 'w')")[0] == 2
    assert cli("record", "-o", "new", "--", "no-such-program")[0] == 2
    assert sorted(map(str, Path().rglob("*"))) == ["taken", "taken/notes.txt"]


@pytest.mark.slow
def test_custom_operators_are_saved_with_their_model():
    node = helper.make_node("NegPos", ["x"], ["below", "above"], domain="ai.onnx.contrib")
    outputs = [tensor(name, [4, 4]) for name in node.output]
    graph = helper.make_graph([node], "custom", [tensor("x", [4, 4])], outputs)
    opsets = [helper.make_opsetid("", 13), helper.make_opsetid("ai.onnx.contrib", 1)]
    onnx.save(helper.make_model(graph, ir_version=7, opset_imports=opsets), "m.onnx")
    packages = ["onnxruntime==1.32.0", "onnxruntime-extensions==0.15.2"]
    body = """
import onnxruntime_extensions
options = ort.SessionOptions()
options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
ort.InferenceSession("m.onnx", options).run(None, {"x": np.eye(4, dtype="f") - 0.5})
"""
    python = environment_for(packages, None, ["numpy"]).python
    subprocess.run([*RECORD[:-1], python, app(ORT + body)], check=True)
    replayed("onnxruntime")  # where the package is not installed


@pytest.mark.pure
def test_the_total_weighs_each_model_by_its_share():
    def recorded(name, ratio, share):
        models = dict.fromkeys(("ref", "target"), Model("model.onnx", share=share))
        return record_of(name, ratio, models=models)

    broken = replace(recorded("c", 1, 0.2), pairs=[])
    comparison = judged(recorded("a", 2, 0.6), recorded("b", 0.5, 0.2), broken, record_of("d", 9))
    total = to_dict(comparison)["total_model_time"]
    assert (total["ratio"], total["share"]) == (pytest.approx(1.3 / 0.8, 0.01), pytest.approx(0.8))
    assert total["low"] < total["ratio"] < total["high"] < 1.02 * total["ratio"]
    assert "+62.5%" in dict(describe(comparison).findings)["total"]
    assert "for the 80% that was compared" in dict(describe(comparison).findings)["total"]
    assert to_dict(judged(record_of("d", 9)))["total_model_time"] is None
