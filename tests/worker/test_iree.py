import subprocess
import sys
from pathlib import Path

import pytest
from helpers import write

import compare
from compare.builtin import catalog
from compare.records.jobs import Build, Model
from compare.tools.iree import Program
from compare.worker.registry import iree_device

pytestmark = pytest.mark.slow
pytest.importorskip("iree.compiler")

IREE = {"runtime": "iree", "threads": 1}
TWO_FUNCTIONS = "".join(
    f"""func.func @{name}(%x: tensor<4x8xf32>) -> tensor<4x8xf32> {{
  %y = arith.{op} %x, %x : tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}}
"""
    for name, op in (("twice", "addf"), ("square", "mulf"))
)


@pytest.mark.parametrize("runtime", ["iree", "iree-benchmark-module"])
def test_a_slowdown_is_found_with_its_dispatch(runtime):
    ref, target = (
        IREE | {"runtime": runtime, "models": [{"name": "m", "path": str(catalog.chain(links))}]}
        for links in (10, 60)
    )
    (model,) = compare.run(ref, target, gate="latency,outputs", max_pairs=24).models
    assert (model["verdict"], model["nodes"][0]["op"]) == ("regressed", "matmul")
    assert {"compile", "artifact_size", "host_memory", "device_memory"} <= model["metrics"].keys()
    assert model["outputs"]["verdict"] == ("match" if runtime == "iree" else "not checked")


def test_single_threaded_sides_share_a_cpu(module, monkeypatch):
    pinned = []
    monkeypatch.setattr("os.sched_setaffinity", lambda thread, cpus: pinned.append(cpus))
    compare.run(IREE, IREE, {"path": module, "function": "twice"}, max_pairs=1, nodes="none")
    assert len(pinned) >= 4  # each side's calling thread, and the one that computes
    assert all(cpus == pinned[0] and len(cpus) == 1 for cpus in pinned[:4])


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    source = write(tmp_path_factory.mktemp("iree") / "two.mlir", TWO_FUNCTIONS)
    compiler = Path(sys.executable).with_name("iree-compile")
    flags = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=host"]
    subprocess.run([compiler, source, *flags, "-o", source.with_suffix(".vmfb")], check=True)
    return source


def measured(build, model):
    return compare.benchmark(build, model, nodes="none").models[0]


@pytest.mark.parametrize("suffix", [".mlir", ".vmfb"])
def test_function_picks_the_entry_point(module, suffix):
    path = str(module.with_suffix(suffix))
    assert "twice, square; choose one" in measured(IREE, path)["error"]["message"]
    chosen = measured(IREE, {"path": path, "function": "square"})
    assert chosen["inputs"][0]["shape"] == [4, 8]
    assert ("compile" in chosen["metrics"]) == (suffix == ".mlir")


@pytest.mark.parametrize("runtime", ["iree", "iree-benchmark-module"])
def test_wrong_inputs_and_driver_errors_are_told_apart(runtime, module):
    build = {"runtime": runtime}
    model = {"path": module.with_suffix(".vmfb"), "function": "twice"}
    assert measured(build, model | {"shapes": {"input0": [2, 9]}})["error"]["stage"] == "inputs"
    result = compare.benchmark(build | {"device": "cuda"}, model)
    error = result.build["error"] or result.models[0]["error"]["stage"]
    assert "driver" in error


@pytest.mark.parametrize(
    ("device", "program", "says", "target"),
    [
        ("CUDA://GPU-Ab12", "nvidia-smi", '[ "$4" = GPU-Ab12 ] && echo 8.6', "sm_86"),
        ("hip", "rocminfo", "echo '  Name:   gfx942'", "gfx942"),
        ("vulkan", "other", "", None),
    ],
)
def test_a_gpus_kernels_are_compiled_for_that_gpu(tmp_path, device, program, says, target):
    write(f"bin/{program}", f"#!/bin/sh\n{says}").chmod(0o755)
    build = Build("iree", "a", device=device, env={"PATH": str(tmp_path / "bin")})

    def run(stage, words):
        command = [Path(sys.executable).with_name(words[0]), *words[1:]]
        return subprocess.check_output(command, text=True), 1.0

    model = Model(str(write("m.mlir", TWO_FUNCTIONS)), function="twice")
    if target is None:
        with pytest.raises(compare.Error, match="--iree-vulkan-target"):
            Program(build, "latency").prepare(model, tmp_path, run)
    else:
        module = Program(build, "latency").prepare(model, tmp_path, run).path
        assert target.encode() in Path(module).read_bytes()
    assert iree_device(device).partition("://")[2] == device.partition("://")[2]
