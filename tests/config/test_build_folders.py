"""A source build's folder stands for a config."""

import pytest
from helpers import blank_models, write

from compare import Error
from compare.config.builds import read_config
from compare.workflows.run.plan import read_sides
from compare.workflows.run.request import make_request

pytestmark = pytest.mark.pure
APP, BINDINGS = "benchmark_app", "python/openvino/__init__.py"


def folder(name, *files):
    for file in files:
        write(f"{name}/{file}", "")
    return name


def runtimes(ref, target, *overrides):
    request = make_request({"ref": ref, "target": target}, overrides=overrides)
    return [config.build.runtime for config in read_sides(request)[0].values()]


@pytest.mark.parametrize(
    ("files", "runtime", "place"),
    [
        ([APP], "benchmark_app", "x"),
        ([f"bin/intel64/Release/{each}" for each in (APP, BINDINGS)], "openvino", "Release"),
        (["onnxruntime_perf_test.exe"], "onnxruntime_perf_test", "x"),
        (["onnxruntime_perf_test", "onnxruntime/__init__.py"], "onnxruntime", "x"),
        (
            ["setup.py", "onnxruntime/__init__.py", "build/Linux/Release/onnxruntime_perf_test"],
            "onnxruntime_perf_test",
            "Release",
        ),
        (["tools/iree-benchmark-module"], "iree-benchmark-module", "x"),
        (["runtime/bindings/python/iree/runtime/__init__.py"], "iree", "x"),
        (["build/bin/llama-bench"], "llama-bench", "build"),
    ],
)
def test_each_projects_build_is_recognised(files, runtime, place):
    build = read_config(folder("x", *files), "ref", [], "latency").build
    assert (build.runtime, build.bin_folder.rpartition("/")[2], build.name) == (runtime, place, "x")


def test_the_bindings_are_used_only_if_both_sides_have_them():
    both, program = folder("both", APP, BINDINGS), folder("program", APP)
    assert runtimes(both, both) == ["openvino"] * 2
    assert runtimes(both, program) == runtimes(program, both) == [APP] * 2
    assert (
        runtimes(both, {"runtime": APP}) == runtimes(both, both, "extra_options=-b 2") == [APP] * 2
    )
    assert runtimes(both, both, f"runtime={APP}") == [APP] * 2
    with pytest.raises(Error, match="the target runs only as benchmark_app"):
        runtimes("openvino==2026.5.1", program)


def test_bindings_for_another_python_are_not_used_unless_it_is_named():
    module = "python/openvino/_pyopenvino.cpython-38-x86_64-linux-gnu.so"
    other = folder("other", APP, BINDINGS, module)
    write("env/bin/python", "").chmod(0o755)
    assert (runtimes(other, other), runtimes(other, other, "python=env")) == (
        [APP] * 2,
        ["openvino"] * 2,
    )
    with pytest.raises(Error, match="--set python=PATH"):
        runtimes(*[folder("alone", BINDINGS, module)] * 2)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (["README"], "no build of OpenVINO"),
        ([f"bin/intel64/{each}/{APP}" for each in ("Debug", "Release")], "several builds"),
    ],
)
def test_a_folder_without_exactly_one_build_is_refused(files, words):
    with pytest.raises(Error, match=words):
        read_config(folder("x", *files), "ref", [], "latency")


@pytest.mark.parametrize(
    ("runtime", "flags", "words"),
    [
        ("openvino", "-infer_precision=f32", "`precision: f32`"),
        ("openvino", "-nthreads 4 -b 2", "`threads: 4`; for -b, use `shapes`"),
        ("openvino", "-unheard_of", "`runtime: benchmark_app`"),
        ("onnxruntime", "-x 2", "`threads: 2`"),
        ("iree", "--task_topology_group_count=2", "`threads: 2`"),
    ],
)
def test_a_tools_flag_is_answered_with_the_key_to_use(cli, runtime, flags, words):
    model = {"path": blank_models("m")[0]}
    for keys in (
        {"extra_options": flags, "models": [model]},
        {"models": [model | {"extra_options": flags}]},
    ):
        config = write("a.yaml", {"runtime": runtime, **keys})
        code, _, error = cli("--ref", config, "--target", config, "--dry-run")
        assert (code, words in error) == (2, True)
