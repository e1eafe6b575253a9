"""Tools as runtimes: the real ones that can be had, and stand-ins that print the others' logs."""

import json
import sys
import tarfile
from pathlib import Path

import pytest
from helpers import SAMPLE_LOGS, blank_models, chain_build, dense_model, write

import compare

STAND_IN = """#!{python}
import json, os, sys
with open({journal!r}, "a") as file:
    print(json.dumps([os.environ.get("SIDE"), *sys.argv[1:]]), file=file)
for word in sys.argv:
    if word.startswith("--saveEngine="):
        open(word.partition("=")[2], "w").write("x" * 2**20)
    if word.startswith("--exportProfile="):
        layer = {{"name": "conv + relu", "timeMs": 9, "averageMs": 1.5}}
        open(word.partition("=")[2], "w").write('[{{"count": 6}}\\n,' + json.dumps(layer) + "]")
{body}
"""


def stand_in(name, body):
    journal = str(Path("journal").absolute())
    path = write(f"bin/{name}", STAND_IN.format(python=sys.executable, journal=journal, body=body))
    path.chmod(0o755)
    return {"runtime": name, "bin_folder": "bin"}


def launches():
    return [json.loads(line) for line in Path("journal").read_text().splitlines()]


def command(body, **keys):
    stand_in("bench", body)
    metrics = {"latency": {"pattern": r"median ([\d.]+) us", "unit": "us"}}
    return {
        "runtime": "command",
        "command": "bin/bench --model {model}",
        "metrics": metrics,
        **keys,
    }


@pytest.mark.slow
def test_the_real_benchmark_app_finds_a_slowdown_and_its_nodes():
    ref, target = (chain_build("benchmark_app", links) for links in (10, 60))
    (model,) = compare.run(ref, target, gate="latency", threshold="50%", max_pairs=24).models
    assert (model["verdict"], model["method"]) == ("regressed", "paired")
    assert {"load", "rss", "cpu", "page_faults", "throughput"} <= model["metrics"].keys()
    assert sum(node["cause"] == "new" for node in model["nodes"]) == 50


@pytest.mark.slow
def test_the_real_benchmark_app_takes_open_shapes_and_fails_in_its_own_words():
    build = {"runtime": "benchmark_app", "streams": 2}
    models = [dense_model("a b.onnx", shape=("rows", 64)), write("bad.onnx", "junk")]
    bad, good = compare.run(
        build, build, models, mode="throughput", max_pairs=1, nodes="none"
    ).models
    assert good["inputs"][0]["shape"] == [1, 64]
    assert (bad["error"]["side"], "bad.onnx" in bad["error"]["message"]) == ("both", True)


def test_launches_alternate_and_no_shell_sees_the_models_name():
    body = "print('median', os.environ['US'], 'us')"
    ref, target = (command(body, env={"SIDE": s, "US": us}) for s, us in (("r", 1000), ("t", 1500)))
    result = compare.run(
        ref, target, blank_models("a b;$(touch x)"), gate="latency", method="sequential"
    )
    assert result.models[0]["metrics"]["latency"]["ratio"] == pytest.approx(1.5)
    assert result.exit_code == 1
    assert "".join(each[0] for each in launches()) == "rttrrttrrt"
    assert launches()[0][1:] == ["--model", str(Path("a b;$(touch x).onnx").absolute())]


def test_memory_and_affinity_are_the_tools_own():
    body = "x = b'x' * int(os.environ['MIB']) * 2**20\n"
    body += "print('median', len(os.sched_getaffinity(0)), 'us')"
    ref, target = (command(body, env={"MIB": mib}, cpus="0") for mib in (0, 100))
    metrics = compare.run(ref, target, blank_models("m"), max_pairs=8).models[0]["metrics"]
    assert (metrics["rss"]["ref"] < 30, metrics["rss"]["verdict"]) == (True, "regressed")
    assert metrics["latency"]["ref"] == 0.001


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("print('median 5 us'); sys.exit('no licence')", "exited with status 1: "),
        ("print('all done')", "pattern of latency; it exited with status 0: all done"),
        ("os.abort()", "killed by SIGABRT"),
        ("import time; time.sleep(600)", "raise --timeout"),
    ],
)
def test_a_tools_failure_is_reported_with_its_last_words(body, words):
    build = command(body)
    (model,) = compare.benchmark(build, blank_models("m"), timeout=0.5).models
    assert (model["metrics"], words in model["error"]["message"]) == ({}, True)


def test_a_missing_tool_is_not_taken_from_elsewhere():
    Path("bin").mkdir()
    build = {"runtime": "benchmark_app"}
    result = compare.run(build, build | {"bin_folder": "bin"}, blank_models("m"))
    assert (result.exit_code, "not in bin_folder" in result.builds["target"]["error"]) == (1, True)


def test_onnxruntime_perf_test_gets_its_flags():
    build = stand_in("onnxruntime_perf_test", f"print({SAMPLE_LOGS['onnxruntime_perf_test']!r})")
    build |= {"device": "CUDA", "threads": 3, "streams": 2, "extra_options": "-o 1"}
    model = {"path": dense_model("m.onnx", shape=("rows", 64)), "shapes": {"rows": 5}}
    result = compare.benchmark(build, model, mode="throughput", nodes="none")
    assert result.models[0]["metrics"]["load"]["value"] == 51.2
    assert (
        " ".join(launches()[-1][1:-1]) == "-I -S 1 -e cuda -c 2 -x 3 -m times -r 187 -f rows:5 -o 1"
    )


def test_trtexec_builds_its_engines_and_profiles_apart():
    build = stand_in("trtexec", f"print({SAMPLE_LOGS['trtexec']!r})") | {"precision": "f16"}
    model = dense_model("m.onnx", shape=("rows", 64))
    (result,) = compare.run(build, build, model, nodes="all", gate="latency").models
    assert (result["verdict"], result["metrics"]["artifact_size"]["ref"]) == ("unchanged", 1)
    assert result["nodes"][0]["ref"] == ["conv + relu"]
    builds = [each for each in launches() if "--fp16" in each]
    assert [("--shapes='x':1x64" in each) for each in builds] == [True] * 2 * result["pairs"]
    assert all(("--separateProfileRun" in e) == ("exportProfile" in str(e)) for e in launches())


@pytest.mark.parametrize(
    ("build", "words"),
    [
        ({"runtime": "openvino", "extra_options": "-b 2"}, "would do nothing for openvino"),
        ({"runtime": "trtexec", "threads": 2}, "would do nothing for trtexec"),
        ({"runtime": "command", "command": "x"}, "one of `format` and `metrics`"),
        ({"runtime": "command", "command": "x", "format": "trtexe"}, "did you mean 'trtexec'"),
        ({"runtime": "command", "command": "x 'y"}, "never closed"),
        (
            {"runtime": "command", "command": "x", "metrics": {"latency": {"pattern": "x"}}},
            "no group",
        ),
    ],
)
def test_a_wrong_tool_config_is_refused(build, words):
    with pytest.raises(compare.Error, match=words):
        compare.run(build, build, blank_models("m"))


@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_the_runtimes_own_trace_goes_into_the_tarball(runtime):
    build = {"runtime": runtime}
    compare.run(
        build, build, dense_model("m.onnx"), max_pairs=1, nodes="none", capture_tarball="t.tgz"
    )
    with tarfile.open("t.tgz") as archive:
        traces = {Path(m.name).name: archive.extractfile(m).read() for m in archive if m.isfile()}
    assert traces.keys() == {"ref.trace.json", "target.trace.json"}
    assert {"onnxruntime": b"MatMul", "openvino": b"FullyConnected"}[runtime] in traces[
        "ref.trace.json"
    ]


@pytest.mark.slow
def test_a_capture_program_runs_beside_the_instrumented_build():
    capture = "import signal\nsignal.pthread_sigmask(signal.SIG_BLOCK, [2])\nsignal.sigwait([2])\n"
    stand_in("capture", capture + "open(sys.argv[1], 'w').write('spans')")
    trace = {"env": {"SIDE": "traced"}, "command": "bin/capture {file}"}
    result = compare.run(
        *[command("print('median 5 us')", trace=trace)] * 2,
        blank_models("m"),
        debug="trace",
        method="sequential",
        max_pairs=1,
    )
    assert [path.read_text() for path in result.folder.glob("captures/*/*.trace")] == ["spans"] * 2
    assert [each[0] for each in launches() if "--model" in each] == [None, None, "traced", "traced"]
