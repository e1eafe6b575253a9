import json
import os
import subprocess
import sys
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import psutil
from onnx import TensorProto, helper, numpy_helper

from compare.builtin import catalog
from compare.config.options import read_options
from compare.config.rule import amend_rule, make_rule
from compare.records.jobs import Build, Model
from compare.records.options import Settings
from compare.records.rule import Rule
from compare.records.samples import (
    FORMAT,
    Failure,
    Host,
    Node,
    Pair,
    Reading,
    Record,
    Run,
    StartedBuild,
)
from compare.records.work import Work
from compare.report.wording.description import describe

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "compare"]
RUNTIMES = ["onnxruntime", "openvino"]
HOST = Host("host", "Linux x86_64", "a CPU", 2, 1024)
FULL = Work(fresh=True, loading="alone", timed=True)


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def fake(script=None, env=None, **keys):
    """A scripted build's config. See fake_build/."""
    env = {"SCRIPT": json.dumps(script or {}), **(env or {})}
    folder = str(ROOT / "tests/fake_build")
    return {"runtime": "onnxruntime", "bin_folder": folder, "env": env, **keys}


def planted(plant):
    """The real onnxruntime, or the plant's `runtime`, on one thread with a fault. See planted/."""
    env = {"PYTHONPATH": str(ROOT / "tests/planted"), "PLANT": json.dumps(plant)}
    runtime = plant.get("runtime", "onnxruntime")
    return {"runtime": runtime, "threads": 1, "precision": "f32", "env": env}


def blank_models(*names):
    return [str(write(f"{name}.onnx", "never read by a scripted build")) for name in names]


def chain_build(runtime, links, **keys):
    model = {"name": "chain", "path": str(catalog.chain(links))}
    return {"runtime": runtime, "threads": 1, "precision": "f32", "models": [model], **keys}


def tensor(name, shape, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def save_model(path, nodes, inputs, outputs, weights=None, opset=13, **options):
    weights = [numpy_helper.from_array(np.asarray(v), k) for k, v in (weights or {}).items()]
    graph = helper.make_graph(nodes, "test", inputs, outputs, weights)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 1)]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    onnx.save(
        helper.make_model(graph, ir_version=7 if opset < 21 else 10, opset_imports=opsets),
        str(path),
        **options,
    )
    return str(path)


def dense_model(path, seed=0, shape=(8, 64), name="dense", **options):
    weights = {"w": np.random.default_rng(seed).standard_normal((64, 64), np.float32)}
    node = helper.make_node("MatMul", ["x", "w"], ["y"], name)
    return save_model(path, [node], [tensor("x", shape)], [tensor("y", shape)], weights, **options)


def to_ir(onnx_path, xml_path, half=False):
    import openvino as ov

    ov.save_model(ov.Core().read_model(str(onnx_path)), str(xml_path), compress_to_fp16=half)
    return str(xml_path)


def pairs_of(ratios, metric="latency", ref=10.0, through_binding=False, **work):
    def reading(value):
        return Reading({metric: value}, through_binding=through_binding)

    return [Pair(reading(ref), reading(ref * r), replace(FULL, **work)) for r in ratios]


def record_of(name, ratio=1.0, spread=0.002, count=9, **fields):
    """A model whose latency changes by `ratio`, and whose load and RSS do not."""
    pairs = []
    for index in range(count):
        noisy = ratio * (1 + spread * (index % 3 - 1))
        ref, target = (
            Reading({"latency": 10 * r, "throughput": 100 / r, "load": 100.0, "rss": 200.0})
            for r in (1, noisy)
        )
        pairs.append(Pair(ref, target, FULL))
    models = dict.fromkeys(("ref", "target"), Model("model.onnx"))
    model_id = "".join(filter(str.isalnum, name))[:40] + "-0"
    return Record(
        model_id, name, name, **{"models": models, "host": HOST, "pairs": pairs, **fields}
    )


def run_of(records, rule=None, names=("a", "b")):
    builds = {
        role: StartedBuild(Build("onnxruntime", name), "1.0", "3.11.0", f"{role}/__init__.py")
        for role, name in zip(("ref", "target"), names, strict=True)
    }
    ids = [record.id for record in records]
    return Run(
        FORMAT, "0", "2026-01-01T00:00:00+00:00", HOST, Settings(), rule or Rule(), builds, ids
    )


def judged(*records, rule=None, names=("a", "b")):
    from compare.analysis.suite import compare

    return compare(run_of(records, rule, names), records, rule or Rule())


def stored_pairs(result):
    path = result.folder / "samples" / f"{result.models[0]['id']}.json"
    return json.loads(path.read_text())["pairs"]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _node(name, op, us, kernel):
    return Node(name, op, kernel, "CPU", sources={name: op}, us=[us] * 4)


def hostile_comparison():
    name = "=1+1|<script>alert(1)</script>"
    nodes = {"ref": [_node(name, "Conv", 5000, "<b>")], "target": [_node(name, "Conv", 9000, "@k")]}
    slow = record_of(
        "red\x1b[31m", 1.4, nodes=nodes, notes=["</script><img src=x onerror=alert(1)>"]
    )
    failure = Failure("target", "load", "=cmd()\n[link](http://example.com) \x1b]0;title\x07")
    broken = record_of("@team *x*", count=0, failures=[failure])
    return judged(slow, broken, record_of("fine"), names=("<img src=x>", "`b`\n# c"))


def large_comparison(count, name="model"):
    nodes = {
        role: [
            _node(f"/encoder/layer.{i}/attention/MatMul", f"Op{i}", 800 + (i == 0) * extra, kernel)
            for i in range(12)
        ]
        for role, extra, kernel in (("ref", 0, "jit_avx2"), ("target", 2000, "ref_any"))
    }
    return judged(
        *(record_of(f"{i}{name}", 1.2 + i / 1e5, count=8, nodes=nodes) for i in range(count))
    )


def app_log(ms, nodes=(), network="net"):
    """What benchmark_app prints, with a -pc table if `nodes` has names and times."""
    rows = [
        f"{name:<20}Status.EXECUTED layerType: Convolution execType: {kernel} "
        f"realTime (ms): {node_ms:.3f} cpuTime (ms): {node_ms:.3f}"
        for name, kernel, node_ms in nodes
    ]
    info = [f"  NETWORK_NAME: {network}", "Compile model took 50.00 ms", "Count: 500 iterations"]
    info += ["Latency:", f"   Median: {ms:.2f} ms", f"   Average: {ms:.2f} ms"]
    info += [f"Throughput: {1000 / ms:.2f} FPS"]
    lines = ["[Step 1/11] Parsing and validating input arguments", *rows]
    return "\n".join([*lines, *(f"[ INFO ] {line}" for line in info)]) + "\n"


SAMPLE_LOGS = {
    "benchmark_app": app_log(2, [("conv", "jit", 1.5)]),
    "onnxruntime_perf_test": """Session creation time cost: 0.0512 s
First inference time cost: 3 ms
Total inference requests: 500
Average inference time cost: 2.125 ms
Total inference run time: 1.07 s
Number of inferences per second: 467.29
Peak working set size: 52428800 bytes
Runs:500
Min Latency: 0.0019 s
P50 Latency: 0.002 s
P999 Latency: 0.003 s
""",
    "trtexec": """&&&& RUNNING TensorRT.trtexec [TensorRT v101300] # trtexec
[01/02/2026-03:04:05] [I] Engine deserialized in 0.025 sec.
[01/02/2026-03:04:05] [I] Timing trace has 500 queries over 1.01 s
[01/02/2026-03:04:05] [I] === Performance summary ===
[01/02/2026-03:04:05] [I] Throughput: 495.05 qps
[01/02/2026-03:04:05] [I] Latency: min = 1.9 ms, max = 3 ms, mean = 2.125 ms, median = 2 ms
[01/02/2026-03:04:05] [I] H2D Latency: min = 0.1 ms, max = 1 ms, mean = 0.2 ms, median = 0.2 ms
[01/02/2026-03:04:05] [I] Total GPU Compute Time: 0.9 s
&&&& PASSED TensorRT.trtexec [TensorRT v101300] # trtexec
""",
    "gnu_time": """\tCommand being timed: "benchmark_app"
\tPercent of CPU this job got: 99%
\tElapsed (wall clock) time (h:mm:ss or m:ss): 0:01.50
\tMaximum resident set size (kbytes): 204800
\tMajor (requiring I/O) page faults: 0
\tMinor (reclaiming a frame) page faults: 1500
\tExit status: 0
""",
}


def sequence_model(path, width=64, name="tokens"):
    """Its time goes with the length of its input."""
    weights = {"w": np.random.default_rng(0).standard_normal((width, width), np.float32)}
    shape = ["batch", name, width]
    node = helper.make_node("MatMul", ["x", "w"], ["hidden"], "dense")
    return save_model(path, [node], [tensor("x", shape)], [tensor("hidden", shape)], weights)


def wheel(folder, files, name="thing", version="1.0", requires=()):
    """A wheel that holds `files`. Its time is always the same, as in a reproducible build."""
    path = Path(folder, f"{name}-{version}-py3-none-any.whl").absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    info = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for member, text in (
            files | {f"{name}-{version}.dist-info/{k}": v for k, v in info.items()}
        ).items():
            archive.writestr(zipfile.ZipInfo(member), text)
    os.utime(path, (10**9, 10**9))
    return str(path)


def fake_wheel(folder, version="1.0", suffix="", **keys):
    """The scripted build as a wheel of onnxruntime."""
    source = (ROOT / "tests/fake_build/onnxruntime/__init__.py").read_text() + suffix
    return wheel(folder, {"onnxruntime/__init__.py": source}, "onnxruntime", version, **keys)


def files_below(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def rule_of(mode="latency", **options):
    return make_rule(Settings(mode), read_options(options)[0])


def amended(rule, **options):
    return amend_rule(rule, read_options(options)[0])


def notes_on(comparison):
    """The notes on the first model."""
    return describe(comparison).rows[0].notes


def config_files(*builds):
    """`repro` finds hidden values, such as a plant, only in a config that is a file."""
    return [write(f"build-{number}.yaml", build) for number, build in enumerate(builds)]


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", "-C", "repo", *identity, *arguments], text=True).strip()


def repository(states):
    """A commit for each dict of files. None is a commit that does not build."""
    Path("repo").mkdir()
    git("init", "-q")
    for number, files in enumerate(states):
        Path("repo/broken").unlink(missing_ok=True)
        for name, content in (files or {"broken": ""}).items():
            write(f"repo/{name}", content)
        git("add", "-A")
        git("commit", "-q", "--allow-empty", "-m", f"change {number}")
    return git("rev-list", "--reverse", "HEAD").split()
