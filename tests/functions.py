"""Users' functions and programs, on the real runtimes."""

import json
import textwrap

import numpy as np
from helpers import save_model, tensor, write
from onnx.helper import make_node

import compare

# Each side reads its fault from the variable FAULT.
PRELUDE = """
import os, time
import numpy as np
FAULT = os.environ.get("FAULT")
def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
"""
LOADERS = {
    "onnxruntime": """
import onnxruntime as ort
def load(path):
    session = ort.InferenceSession(path)
    return lambda x: session.run(None, {"x": x})[0]
""",
    "openvino": """
import openvino as ov
def load(path):
    compiled = ov.Core().compile_model(path, "CPU")
    return lambda x: compiled(x)[0]
""",
}
SENTENCES = ["a", "two words", "three words now", "a sentence of some more words"]
# For tests that are not about these metrics, which would take many pairs to settle.
QUICK = {"gate": "outputs"}


def app(body, name="app.py"):
    return str(write(name, PRELUDE + textwrap.dedent(body)))


def sentences():
    return str(write("sentences.txt", "\n".join(SENTENCES)))


def side(fault=None, runtime="python", **keys):
    return {"runtime": runtime, "env": {"FAULT": fault} if fault else {}, **keys}


def result_of(body, fault="on", function="run", runtime="python", **options):
    """Compare a function with itself, where the target has a fault."""
    options = {"inputs": sentences(), "output_dir": "run", **options}
    sides = side(None, runtime), side(fault, runtime)
    return compare.run(*sides, f"{app(body)}:{function}", **options)


def layers(path, width=256, pooling=None):
    """Two MatMuls on [rows, width]. With `pooling`, a slow node named `pool` is between them."""
    weights = {"w": np.random.default_rng(0).standard_normal((width, width), np.float32) / 16}
    middle = [make_node("Identity", ["a"], ["b"], "pass")]
    if pooling:
        weights |= {"one": np.float32(1), "axes": np.array([0, 1])}
        middle = [
            make_node("Unsqueeze", ["a", "axes"], ["a4"], "widen"),
            make_node(
                "MaxPool",
                ["a4"],
                ["p"],
                "pool",
                kernel_shape=[1, pooling],
                pads=[0, pooling // 2] * 2,
            ),
            make_node("Squeeze", ["p", "axes"], ["p2"], "narrow"),
            make_node("Min", ["a", "p2"], ["b"], "keep"),
        ]
    nodes = [make_node("MatMul", ["x", "w"], ["a"], "first"), *middle]
    nodes.append(make_node("MatMul", ["b", "w"], ["y"], "second"))
    shape = ["rows", width]
    return save_model(path, nodes, [tensor("x", shape)], [tensor("y", shape)], weights)


def word_tokenizer(path, words, **settings):
    """A tokenizer.json with a token for each word, and 0 for any other."""
    vocabulary = {word: number for number, word in enumerate(["?", *words])}
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"}
    parts = dict.fromkeys(("truncation", "padding", "normalizer", "post_processor", "decoder"))
    parts |= {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}}
    return write(path, json.dumps(parts | {"model": model} | settings))
