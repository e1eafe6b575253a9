import os

import numpy as np
import pytest
from helpers import dense_model, save_model, tensor, to_ir
from onnx import TensorProto, helper
from onnx.helper import make_node

import compare
from compare import Error
from compare.models.graphs import read_graph
from compare.models.inputs import make_inputs
from compare.records.graphs import InputSpec
from compare.records.jobs import InputRule, Model

ORT = {"runtime": "onnxruntime"}
TEXT_INPUTS = ["a:0", "h1.1", "attention_mask", "gpu_0/divisor"]


def values(model, specs):
    return {name: fed.values for name, fed in make_inputs(model, specs).items()}


def text_model():
    nodes = [
        make_node("Identity", ["a:0"], ["ids"]),
        make_node("Gather", ["words", "ids"], ["w"]),
        make_node("Gather", ["kinds", "h1.1"], ["k"]),
        make_node("Add", ["w", "k"], ["y"]),
        make_node("Div", ["attention_mask", "gpu_0/divisor"], ["z"]),
    ]
    inputs = [tensor(name, ["batch", "length"], TensorProto.INT64) for name in TEXT_INPUTS]
    outputs = [tensor("y", None), tensor("z", None, TensorProto.INT64)]
    weights = {"words": np.ones((50, 4), "f"), "kinds": np.ones((2, 4), "f")}
    return save_model("text.onnx", nodes, inputs, outputs, weights)


@pytest.mark.parametrize("as_ir", [False, True])
def test_integers_are_valid_for_what_consumes_them(as_ir):
    path = to_ir(text_model(), "text.xml") if as_ir else text_model()
    fed = values(Model(path), [InputSpec(name, "int64", [None, None]) for name in TEXT_INPUTS])
    assert {each.shape for each in fed.values()} == {(1, 128)}
    assert 30 < fed["a:0"].max() < 50
    assert set(fed["h1.1"].flat) == {0, 1}
    assert set(fed["attention_mask"].flat) == {1}
    assert fed["gpu_0/divisor"].min() >= 1


def test_one_inputs_shape_sizes_the_dimensions_that_others_share():
    specs = [InputSpec(name, "int64", [None, None]) for name in TEXT_INPUTS]
    for shapes in ({"a:0": [2, 7]}, {"batch": 2, "length": 7}):
        fed = make_inputs(Model(text_model(), shapes), specs)
        assert {(each.values.shape, each.defaulted) for each in fed.values()} == {((2, 7), False)}


@pytest.mark.parametrize(
    ("declared", "chosen"),
    [
        ([None, 3, None, None], (1, 3, 224, 224)),
        ([None, None, None, 3], (1, 224, 224, 3)),
        (["batch_size", "num_channels", "height", "width"], (1, 3, 224, 224)),
        (["batch", 12, "past_sequence_length", 64], (1, 12, 0, 64)),
        ([[2, 8], [1, 32]], (2, 32)),
        ([], ()),
    ],
)
def test_open_dimensions_get_defaults(declared, chosen):
    path = dense_model("m.ort", format="protobuf")
    assert values(Model(path), [InputSpec("x", "float32", declared)])["x"].shape == chosen


def test_rules_files_and_seeding():
    path, specs = dense_model("m.onnx"), [InputSpec("x", "float32", [8, 64])]
    first = values(Model(path), specs)["x"]
    assert np.array_equal(first, values(Model(path), specs)["x"])
    assert 0.8 < first.std() < 1.2
    ranged = values(Model(path, inputs={"x": InputRule(range=(5, 6))}), specs)["x"]
    assert 5 <= ranged.min() < ranged.max() <= 6
    assert set(values(Model(path, inputs={"x": InputRule(value=3)}), specs)["x"].flat) == {3}
    np.savez("real.npz", x=np.full((8, 64), 0.5))
    given = values(Model(path, inputs="real.npz"), specs)["x"]
    assert (given.dtype, given[0, 0]) == (np.float32, 0.5)


def test_giant_inputs_are_refused():
    model = Model(dense_model("m.onnx", shape=("n", 64)), {"n": 10**9})
    with pytest.raises(Error, match="over the limit of 2,048"):
        make_inputs(model, [InputSpec("x", "float32", ["n", 64])])


def fed_to(path, **keys):
    """The inputs of a real run, by name."""
    result = compare.run(ORT, ORT, {"path": path, **keys}, gate="outputs")
    (model,) = result.models
    assert (model["error"], model["outputs"]["verdict"]) == (None, "match")
    return {each["name"]: each for each in model["inputs"]}, model


@pytest.mark.parametrize(
    ("sequence", "name", "shape", "length"),
    [
        (["batch_size", "phonemes"], "input_lengths", ["batch_size"], 128),
        ([2, 80, "T"], "length", [2], 128),
        ([50, 1, 80], "seq_lens", [1], 50),
        ([1, 40, 80], "x_len", [], 40),
        ([1, 40], "max_length", [1], 1),
        ([1, 40], "woollens", [1], 1),
    ],
)
def test_a_length_fits_its_sequence(sequence, name, shape, length):
    specs = [InputSpec("input", "float32", sequence), InputSpec(name, "int64", shape)]
    assert set(values(Model(dense_model("m.ort", format="protobuf")), specs)[name].flat) == {length}


@pytest.mark.parametrize(
    ("dim", "shapes", "size"),
    [
        ("past_sequence_length + 1", {"past_sequence_length": 16}, 17),
        ("past_sequence_length + 1", {"past_sequence_length": 16, "sequence_length": 4}, 20),
        ("past_sequence_length + 1", {}, 128),
        ("total_sequence_length", {"past": [1, 2, 7, 8], "ids": [1, 2]}, 9),
        ("floor(sequence_length/2) - 1", {"sequence_length": 9}, 3),
        ("2*frames", {"frames": 5}, 10),
        ("__import__('os')", {}, 128),
        ("1/0 + sequence_length", {}, 128),
    ],
)
def test_a_dimension_that_is_a_formula_is_worked_out(dim, shapes, size):
    specs = [
        InputSpec("ids", "int64", [1, "sequence_length"]),
        InputSpec("mask", "int64", [1, dim]),
        InputSpec("past", "float32", [1, 2, "past_sequence_length", 8]),
    ]
    model = Model(dense_model("m.ort", format="protobuf"), shapes)
    assert values(model, specs)["mask"].shape == (1, size)


def test_a_value_can_be_a_list_and_guesses_are_said():
    nodes = [make_node("Mul", ["scales", "x"], ["y"]), make_node("Identity", ["lengths"], ["n"])]
    inputs = [
        tensor("scales", [3]),
        tensor("x", [1, "time", 3]),
        tensor("lengths", [1], TensorProto.INT64),
    ]
    path = save_model(
        "m.onnx", nodes, inputs, [tensor("y", None), tensor("n", None, TensorProto.INT64)]
    )
    assert "guessed values: scales: 1; lengths: 128 (the length of x)" in fed_to(path)[1]["notes"]
    np.savez("y.npz", y=[[[0.667, 1, 0.8], [0, 0, -0.8]]], n=[2])
    rules = {"scales": {"value": [0.667, 1, 0.8]}, "x": {"value": [[1, 1, 1], [0, 0, -1]]}}
    assert fed_to(path, inputs=rules, expected="y.npz")[0]["scales"]["guess"] is None
    with pytest.raises(Error, match="inputs: 'scales' is float32"):
        fed_to(path, inputs={"scales": {"value": [1, 2]}})


def test_sequences_and_optionals_are_fed():
    item = helper.make_tensor_type_proto(TensorProto.FLOAT, [2, 3])
    inputs = [
        helper.make_value_info("items", helper.make_sequence_type_proto(item)),
        helper.make_value_info("maybe", helper.make_optional_type_proto(item)),
    ]
    nodes = [
        make_node("ConcatFromSequence", ["items"], ["y"], axis=0),
        make_node("OptionalGetElement", ["maybe"], ["z"]),
    ]
    fed, _ = fed_to(save_model("m.onnx", nodes, inputs, [tensor(n, None) for n in "yz"], opset=16))
    assert (fed["items"]["shape"], fed["maybe"]["shape"]) == ([4, 2, 3], [2, 3])


def test_each_column_gets_its_own_encoders_categories():
    def encoder(column, **categories):
        return [
            make_node("Gather", ["joined", f"at{column}"], [f"c{column}"], axis=1),
            make_node(
                "OneHotEncoder",
                [f"c{column}"],
                [f"y{column}"],
                domain="ai.onnx.ml",
                zeros=0,
                **categories,
            ),
        ]

    nodes = [make_node("Concat", ["one", "two"], ["joined"], axis=1)]
    for column, words in enumerate([["red", "blue"], ["Köln", "Oslo"], ["S", "M"]]):
        nodes += encoder(column, cats_strings=words)
    inputs = [tensor(name, [None, n], TensorProto.STRING) for name, n in (("one", 1), ("two", 2))]
    weights = {f"at{column}": np.array([column]) for column in range(3)}
    path = save_model("m.onnx", nodes, inputs, [tensor(f"y{n}", None) for n in range(3)], weights)
    assert (
        fed_to(path, shapes={"one": [9, 1], "two": [9, 2]})[0]["two"]["guess"]
        == "categories that the model knows"
    )


def test_a_map_has_its_vectorisers_keys_or_the_users():
    kind = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(1, []))
    node = make_node(
        "DictVectorizer", ["row"], ["y"], domain="ai.onnx.ml", string_vocabulary=list("abc")
    )
    path = save_model("m.onnx", [node], [helper.make_value_info("row", kind)], [tensor("y", None)])
    assert fed_to(path)[0]["row.keys"]["shape"] == [3]
    fed_to(path, inputs={"row": {"c": 2.0, "a": 1.0}}, expected={"y": [[1.0, 0.0, 2.0]]})


def test_generated_inputs_that_no_side_can_run_are_shown():
    inputs = [tensor("x", [6]), tensor("shape", [2], TensorProto.INT64)]
    path = save_model(
        "m.onnx", [make_node("Reshape", ["x", "shape"], ["y"])], inputs, [tensor("y", None)]
    )
    result = compare.run(ORT, ORT, path)
    (note,) = result.models[0]["notes"]
    assert (result.exit_code, "shape int64 [2] (0 or 1)" in note, "--inputs" in note) == (
        3,
        True,
        True,
    )


def test_a_model_replaced_by_one_of_its_size_and_time_is_read_again():
    dense_model("m.onnx", shape=(8, 64))
    dense_model("next.onnx", shape=(9, 64))
    for name in ("m.onnx", "next.onnx"):
        os.utime(name, (0, 0))  # as in a reproducible archive
    assert os.path.getsize("m.onnx") == os.path.getsize("next.onnx")
    assert list(read_graph("m.onnx").inputs[0].shape) == [8, 64]
    os.replace("next.onnx", "m.onnx")
    assert list(read_graph("m.onnx").inputs[0].shape) == [9, 64]
