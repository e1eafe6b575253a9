"""Faults and quirks of real releases, on small models that are rebuilt from public reports."""

import pytest
from cases import padded_pool, quantised_weights
from helpers import dense_model

import compare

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


def test_a_wrong_fusion_differs():
    result = compare.run(ort("1.18.0"), ort("1.19.0"), padded_pool(), gate="outputs")
    assert (result.exit_code, result.models[0]["outputs"]["verdict"]) == (1, "differ")


def test_rounded_weights_differ_and_a_healthy_quantised_model_does_not():
    models = [quantised_weights(), MINILM]
    result = compare.run(ort("1.20.1"), ort("1.21.0"), models, gate="outputs")
    differs = {each["name"]: each["outputs"]["verdict"] == "differ" for each in result.models}
    assert differs == {"quantised_weights": True, "model_quantized": False}
