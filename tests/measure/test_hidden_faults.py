"""Wrong outputs that a plain norm, a fixed band or a missing run would let through."""

import numpy as np
import pytest
from helpers import blank_models, dense_model, fake, planted, save_model, tensor
from onnx.helper import make_node

import compare
from compare.measure.budget import Budget
from compare.worker import onnxruntime_providers
from compare.worker.messages import Setup

CLASSES = 96


def scores(after, rows=24, before=(), outputs=("logits",), **weights):
    """x, through `before`, times a matrix, is `m`. `after` leads from there to the outputs."""
    matrix = np.random.default_rng(5).standard_normal((CLASSES, CLASSES), np.float32) / 10
    nodes = [*before, make_node("MatMul", ["d" if before else "x", "w"], ["m"]), *after]
    results = [tensor(name, None) for name in outputs]
    inputs = [tensor("x", [rows, CLASSES])]
    return save_model("m.onnx", nodes, inputs, results, {"w": matrix, **weights})


def masked(kept=70, value=-1e9):
    mask = np.where(np.arange(CLASSES) < kept, 0, value).astype(np.float32)
    return scores([make_node("Add", ["m", "mask"], ["logits"])], mask=mask)


def quantised(offset=5, rows=24):
    rounding = [
        make_node("QuantizeLinear", ["x", "step", "zero"], ["q"]),
        make_node("DequantizeLinear", ["q", "step", "zero"], ["d"]),
    ]
    constants = {"step": np.float32(0.04), "zero": np.int8(0), "offset": np.float32(offset)}
    return scores([make_node("Add", ["m", "offset"], ["logits"])], rows, rounding, **constants)


def noisy(noise=0.1):
    nodes = [
        make_node("RandomNormalLike", ["m"], ["noise"], scale=noise),
        make_node("Add", ["m", "noise"], ["audio"]),
    ]
    return scores(nodes, outputs=("m", "audio"))


def constant(outputs=("logits",)):
    """Its logits are all zero, except on large inputs."""
    nodes = [make_node("Sub", ["m", "far"], ["s"]), make_node("Relu", ["s"], ["logits"])]
    return scores(nodes, outputs=outputs, far=np.float32(1e9 if len(outputs) > 1 else 30))


def overflowing():
    nodes = [make_node("Mul", ["m", "gain"], ["s"]), make_node("Exp", ["s"], ["logits"])]
    return scores(nodes, gain=np.float32(15))


def check(model, plant, **options):
    result = compare.run(planted({}), planted(plant), model, gate="outputs", **options)
    return result.exit_code, result.models[0]


@pytest.mark.parametrize(
    ("model", "fault", "words"),
    [
        (masked, "negated but for the mask", "relative L2"),
        pytest.param(
            lambda: masked(6, -1e4),
            "negated but for the mask",
            "relative L2",
            marks=pytest.mark.slow,
        ),
        (quantised, "shifted by one class", "where rounding alone moves it by"),
        pytest.param(
            lambda: quantised(60),
            "shifted by one class",
            "has other top classes",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            lambda: quantised(0, 8000),
            "one row negated",
            "has a row or channel",
            marks=pytest.mark.slow,
        ),
        (noisy, "zeros", "which its randomness does not explain"),
        pytest.param(
            noisy, "reversed", "which its randomness does not explain", marks=pytest.mark.slow
        ),
        pytest.param(
            lambda: noisy(30.0),
            "zeros",
            "which its randomness does not explain",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_model_passes_against_itself_and_its_fault_differs(model, fault, words):
    code, healthy = check(model(), {}, strict=True)
    assert (code, healthy["outputs"]["verdict"]) == (0, "match")
    code, wrong = check(model(), {"last_output": fault})
    assert (code, wrong["outputs"]["verdict"]) == (1, "differ")
    assert words in wrong["outputs"]["detail"]


def test_a_users_tolerance_is_not_dominated_by_a_mask_either():
    plant = {"last_output": "negated but for the mask"}
    assert check(masked(), plant, tolerance="error=0.1,cosine=0.9")[0] == 1


@pytest.mark.parametrize("is_stored", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_crash_on_the_other_inputs_for_a_constant_output_fails_the_model(is_stored):
    model, target = constant(), planted({"aborts_on_whole_numbers": True})
    if is_stored:
        target = compare.benchmark(target, model, nodes="none").folder
    result = compare.run(planted({}), target, model, gate="outputs")
    error = result.models[0]["error"]
    assert (result.exit_code, error["side"]) == (1, "target")
    assert "on other inputs (whole numbers from 0 to 3)" in error["message"]


def test_one_outputs_match_does_not_cover_another_that_is_constant():
    code, model = check(constant(outputs=("m", "logits")), {}, strict=True)
    assert (code, model["outputs"]["verdict"]) == (4, "inconclusive")
    assert "the output 'logits' is constant" in model["outputs"]["detail"]


@pytest.mark.parametrize("plant", [{}, {"last_output": "zeros"}])
def test_an_overflow_on_guessed_inputs_proves_nothing_and_names_them(plant):
    code, model = check(overflowing(), plant)
    assert (code, model["outputs"]["verdict"]) == (3, "not checked")
    assert "an overflow proves nothing" in model["outputs"]["detail"]
    assert "in place of the guessed x (standard normal)" in model["outputs"]["detail"]


def test_the_users_own_inputs_may_give_huge_outputs():
    np.savez("x.npz", x=np.random.default_rng(0).standard_normal((24, CLASSES), np.float32))
    assert check(overflowing(), {}, inputs="x.npz")[0] == 0


@pytest.mark.parametrize(
    ("provider", "precision", "options", "bits"),
    [
        ("Xnnpack", None, {}, 32),
        ("Dnnl", None, {}, 32),
        ("SomeFuture", None, {}, 32),
        ("MIGraphX", None, {"migraphx_fp16_enable": "0"}, 32),
        ("MIGraphX", None, {"migraphx_fp16_enable": "true"}, 16),
        ("CPU", None, {"mlas.enable_gemm_fastmath_arm64_bfloat16": "1"}, 16),
        ("CUDA", None, {}, 16),
        ("CUDA", "f32", {}, 32),
        ("Tensorrt", "f16", {}, 16),
    ],
)
def test_a_provider_is_judged_as_16_bit_only_if_it_may_be(provider, precision, options, bits):
    setup = Setup("latency", provider, None, None, None, precision, options)
    assert onnxruntime_providers.float_bits(f"{provider}ExecutionProvider", setup) == bits


def test_an_error_is_not_red_until_the_ref_has_been_checked_against_itself(monkeypatch):
    ref, target = fake({"m": {"plain_scale": 1.01}}), fake({"m": {"scale": 1.02}})
    assert compare.run(ref, target, blank_models("m"), gate="outputs").exit_code == 0
    monkeypatch.setattr(Budget, "allows", lambda *_: False)
    result = compare.run(ref, target, "m.onnx", gate="outputs")
    assert (result.exit_code, result.models[0]["outputs"]["verdict"]) == (3, "not checked")
    assert "raise --max-time" in result.models[0]["outputs"]["detail"]


@pytest.mark.parametrize("tolerance", [None, "top1=90%"])
def test_identical_builds_that_both_miss_expected_have_not_regressed(tolerance):
    np.savez("x.npz", x=np.random.default_rng(0).standard_normal((8, 64), np.float32))
    np.savez("y.npz", y=np.eye(8, 64))
    model = {"path": dense_model("m.onnx"), "inputs": "x.npz", "expected": "y.npz"}
    code, found = check(model, {}, tolerance=tolerance)
    assert (code, "and the ref" in found["outputs"]["detail"]) == (3, True)
