"""The commands of docs/source-builds.md, on build folders that are made of the OpenVINO wheel."""

import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import openvino
import pytest
from helpers import ROOT, config_files, git, repository, save_model, tensor, to_ir, write
from onnx.helper import make_node

import compare

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() != "x86_64", reason="caps an x86 instruction set"),
]
COMMANDS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/source-builds.md").read_text(), re.DOTALL)
FOLDER = "bin/intel64/Release"
CAP = "import os; os.environ.setdefault('ONEDNN_MAX_CPU_ISA', 'SSE41')"
BUILD = f"""mkdir -p {FOLDER}/python && cp patch.py {FOLDER}/python/sitecustomize.py
ln -s {Path(openvino.__file__).parent} {FOLDER}/python/"""


def build_folder(name, patch=""):
    write(f"{name}/patch.py", patch)
    subprocess.run(BUILD, shell=True, cwd=name, check=True)
    return str(Path(name, FOLDER).absolute())


def convnet(path, half=False):
    weights = {"w": np.random.default_rng(0).standard_normal((64, 64, 3, 3), np.float32)}
    conv = make_node("Conv", ["x", "w"], ["c"], "conv", pads=[1] * 4)
    nodes = [conv, make_node("Softmax", ["c"], ["y"], "softmax", axis=1)]
    inputs, outputs = ([tensor(name, [1, 64, 28, 28])] for name in "xy")
    return to_ir(save_model("convnet.onnx", nodes, inputs, outputs, weights), path, half)


def shell(commands):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(["bash", "-ec", commands], env=env, stdout=subprocess.PIPE, text=True)


def ratio_in(output):
    return float(re.search(r"target / ref = ([\d.]+)", output)[1])


def test_two_folders_lead_to_a_node_and_a_reproducer():
    write("models.txt", convnet("zoo/convnet/onnx/FP32/1/dldt/convnet.xml"))
    build_folder("old"), build_folder("new", CAP)
    compared, nodes = map(shell, COMMANDS[:2])
    reproduced = shell(COMMANDS[2].replace("-o why", "-o why --max-time 15"))  # it has no cure
    assert (compared.returncode, "Python bindings" in " ".join(compared.stdout.split())) == (
        1,
        True,
    )
    assert "conv" in nodes.stdout.partition("STREAM0:")[2]
    assert (reproduced.returncode, ratio_in(reproduced.stdout) > 1.3) == (0, True)


def test_the_gate_and_the_nightly_build_their_commits():
    write("models.txt", convnet("zoo/convnet/onnx/FP32/1/dldt/convnet.xml"))
    write("build.sh", BUILD)
    first, _ = repository([{"patch.py": ""}, {"patch.py": CAP}])
    git("tag", "2026.5.0", first)
    git("checkout", "-q", "--detach")
    git("branch", "-f", "master", first)
    Path("repo").rename("openvino")
    gate, nightly = map(shell, COMMANDS[3:])
    assert (gate.returncode, nightly.returncode in (0, 4)) == (1, True)
    assert compare.load(Path("nightly", first[:7])).builds["target"]["revision"] == first
    assert Path("trends/history.html").exists()


def test_a_cap_in_extra_cmd_is_the_cure_and_reaches_the_script(cli):
    ref, target = (
        {"runtime": "openvino", "precision": "f32", "threads": 1, "bin_folder": build_folder(name)}
        for name in ("old", "new")
    )
    target["extra_cmd"] = "export ONEDNN_MAX_CPU_ISA=SSE41 DEPLOY_TOKEN=$(echo hunter)2hunter2"
    model = convnet("convnet.xml", half=True)
    (found,) = compare.run(
        *config_files(ref, target), model, gate="latency", output_dir="run"
    ).models
    assert found["nodes"][0]["cause"] == "kernel changed"
    assert cli("repro", "run", "convnet", "-o", "why")[0] == 0
    cure = json.loads(Path("why/repro.json").read_text())["cure"]
    assert cure == {"env": {"ONEDNN_MAX_CPU_ISA": None}}
    script = Path("why/repro.py").read_text()
    assert (f"{target['bin_folder']}/python" in script, "hunter2" in script) == (True, False)
    assert ratio_in(shell("python why/repro.py").stdout) > 1.3
