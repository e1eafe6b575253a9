"""The user's own score decides whether outputs match. Texts are a graph's inputs."""

from pathlib import Path

import numpy as np
import pytest
from functions import QUICK, app, result_of, sentences, side, word_tokenizer
from helpers import dense_model, save_model, tensor, write
from onnx import TensorProto
from onnx.helper import make_node

import compare
from compare.models.inputs import make_inputs
from compare.models.tokenising import with_tokenizer
from compare.records.graphs import InputSpec
from compare.records.jobs import Model

WORDS = ["a", "two", "words", "three", "now"]
SHOUTS = "def run(text): return {'text': text.upper() if FAULT and text == 'a' else text}"
SCORES = """
def agreement(requests, outputs, ref_outputs):
    return np.mean([ours == theirs for ours, theirs in zip(outputs, ref_outputs)])
def lenient(requests, outputs, ref_outputs):
    right = sum(each["text"].lower() == text for text, each in zip(requests, outputs))
    return {"right": right, "errors": right - len(requests)}
def fragile(requests, outputs, ref_outputs):
    return sum({"a": 1}.get(each["text"], 0) for each in outputs) ** -1
def undefined(requests, outputs, ref_outputs):
    return 1 if outputs == ref_outputs else float("nan")
def broken(requests, outputs, ref_outputs):
    return requests.missing
def wordy(requests, outputs, ref_outputs):
    return "good"
def nearest(requests, outputs, ref_outputs):
    assert [len(each["hidden"][0]) for each in outputs] == [len(r.split()) for r in requests]
    pairs = zip(outputs, ref_outputs)
    return np.mean([a["hidden"].argmax() == b["hidden"].argmax() for a, b in pairs])
def exact(requests, outputs, ref_outputs):
    return -float(np.abs(outputs[0]["y"] - ref_outputs[0]["y"]).max()) * len(requests[0]["x"])
"""


def scored(name, **options):
    return result_of(SHOUTS, score=f"{app(SCORES, 'score.py')}:{name}", **QUICK, **options)


def embedding(path, scale=1.0):
    table = scale * np.random.default_rng(0).standard_normal((8, 16), np.float32)
    nodes = [make_node("Gather", ["table", "input_ids"], ["hidden"])]
    inputs = [
        tensor(n, ["batch", "tokens"], TensorProto.INT64) for n in ("input_ids", "attention_mask")
    ]
    return save_model(path, nodes, inputs, [tensor("hidden", None)], {"table": table})


def test_a_score_that_holds_passes_outputs_that_differ():
    result = scored("lenient")
    found = result.models[0]["outputs"]
    assert (result.exit_code, found["verdict"], found["matching"]) == (0, "match", 3)
    assert found["scores"] == {"right": {"ref": 4, "target": 4}, "errors": {"ref": 0, "target": 0}}


@pytest.mark.parametrize(("tolerance", "code"), [(None, 1), ("score=25%", 0)])
def test_a_score_may_fall_by_its_tolerance(tolerance, code):
    result = scored("agreement", tolerance=tolerance)
    assert (result.exit_code, "agreement 1 -> 0.75" in str(result)) == (code, True)


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("fragile", 1, "ZeroDivisionError"),
        ("undefined", 1, "no number"),
        ("broken", 3, "score.py:20: AttributeError"),
        ("wordy", 3, "return a number"),
    ],
)
def test_a_score_that_gives_no_number_never_passes(name, code, words):
    result = scored(name)
    assert (result.exit_code, words in " ".join(str(result).split())) == (code, True), str(result)


def test_a_score_gets_generated_inputs_and_a_ref_of_zero_has_an_absolute_limit():
    models = dense_model("a.onnx"), dense_model("b.onnx", seed=1)
    result = compare.run(*models, score=f"{app(SCORES, 'score.py')}:exact", **QUICK)
    assert (result.exit_code, result.models[0]["outputs"]["scores"]["exact"]["ref"]) == (1, 0)


def test_a_score_does_not_hide_a_fault_in_later_calls():
    body = "calls = []\ndef run():\n    calls.append(1)\n    return 'ab'[bool(FAULT and calls[1:])]"
    score = f"{app(SCORES, 'score.py')}:agreement"
    assert result_of(body, inputs=None, score=score, **QUICK).exit_code == 1


@pytest.mark.slow
def test_stored_sides_are_scored():
    function = f"{app(SHOUTS)}:run"
    for folder, fault in (("ref", None), ("target", "on")):
        compare.benchmark(side(fault), function, inputs=sentences(), output_dir=folder)
    options = {"inputs": sentences(), "score": f"{app(SCORES, 'score.py')}:lenient", **QUICK}
    assert compare.run("ref", side("on"), function, **options).exit_code == 0
    assert compare.run("ref", side("on"), function, inputs=sentences(), **QUICK).exit_code == 1


@pytest.mark.parametrize(("terms", "code"), [(None, 0), ("error=0.01", 1)])
def test_texts_are_tokenised_without_padding_and_scored(terms, code):
    padding = {"strategy": {"Fixed": 16}, "direction": "Right", "pad_to_multiple_of": None}
    padding |= {"pad_id": 0, "pad_type_id": 0, "pad_token": "?"}
    word_tokenizer("repo/tokenizer.json", WORDS, padding=padding)
    models = embedding("repo/onnx/model.onnx"), embedding("scaled.onnx", scale=1.5)
    options = {"score": f"{app(SCORES, 'score.py')}:nearest", "tolerance": terms}
    result = compare.run(*models, inputs=sentences(), **options, **QUICK)
    found = result.models[0]["outputs"]
    assert (result.exit_code, found["requests"], found["scores"]["nearest"]["target"]) == (
        code,
        4,
        1,
    )


def test_a_tokenizer_comes_with_a_download(server):
    word_tokenizer("site/tokenizer.json", WORDS), embedding("site/model.onnx")
    build = {"runtime": "openvino"}
    result = compare.run(build, build, f"{server}/site/model.onnx", inputs=sentences(), **QUICK)
    assert (result.exit_code, result.models[0]["outputs"]["matching"]) == (0, 4)


@pytest.mark.pure
@pytest.mark.parametrize(
    ("line", "length", "ids", "mask"),
    [
        ('"two words"', 4, [2, 3, 0, 0], [1, 1, 0, 0]),
        ('"three words now"', 2, [4, 3], [1, 1]),
        ('["a", "two words"]', "tokens", [1, 2, 3], [1, 1, 1]),
    ],
)
def test_a_text_is_fitted_to_the_graph(line, length, ids, mask):
    word_tokenizer("tokenizer.json", WORDS)
    model = with_tokenizer(
        Model(str(Path("m.onnx").absolute()), inputs=str(write("t.jsonl", line)))
    )
    specs = [InputSpec(name, "int32", [1, length]) for name in ("input_ids", "attention_mask")]
    assert [each.values.tolist() for each in make_inputs(model, specs).values()] == [[ids], [mask]]


@pytest.mark.pure
@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["c/m.onnx", "c/m.onnx", "--inputs", "sentences.txt"], "texts need a tokenizer.json"),
        (["a/m.onnx", "b/m.onnx", "--inputs", "sentences.txt"], "give different tokens"),
        (["a/m.onnx", "a/m.onnx", "--inputs", "numbers.jsonl"], "line 1: is no text"),
        (["a/m.onnx", "a/m.onnx", "--score", "score.py"], "names no function"),
        (["a/m.onnx", "a/m.onnx", "--score", "score.py:lenint"], "did you mean 'lenient'"),
        (["a/m.onnx", "a/m.onnx", "--tolerance", "score=1%"], "add --score"),
        (
            ["a/m.onnx", "a/m.onnx", "--score", "score.py:exact", "--set", "runtime=benchmark_app"],
            "no outputs",
        ),
    ],
)
def test_what_cannot_be_scored_or_tokenised_is_refused(cli, arguments, words):
    word_tokenizer("a/tokenizer.json", WORDS), word_tokenizer("b/tokenizer.json", WORDS[::-1])
    for folder in "abc":
        embedding(f"{folder}/m.onnx")
    sentences(), write("numbers.jsonl", "7"), app(SCORES, "score.py")
    ref, target, *rest = arguments
    code, _, err = cli("--ref", ref, "--target", target, *rest, "--dry-run")
    assert (code, words in " ".join(err.split())) == (2, True), err
