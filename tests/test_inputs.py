import numpy as np
import pytest
from helpers import dense_model, save_model, tensor, to_ir
from onnx import TensorProto
from onnx.helper import make_node

from compare import Error
from compare.models.inputs import make_inputs
from compare.records.graphs import InputSpec
from compare.records.jobs import InputRule, Model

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
