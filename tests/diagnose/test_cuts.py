"""Taking models apart: each part must load on the real runtimes, and compute what it did."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import openvino as ov
import pytest
from cases import with_a_cos
from helpers import save_model, tensor, to_ir
from hypothesis import given
from hypothesis import strategies as st
from onnx.helper import make_node
from openvino import opset13 as ops

from compare.diagnose.cuts import outline
from compare.diagnose.cuts.changes import changes_between
from compare.diagnose.cuts.opening import open_source
from compare.diagnose.cuts.source import InputType
from compare.errors import Error
from compare.stats.search import minimise

X = np.random.default_rng(1).standard_normal((4, 64), np.float32)


def run(source, part, feed):
    """Write a part, and give its outputs by name."""
    folder = Path(f"part{len(list(Path().glob('part*')))}")
    folder.mkdir()
    feed = {name: np.asarray(feed[name]) for name in part.inputs}
    path = source.write(
        part, {k: InputType(v.dtype, list(v.shape)) for k, v in feed.items()}, folder
    )
    if path.suffix == ".onnx":
        return dict(
            zip(part.outputs, onnxruntime.InferenceSession(path).run(None, feed), strict=True)
        )
    compiled = ov.Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return dict(zip(part.outputs, compiled(feed).to_tuple(), strict=True))


def opened(where, suffix, **options):
    path = with_a_cos(where, **options)
    return open_source(to_ir(path, "model.xml") if suffix == "xml" else path)


@pytest.mark.parametrize("suffix", ["onnx", "xml"])
@pytest.mark.parametrize("where", ["top", "if", "loop"])
def test_two_halves_compute_what_the_whole_does(where, suffix):
    source = opened(where, suffix)
    whole, nodes = source.outline, source.outline.nodes
    expected = onnxruntime.InferenceSession(f"cos_{where}.onnx").run(None, {"x": X})[0]
    for count in range(4, len(nodes) - 3):
        head, tail = outline.cut(whole, nodes[:count]), outline.cut(whole, nodes[count:])
        found = run(source, tail, {"x": X} | run(source, head, {"x": X}))
        assert np.allclose(found["y"], expected, atol=1e-5)


@pytest.mark.parametrize("suffix", ["onnx", "xml"])
@pytest.mark.parametrize("where", ["if", "loop"])
def test_a_body_runs_in_place_of_its_node_and_without_some_of_its_own(where, suffix):
    source = opened(where, suffix)
    (node,) = [op for op in source.outline.nodes if op.bodies]
    alone = outline.cut(source.outline, [node])
    feed = {name: X if name == "a" else False for name in alone.inputs}
    inlined = outline.inlined(alone, node, node.bodies[-1])
    assert [op.type for op in inlined.nodes] == ["Abs", "Cos", "Atan"]
    (found,) = run(source, inlined, feed).values()
    assert np.allclose(found, np.arctan(np.cos(X)), atol=1e-5)
    thin = outline.bypassed(alone, [op for op in alone.inner_nodes if op.type in ("Abs", "Atan")])
    assert not {"Abs", "Atan"} & {op.type for op in thin.inner_nodes}
    (found,) = run(source, thin, feed).values()
    expected = np.cos(X) if where == "if" else np.cos(np.cos(np.cos(X)))
    assert np.allclose(found, expected, atol=1e-5)


def test_a_cut_is_a_valid_model_with_only_its_own_weights():
    nodes = [
        make_node("MatMul", ["x", "w1"], ["a"], "first"),
        make_node("Neg", ["minus_w2"], ["w2"], "fold"),
        make_node("MatMul", ["a", "w2"], ["y"], "second"),
    ]
    weights = {name: np.full((64, 64), n, "f") for n, name in enumerate(("w1", "minus_w2"), 1)}
    shapes = [tensor("x", ["rows", 64])], [tensor("y", ["rows", 64])]
    path = save_model("m/m.onnx", nodes, *shapes, weights, save_as_external_data=True)
    source = open_source(path)
    found = run(source, outline.cut(source.outline, source.outline.nodes[1:]), {"a": X})
    assert np.allclose(found["y"], X @ -weights["minus_w2"], atol=1e-4)
    onnx.checker.check_model("part0/model.onnx", full_check=True)
    model = onnx.load("part0/model.onnx")
    assert [node.name for node in model.graph.node] == ["fold", "second"]
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param == "rows"
    assert Path("part0/model.onnx.data").stat().st_size == weights["minus_w2"].nbytes


def test_weights_from_outside_the_models_folder_are_never_copied():
    path = with_a_cos(save_as_external_data=True, location="weights")
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = "../weights"
    Path("inner").mkdir()
    Path("inner/m.onnx").write_bytes(model.SerializeToString())
    source = open_source("inner/m.onnx")
    with pytest.raises(Error, match="outside the model's folder"):
        run(source, source.outline, {"x": X})


def test_state_stays_whole_or_becomes_an_input():
    x = ops.parameter([4, 64], np.float32, name="x")
    state = ops.read_value(ops.constant(np.ones_like(X)), "memory")
    total = ops.add(x, state, name="sum")
    model = ov.Model([ops.result(ops.tanh(total, name="tanh"))], [ops.assign(total, "memory")], [x])
    ov.save_model(model, "state.xml", compress_to_fp16=False)
    source = open_source("state.xml")
    whole = source.outline
    (found,) = run(source, outline.cut(whole, whole.nodes), {"x": X}).values()
    assert np.allclose(found, np.tanh(X + 1), atol=1e-5)
    part = outline.cut(whole, [op for op in whole.nodes if op.type in ("ReadValue", "Add")])
    (found,) = run(source, part, dict.fromkeys(part.inputs, X)).values()
    assert np.allclose(found, 2 * X)


@given(st.integers(1, 300), st.data())
def test_minimising_keeps_just_what_is_needed_in_few_trials(count, data):
    needed, asked = data.draw(st.sets(st.integers(0, count - 1), min_size=1, max_size=3)), []
    kept = minimise(range(count), lambda rest: asked.append(rest) or needed <= set(rest))
    assert kept == sorted(needed)
    assert len(asked) <= 4 * len(needed) * count.bit_length()


def test_changes_between_graphs_ignore_names_and_see_settings_and_weights():
    def net(path, prefix, middle, alpha, scale):
        steps = [("MatMul", ["w"], {}), ("Elu", [], {"alpha": alpha}), *middle, ("Tanh", [], {})]
        names = ["x", *(f"{prefix}{n}" for n in range(len(steps) - 1)), "y"]
        nodes = [
            make_node(op, [names[n], *more], [names[n + 1]], f"{prefix}_{op}", **settings)
            for n, (op, more, settings) in enumerate(steps)
        ]
        ends = [tensor("x", [4, 64])], [tensor("y", [4, 64])]
        return open_source(save_model(path, nodes, *ends, {"w": np.eye(64, dtype="f") * scale}))

    old = net("a.onnx", "a", [("Relu", [], {})], 1.0, 1)
    assert changes_between(old, net("b.onnx", "b", [("Relu", [], {})], 1.0, 1)) == []
    changes = changes_between(old, net("c.onnx", "c", [("Erf", [], {})], 0.5, 2))
    assert sorted((each.kind, each.op, each.detail) for each in changes) == [
        ("added", "Erf", ""),
        ("changed", "Elu", "alpha 1 -> 0.5"),
        ("changed", "MatMul", "its weights have other values"),
        ("removed", "Relu", ""),
    ]
