import numpy as np
import pytest
from helpers import RUNTIMES, blank_models, dense_model, fake, save_model, tensor, to_ir
from onnx import TensorProto, helper

import compare
from compare.records.samples import OutputError, Outputs
from compare.stats.outputs import distance, judge_outputs

QUICK = {"max_pairs": 1, "nodes": "none", "gate": "outputs"}


def outputs(ref, target, models=None):
    result = compare.run(ref, target, models, **QUICK)
    return result.models[0]["outputs"], result.exit_code


def build(runtime, path, **keys):
    return {"runtime": runtime, "precision": "f32", "models": [{"name": "m", "path": path, **keys}]}


@pytest.mark.parametrize(
    ("base", "other", "expected"),
    [
        ([3.0, 4.0], [3.0, 4.5], (0.1, None)),
        ([3e200, 4e200], [3e200, 4.5e200], (0.1, None)),
        ([1.0, np.nan, 2.0], [1.0, np.nan, 2.0], (0.0, None)),
        ([1.0, 2.0], [1.0, np.nan], (None, "has a new NaN or infinity")),
        ([1.0, 2.0], [[1.0, 2.0]], (None, "has the shape [1, 2], not [2]")),
        ([1.0, 1.0], [1.0, 1.0], (None, None)),
        ([0.0, 0.0], [0.0, 2.0], (2.0, None)),
        (["a", "b"], ["a", "c"], (None, "has 1 of 2 strings changed")),
        (np.array([0, 200], "u1"), np.array([100, 200], "u1"), (0.5, None)),
    ],
)
def test_distance(base, other, expected):
    assert distance(np.array(base), np.array(other)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("error", "precision", "tolerance", "own", "verdict"),
    [
        (9e-5, "f32", None, None, "match"),
        (2e-4, "f32", None, None, "differ"),
        (2e-4, "f32", None, 1e-4, "inconclusive"),
        (2e-4, "f32", 1e-2, None, "match"),
        (1.8e-2, "f16", None, None, "match"),
        (0.17, "quantised", None, None, "inconclusive"),
        (0.17, "quantised", 0.1, None, "differ"),
        (0.4, "quantised", None, None, "differ"),
        (None, "f32", None, None, "not checked"),
    ],
)
def test_limits_follow_the_precision(error, precision, tolerance, own, verdict):
    found = OutputError("y", "target", "ref", error, own_error=own)
    assert judge_outputs(Outputs([found], precision, tolerance)).verdict == verdict


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_other_weights_differ_and_fail_the_run(runtime):
    ref, target = (build(runtime, dense_model(f"{seed}.onnx", seed)) for seed in (1, 2))
    found, exit_code = outputs(ref, target)
    assert (found["verdict"], found["output"], exit_code) == ("differ", "y", 1)
    assert "the target's output 'y' is 1.4 from the ref's" in found["detail"]


def test_half_precision_weights_match_at_their_own_level():
    path = dense_model("m.onnx")
    found, _ = outputs(
        build("onnxruntime", path), build("openvino", to_ir(path, "m.xml", half=True))
    )
    assert (found["verdict"], found["tolerance"]) == ("match", 3e-2)
    assert found["max_error"] > 1e-4


def test_expected_outranks_the_ref():
    np.savez("in.npz", x=np.arange(8.0)[None])
    np.savez("out.npz", y=2 * np.arange(8.0)[None])
    model = {"path": blank_models("m")[0], "inputs": "in.npz", "expected": "out.npz"}
    wrong, right = fake(), fake({"m": {"scale": 2}})
    assert outputs(wrong, wrong, model)[0]["verdict"] == "differ"
    found, exit_code = outputs(wrong, right, model)
    assert (found["verdict"], exit_code) == ("match", 0)
    assert "the ref's output 'y' is 0.5 from `expected`" in found["detail"]


def test_a_model_that_the_ref_cannot_repeat_unoptimised_is_inconclusive():
    ref, target = fake({"m": {"plain_scale": 1.01}}), fake({"m": {"scale": 1.02}})
    assert outputs(ref, target, blank_models("m"))[0]["verdict"] == "inconclusive"


def test_sequence_map_and_string_outputs_are_compared():
    def model(path, label):
        nodes = [
            helper.make_node("SequenceConstruct", ["x", "x"], ["seq"]),
            helper.make_node(
                "ZipMap", ["x"], ["map"], domain="ai.onnx.ml", classlabels_strings=["a", label]
            ),
            helper.make_node("Identity", ["text"], ["same"]),
        ]
        scores = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
        results = [
            helper.make_tensor_sequence_value_info("seq", TensorProto.FLOAT, None),
            helper.make_value_info(
                "map",
                helper.make_sequence_type_proto(
                    helper.make_map_type_proto(TensorProto.STRING, scores)
                ),
            ),
            tensor("same", [3], TensorProto.STRING),
        ]
        inputs = [tensor("x", [1, 2]), tensor("text", [3], TensorProto.STRING)]
        return build("onnxruntime", save_model(path, nodes, inputs, results))

    assert outputs(model("a.onnx", "b"), model("b.onnx", "b"))[0]["verdict"] == "match"
    found, _ = outputs(model("a.onnx", "b"), model("c.onnx", "c"))
    assert (found["verdict"], found["output"]) == ("differ", "map[0].keys")
