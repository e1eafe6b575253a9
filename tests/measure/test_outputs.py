import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import RUNTIMES, blank_models, dense_model, fake, save_model, tensor, to_ir, write
from onnx import TensorProto, helper

import compare
from compare.analysis.model import judge_outputs
from compare.models.graphs import read_graph
from compare.records.mismatch import Mismatch
from compare.records.outputs import OutputError, Outputs
from compare.stats.distances import distance, errors_between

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
        ([1.0, 2.0], [1.0, np.nan], (None, Mismatch("new NaN"))),
        ([1.0, 2.0], [[1.0, 2.0]], (None, Mismatch("shape", [1, 2], [2]))),
        ([3 + 4j, 0], [3 - 4j, 0], (1.6, None)),
        ([1.0, 1.0], [1.0, 1.0], (None, None)),
        ([0.0, 0.0], [0.0, 2.0], (2.0, None)),
        (["a", "b"], ["a", "c"], (None, Mismatch("strings", [1], [2]))),
        (np.array([0, 200], "u1"), np.array([100, 200], "u1"), (0.5, None)),
    ],
)
def test_distance(base, other, expected):
    assert distance(np.array(base), np.array(other))[:2] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("error", "precision", "tolerance", "own", "verdict"),
    [
        (9e-5, "f32", None, None, "match"),
        (2e-4, "f32", None, None, "differ"),
        (2e-4, "f32", None, 1e-4, "inconclusive"),
        (2e-4, "f32", 1e-2, None, "match"),
        (1.8e-2, "f16", None, None, "match"),
        (0.17, "quantised", None, 0.1, "inconclusive"),
        (0.17, "quantised", None, 0.01, "differ"),
        (0.17, "quantised", None, None, "not checked"),
        (0.8, "quantised", None, 0.5, "not checked"),
        (0.17, "quantised", 0.1, None, "differ"),
        (0.4, "quantised", None, None, "differ"),
        (None, "f32", None, None, "not checked"),
    ],
)
def test_limits_follow_the_precision(error, precision, tolerance, own, verdict):
    noise = {"rounding": {"error": own}, "is_perturbed": True} if own else {}
    found = OutputError("y", "target", "ref", error, is_examined=True, **noise)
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
    wrong, right = fake(), fake({"m": {"scale": 2, "plain_scale": 2}})
    assert outputs(right, wrong, model)[0]["verdict"] == "differ"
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


@pytest.mark.parametrize(
    ("base", "other", "dtype", "precision", "tolerance", "verdict"),
    [
        ([900], [880], "i8", "f16", None, "differ"),
        ([900], [880], "i8", "quantised", None, "differ"),
        ([900], [880], "i4", "f32", 0.05, "differ"),
        ([900], [880], "i2", "f16", None, "differ"),
        ([2**60, 1], [2**60 + 1, 1], "i8", "f32", None, "differ"),
        ([1] * 9999 + [0], [1] * 10000, "?", "f16", None, "differ"),
        (range(100), [1, *range(1, 100)], "i8", "f32", 0.02, "match"),
        ([200, 100], [201, 100], "u1", "f16", None, "match"),
        ([200, 100], [197, 100], "u1", "quantised", None, "match"),
    ],
)
def test_integers_are_not_near_each_other(base, other, dtype, precision, tolerance, verdict):
    sides = ({"y": np.array(each, dtype)} for each in (base, other))
    errors = [replace(each, is_examined=True) for each in errors_between(*sides, "target", "ref")]
    assert judge_outputs(Outputs(errors, precision, tolerance)).verdict == verdict


def test_a_wrong_name_in_expected_fails_the_model_and_the_ref_still_counts():
    np.savez("out.npz", yy=np.ones((1, 8)))
    model = {"path": blank_models("m")[0], "expected": "out.npz"}
    result = compare.run(fake(), fake(), model, max_pairs=1)
    assert (result.exit_code, "did you mean 'y'" in result.models[0]["error"]["message"]) == (
        3,
        True,
    )
    found, exit_code = outputs(fake(), fake({"m": {"scale": 2}}), model)
    assert (found["verdict"], exit_code) == ("differ", 1)


def test_inputs_that_one_config_names_are_for_both():
    np.savez("in.npz", x=np.arange(8.0)[None])
    np.savez("out.npz", y=np.arange(8.0)[None])
    np.savez("other.npz", x=np.ones((1, 8)))
    (path,) = blank_models("m")
    target = fake(models={"path": path, "inputs": "in.npz", "expected": "out.npz"})
    found, exit_code = outputs(fake(models=path), target)
    assert (found["verdict"], found["detail"], exit_code) == ("match", "", 0)
    with pytest.raises(compare.Error, match="different `inputs`"):
        outputs(fake(models={"path": path, "inputs": "other.npz"}), target)


def test_a_stored_side_keeps_its_outputs(cli):
    def stored(script):
        return compare.benchmark(fake(script), blank_models("m"), nodes="none").folder

    right, wrong = stored({}), shutil.move(stored({"m": {"scale": 2}}), "moved")
    cli("report", wrong, "-o", "merged")
    for ref, target, verdict, exit_code in [
        (right, fake(), "match", 0),
        (right, fake({"m": {"scale": 2}}), "differ", 1),
        (fake(), wrong, "differ", 1),
        (right, "merged", "differ", 1),
    ]:
        found, code = outputs(ref, target)
        assert (found["verdict"], code) == (verdict, exit_code)
    np.savez("in.npz", x=np.ones((1, 8)))
    result = compare.run(right, fake(), {"path": "m.onnx", "inputs": "in.npz"}, **QUICK)
    assert (result.exit_code, "ran other requests" in str(result)) == (3, True)
    shutil.rmtree(right / "outputs")
    assert compare.run(right, fake(), max_pairs=1).exit_code == 3


@pytest.mark.slow
def test_a_stored_side_of_4_bits_is_excused_as_much_rounding_as_a_live_one():
    weights = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    scale = np.abs(weights).max() / 7
    narrow = np.round(weights / scale).astype(helper.tensor_dtype_to_np_dtype(TensorProto.INT4))
    nodes = [
        helper.make_node("DequantizeLinear", ["narrow", "scale"], ["w"]),
        helper.make_node("MatMul", ["x", "w"], ["y"]),
    ]
    ends = [tensor("x", (8, 64))], [tensor("y", (8, 64))]
    paths = (
        save_model("float.onnx", nodes[1:], *ends, {"w": weights}, opset=21),
        save_model("narrow.onnx", nodes, *ends, {"narrow": narrow, "scale": scale}, opset=21),
    )
    ref, target = ({"runtime": "onnxruntime", "models": {"path": p, "name": "m"}} for p in paths)
    for side in (target, compare.benchmark(target, nodes="none").folder):
        found = compare.run(ref, side, gate="outputs").models[0]["outputs"]
        assert (found["verdict"], found["max_error"] > 0.1) == ("inconclusive", True)
    assert [read_graph(path).precision for path in paths] == ["f32", "quantised"]


def test_strict_fails_outputs_that_are_undecided():
    ref, target = fake({"m": {"plain_scale": 1.01}}), fake({"m": {"scale": 1.02}})
    result = compare.run(ref, target, blank_models("m"), gate="latency,outputs")
    assert (result.exit_code, "Outputs undecided: m." in str(result)) == (0, True)
    assert compare.load(result.folder, strict=True).exit_code == 4


@pytest.mark.parametrize("infinity", ["inf", ".inf"])
def test_an_infinite_tolerance_is_stored(infinity):
    model = {"path": blank_models("m")[0], "tolerance": infinity}
    result = compare.run(fake(), fake({"m": {"scale": 2}}), model, **QUICK)
    assert (result.models[0]["outputs"]["verdict"], result.exit_code) == ("match", 0)
    (path,) = result.folder.glob("samples/*")
    record = json.loads(path.read_text(), parse_constant=pytest.fail)
    record["outputs"]["tolerance"] = None  # as format 1 wrote it
    record["outputs"]["errors"] = [{"name": "y", "side": "target", "against": "ref", "error": 1.0}]
    write(path, record | {"format": 1})
    assert compare.load(result.folder).models[0]["outputs"]["verdict"] == "match"


def test_a_model_can_switch_its_check_off():
    model = {"path": blank_models("m")[0], "check_outputs": False}
    result = compare.run(fake(), fake({"m": {"scale": 2}}), model, gate="latency,outputs")
    assert (result.models[0]["outputs"]["verdict"], result.exit_code) == ("not checked", 0)


def tree(path, right_leaf, rows):
    """One split, at a value that normal floats never take."""
    node = helper.make_node(
        "TreeEnsembleRegressor",
        ["x"],
        ["y"],
        domain="ai.onnx.ml",
        n_targets=1,
        nodes_treeids=[0] * 3,
        nodes_nodeids=[0, 1, 2],
        nodes_featureids=[0] * 3,
        nodes_modes=["BRANCH_EQ", "LEAF", "LEAF"],
        nodes_values=[2.0, 0, 0],
        nodes_truenodeids=[1, 0, 0],
        nodes_falsenodeids=[2, 0, 0],
        target_treeids=[0, 0],
        target_nodeids=[1, 2],
        target_ids=[0, 0],
        target_weights=[right_leaf, 1.0],
    )
    shape = [rows, 1]
    return build(
        "onnxruntime", save_model(path, [node], [tensor("x", shape)], [tensor("y", shape)])
    )


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1, pytest.param(16, marks=pytest.mark.slow)])
def test_other_inputs_are_tried_where_the_usual_ones_prove_nothing(rows):
    ref, wrong = tree("a.onnx", 5.0, rows), tree("b.onnx", 6.0, rows)
    assert outputs(ref, ref)[0]["verdict"] == "match"
    for side in (ref, compare.benchmark(ref, nodes="none").folder):
        found, exit_code = outputs(side, wrong)
        assert (found["verdict"], exit_code) == ("differ", 1)
        assert "on other inputs (whole numbers from 0 to 3)" in found["detail"]


def test_an_output_that_no_input_moves_is_not_checked():
    found, exit_code = outputs(*[tree("a.onnx", 1.0, 16)] * 2)
    assert (found["verdict"], "constant" in found["detail"], exit_code) == ("not checked", True, 3)


def noisy(path, noise, scale=1.0, op="Add"):
    """x * scale, plus noise. Subtracting it instead stands for a build with other draws."""
    nodes = [
        helper.make_node("RandomNormalLike", ["x"], ["noise"], scale=noise),
        helper.make_node("Mul", ["x", "scale"], ["scaled"]),
        helper.make_node(op, ["scaled", "noise"], ["y"]),
    ]
    x, y = (tensor(name, [1, 256]) for name in "xy")
    return save_model(path, nodes, [x], [y], {"scale": np.float32(scale)})


def random_length(path):
    nodes = [
        helper.make_node("RandomUniformLike", ["x"], ["noise"], high=50.0),
        helper.make_node("ReduceSum", ["noise"], ["total"], keepdims=0),
        helper.make_node("Range", ["one", "total", "one"], ["y"]),
    ]
    return save_model(path, nodes, [tensor("x", [64])], [tensor("y", None)], {"one": np.float32(1)})


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_random_model_does_not_differ_from_itself(runtime):
    models = [noisy("noisy.onnx", 1.0)]
    if runtime == "onnxruntime":  # OpenVINO hangs or crashes on it, in a plain loop too
        models.append(random_length("length.onnx"))
    same = {"runtime": runtime}
    result = compare.run(same, same, models, **QUICK)
    assert result.exit_code == 0
    for found in (model["outputs"] for model in result.models):
        assert (found["verdict"], "is random" in found["detail"]) == ("match", True)


def test_other_draws_are_no_fault_but_noise_hides_no_larger_one():
    ref = build("onnxruntime", noisy("a.onnx", 0.01))
    found, _ = outputs(ref, build("onnxruntime", noisy("b.onnx", 0.01, op="Sub")))
    assert (found["verdict"], "'y' is random" in found["detail"]) == ("match", True)
    assert outputs(ref, build("onnxruntime", noisy("c.onnx", 0.01, 2.0)))[0]["verdict"] == "differ"


@pytest.mark.parametrize(
    ("own", "unoptimised", "verdict"),
    [(2e-7, 2e-7, "differ"), (2e-7, 0.1, "inconclusive"), (0.1, 0.1, "inconclusive")],
)
def test_an_error_that_only_the_targets_optimiser_makes_is_no_rounding(own, unoptimised, verdict):
    evidence = {"own_error": own, "error_unoptimised": unoptimised, "rounding": {"error": 0.1}}
    found = OutputError("y", "target", "ref", 0.04, is_examined=True, **evidence)
    assert judge_outputs(Outputs([found], "quantised")).verdict == verdict
