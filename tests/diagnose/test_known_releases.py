"""Faults and quirks of real releases, on small models that are rebuilt from public reports."""

import json
import subprocess
from pathlib import Path

import pytest
from cases import constant_if, padded_pool, quantised_weights
from helpers import dense_model

import compare
from compare.builds.environments import environment_for

pytestmark = pytest.mark.slow
MINILM = "hf://Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"


def ort(version):
    return f"onnxruntime=={version}"


@pytest.mark.parametrize("oldest", [ort("1.16.3"), "openvino==2023.3.0"])
def test_the_oldest_releases_run_with_a_node_diff(oldest):
    today = {"runtime": oldest.partition("=")[0]}
    options = {"max_pairs": 1, "nodes": "all", "overrides": "precision=f32"}
    (model,) = compare.run(oldest, today, dense_model("m.onnx"), **options).models
    assert model["outputs"]["verdict"] == "match"
    assert any(node["ref"] and node["target"] for node in model["nodes"])


@pytest.mark.parametrize(
    ("case", "versions", "node", "optimiser", "sign"),
    [
        (padded_pool, ("1.18.0", "1.19.0"), "pool", "Pad_Fusion", "DIFFERS"),
        (quantised_weights, ("1.20.1", "1.21.0"), "conv0", "WeightBiasQuantization", "DIFFERS"),
        (constant_if, ("1.23.2", "1.26.0"), None, "ConstantFolding", "fails"),
    ],
)
def test_a_buried_fault_leads_to_its_node_a_cut_and_a_cure(
    cli, case, versions, node, optimiser, sign
):
    builds, path = list(map(ort, versions)), case(depth=100)
    result = compare.run(*builds, path, gate="outputs", output_dir="run")
    assert (result.exit_code, result.models[0]["outputs"]["node"]) == (1, node)
    assert cli("repro", "run", case.__name__, "-o", "out")[0] == 0
    found = json.loads(Path("out/repro.json").read_text())
    assert len(found["nodes"]) <= 6
    assert found["cure"] == {"options": {"disabled_optimizers": [optimiser]}}
    ref, target = (environment_for([each], None, ["numpy"]).python for each in builds)
    assert sign in subprocess.check_output([ref, "out/repro.py", ref, target], text=True)
    cured = {"runtime": "onnxruntime", "packages": builds[1:]} | found["cure"]
    assert compare.run(builds[0], cured, path, gate="outputs").exit_code == 0


def test_rounded_weights_differ_and_a_healthy_quantised_model_does_not():
    models = [quantised_weights(), MINILM]
    result = compare.run(ort("1.20.1"), ort("1.21.0"), models, gate="outputs")
    differs = {each["name"]: each["outputs"]["verdict"] == "differ" for each in result.models}
    assert differs == {"quantised_weights": True, "all-MiniLM-L6-v2/model_quantized": False}


def test_a_failure_that_needs_the_hubs_links_is_reproduced_with_links(cli):
    """From 1.24.1 on, weights are refused if their real place is outside the model's folder."""
    Path("blobs").mkdir()
    dense_model("snapshot/m.onnx", save_as_external_data=True, location="m.data")
    for number, link in enumerate(sorted(Path("snapshot").iterdir())):
        link.replace(f"blobs/{number}")
        link.symlink_to(f"../blobs/{number}")
    builds = [ort("1.23.2"), ort("1.24.1")]
    assert compare.run(*builds, "snapshot/m.onnx", gate="outputs", output_dir="run").exit_code == 1
    assert cli("repro", "run", "m", "-o", "out")[0] == 0
    ref, target = (environment_for([each], None, ["numpy"]).python for each in builds)
    assert "fails" in subprocess.check_output([ref, "out/repro.py", ref, target], text=True)
