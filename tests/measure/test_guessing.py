"""Other usual shapes are tried where no side runs the first guess."""

import numpy as np
import pytest
from functions import QUICK
from helpers import save_model, tensor
from onnx import TensorProto
from onnx.helper import make_node

import compare

BUILD = {"runtime": "onnxruntime"}


def only_runs_on(**inputs):
    """A model whose inputs have open dimensions, and must each have one shape all the same."""
    nodes, weights, declared, outputs = [], {}, [], []
    for name, (dims, shape) in inputs.items():
        weights[f"{name}_shape"] = np.array(shape)
        nodes.append(make_node("Reshape", [name, f"{name}_shape"], [f"{name}_out"]))
        declared.append(tensor(name, dims)), outputs.append(tensor(f"{name}_out", None))
    return save_model("m.onnx", nodes, declared, outputs, weights)


@pytest.mark.parametrize(
    "inputs",
    [
        {"x": (["n", 3, None, None], [1, 3, 48, 192])},
        {"x": (["n", "samples"], [1, 16000])},
        {"x": ([None, None], [1, 512]), "state": ([2, None, 128], [2, 1, 128])},
    ],
)
def test_a_usual_shape_is_found_and_said(inputs):
    result = compare.run(BUILD, BUILD, only_runs_on(**inputs), **QUICK)
    (model,) = result.models
    assert [each["shape"] for each in model["inputs"]] == [shape for _, shape in inputs.values()]
    assert (result.exit_code, "compare-perf record" in " ".join(model["notes"])) == (0, True)


def test_a_stored_side_and_a_resumed_run_keep_the_guess():
    model = only_runs_on(x=(["n", "samples"], [1, 576]))
    compare.benchmark(BUILD, model, output_dir="stored", nodes="none")
    first, again = (
        compare.run("stored", BUILD, output_dir="run", resume=True, **QUICK) for _ in range(2)
    )
    assert (first.exit_code, first.models[0]["seconds"]) == (0, again.models[0]["seconds"])


def test_where_no_guess_runs_the_next_step_is_record():
    result = compare.run(BUILD, BUILD, only_runs_on(x=(["n", "samples"], [1, 777])))
    assert (result.exit_code, "compare-perf record" in result.models[0]["notes"][0]) == (3, True)


def test_half_of_an_encoder_decoder_points_to_a_function():
    names = ("past_key_values.0.encoder.key", "encoder_hidden_states")
    inputs = [tensor("input_ids", [1, "n"], TensorProto.INT64), *(tensor(n, [1, 4]) for n in names)]
    model = save_model(
        "m.onnx", [make_node("Add", names, ["logits"])], inputs, [tensor("logits", None)]
    )
    notes = " ".join(compare.run(BUILD, BUILD, model, **QUICK).models[0]["notes"])
    assert ("FILE.py:FUNCTION" in notes, "--generate" in notes) == (True, False)
    with pytest.raises(compare.Error, match=r"encoder-decoder.*FILE\.py:FUNCTION"):
        compare.run(BUILD, BUILD, model, generate="8,4")
