"""Every call gets a new request, and a build must leave its caller's arrays alone."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from functions import QUICK, result_of
from helpers import config_files, dense_model, planted, save_model, sequence_model, tensor
from onnx import TensorProto
from onnx.helper import make_node

import compare
from compare.models.guesses import Guess
from compare.models.values import generate, spare_values
from compare.records.graphs import InputSpec
from compare.records.jobs import InputRule
from compare.worker.renewing import Spares

# Writes down each request that the real runtime gets, and keeps it so that no id is used twice.
WATCHER = """
import os
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import onnxruntime, zlib
real, seen = onnxruntime.InferenceSession.run, []
def run(session, names, feed):
    seen.append(feed["x"])
    with open("seen", "a") as file:
        print(os.getpid(), id(feed["x"]), zlib.crc32(feed["x"].tobytes()), file=file)
    return real(session, names, feed)
onnxruntime.InferenceSession.run = run
"""


def seen_by_each_process(model, **options):
    Path("watch").mkdir()
    Path("watch/sitecustomize.py").write_text(WATCHER)
    build = {"runtime": "onnxruntime", "env": {"PYTHONPATH": str(Path("watch").absolute())}}
    assert compare.run(build, build, model, **QUICK, **options).exit_code == 0
    seen = defaultdict(list)
    for line in Path("seen").read_text().splitlines():
        process, *call = line.split()
        seen[process].append(call)
    return sorted(seen.values(), key=len, reverse=True)[:2]


@pytest.mark.parametrize("options", [{}, {"mode": "throughput"}, {"shape": "tokens=4..5"}])
def test_both_sides_get_the_same_new_values_in_new_objects(options):
    ref, target = seen_by_each_process(sequence_model("m.onnx"), **options)
    for calls in (ref, target):
        assert len({identity for identity, _ in calls}) == len(calls)
    assert len({values for _, values in ref} & {values for _, values in target}) >= 59


def test_the_users_own_values_stay_as_they_are():
    np.savez("x.npz", x=np.arange(512, dtype="f").reshape(8, 64))
    model = {"path": dense_model("m.onnx"), "inputs": "x.npz"}
    timed = seen_by_each_process(model)[0][:-2]  # the check of the buffers ends with other values
    assert (len({values for _, values in timed}), len({n for n, _ in timed})) == (1, len(timed))


def test_a_cache_that_is_keyed_by_content_is_a_leak():
    sides = planted({}), planted({"caches_kib": 512})
    result = compare.run(*sides, dense_model("m.onnx"), gate="rss_growth", nodes="none")
    assert (result.exit_code, result.models[0]["because"]) == (1, ["rss_growth"])


@pytest.mark.pure
@pytest.mark.parametrize(
    ("dtype", "shape", "guess"),
    [
        ("float32", [3], Guess()),
        ("float16", [2, 20000], Guess()),
        ("int64", [1, 6], Guess(InputRule(range=(5, 30000)))),
        ("str", [1, 40], Guess()),
        ("float32", [2, 3], Guess(categories={1: ["7", "9"]})),
    ],
)
def test_no_step_repeats_another_or_leaves_its_rule(dtype, shape, guess):
    spec = InputSpec("x", dtype, shape)
    first = generate(spec, shape, 0, guess, None)
    np.save("spares.npy", spare_values(spec, shape, 0, guess))
    spares, steps = Spares("spares.npy"), [n + lap * 2**14 for lap in (0, 3) for n in range(9, 99)]
    arrays = [spares.renewed(first, step) for step in steps]
    assert len({each.tobytes() for each in [first, *arrays]}) == len(steps) + 1
    assert {(each.shape, each.dtype.kind) for each in arrays} == {(first.shape, first.dtype.kind)}
    assert np.array_equal(Spares("spares.npy").renewed(first, steps[-1]), arrays[-1])
    if guess.rule:
        assert np.min(arrays) >= 5 and np.max(arrays) <= 30000
    if guess.categories:
        assert set(np.array(arrays)[..., 1].flat) == {7, 9}


@pytest.mark.pure
@pytest.mark.parametrize(
    ("dtype", "shape", "rule"),
    [
        ("int64", [1, 128], InputRule(value=1)),
        ("int64", [4], None),
        ("bool", [1], InputRule(range=(0, 1))),
    ],
)
def test_masks_and_settings_keep_their_values(dtype, shape, rule):
    assert spare_values(InputSpec("x", dtype, shape), shape, 0, Guess(rule)) is None


def test_values_that_no_side_runs_are_given_up_and_one_side_is_to_blame():
    picky, model = planted({"only_first_values": True}), dense_model("m.onnx")
    both = compare.run(picky, picky, model, **QUICK)
    assert (both.exit_code, "every call had those" in " ".join(str(both).split())) == (0, True)
    assert compare.run(planted({}), picky, model, **QUICK).models[0]["error"]["side"] == "target"


@pytest.mark.parametrize(
    ("fault", "words"),
    [("reuses_output", "overwrites the output y"), ("changes_input", "changes its input x")],
)
def test_only_a_target_that_starts_to_change_its_callers_arrays_fails(cli, fault, words):
    np.savez("x.npz", x=np.arange(512, dtype="f").reshape(8, 64))
    model = {"path": dense_model("m.onnx"), "inputs": "x.npz"}
    good, bad = config_files(planted({}), planted({fault: True}))
    result = compare.run(good, bad, model, output_dir="run", **QUICK)
    assert (result.exit_code, words in result.models[0]["outputs"]["detail"]) == (1, True)
    assert "repro" not in result.models[0]["next"]
    assert cli("repro", "run", "m", "-o", "why")[0] == 2
    alike = compare.run(bad, bad, model, **QUICK)
    assert (alike.exit_code, "on both sides" in alike.models[0]["outputs"]["detail"]) == (0, True)


def test_a_stored_side_keeps_what_it_did_to_the_arrays():
    model, bad = dense_model("m.onnx"), planted({"reuses_output": True})
    compare.benchmark(planted({}), model, output_dir="good")
    assert compare.run("good", bad, **QUICK).exit_code == 1


def test_a_function_that_reuses_its_result_is_caught():
    body = """
        shared = {}
        def run(text):
            result = shared if FAULT else {}
            result["words"] = text.split()
            return result
    """
    assert "overwrites" in result_of(body, **QUICK).models[0]["outputs"]["detail"]


@pytest.mark.slow
def test_the_leak_of_new_strings_in_a_real_release_is_found():
    keys = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0, "ngram_counts": [0]}
    words = {"ngram_indexes": range(50), "pool_strings": [f"word{n}" for n in range(50)]}
    count = make_node("TfIdfVectorizer", ["x"], ["y"], mode="TF", **keys, **words)
    texts = tensor("x", [2048], TensorProto.STRING)
    model = save_model("m.onnx", [count], [texts], [tensor("y", [50])])
    result = compare.run("onnxruntime==1.21.0", "onnxruntime==1.20.0", model, gate="rss_growth")
    assert (result.exit_code, result.models[0]["because"]) == (1, ["rss_growth"])
