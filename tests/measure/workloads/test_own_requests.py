"""The user's own requests, the answers to all of them, and two models on one build."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    RUNTIMES,
    blank_models,
    config_files,
    fake,
    judged,
    planted,
    record_of,
    save_model,
    sequence_model,
    tensor,
    write,
)
from onnx import TensorProto
from onnx.helper import make_node

import compare
from compare.records.samples import SlowRequest
from compare.stats.distances import distance, errors_between

ORT = {"runtime": "onnxruntime"}
MARK = 77.0


def requests(folder="requests", count=30, marked=None):
    Path(folder).mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for index in range(count):
        x = rng.standard_normal((1, 2 + index % 9, 64), np.float32)
        x.flat[0] = MARK if index == marked else 0
        np.savez(f"{folder}/{index}.npz", x=x)
    return folder


def classifier(path, noise=0.0, output="logits"):
    weights = np.random.default_rng(0).standard_normal((64, 10), np.float32)
    weights += noise * np.random.default_rng(1).standard_normal((64, 10), np.float32)
    nodes = [make_node("MatMul", ["x", "w"], [output])]
    return save_model(path, nodes, [tensor("x", ["n", 64])], [tensor(output, None)], {"w": weights})


def rows(count=200):
    rng = np.random.default_rng(2)
    return [{"x": rng.standard_normal((1, 64), np.float32)} for _ in range(count)]


@pytest.mark.slow
def test_one_slow_request_among_many_is_named_and_fails_the_run(cli):
    builds = config_files(planted({}), planted({"slow_for": MARK}))
    inputs = requests(count=800, marked=717)
    result = compare.run(
        *builds, sequence_model("m.onnx"), inputs=inputs, threshold="20%,load=300%"
    )
    (model,) = result.models
    assert (result.exit_code, model["because"]) == (1, ["slow_requests"])
    assert [each["label"] for each in model["slow_requests"]] == ["717.npz"]
    assert "far slower than the other requests: 717.npz" in str(result)
    assert model["nodes"]
    code, out, _ = cli("repro", result.folder, "m", "-o", "why", "--max-time", 5)
    assert (code, Path("why/repro.py").exists()) == (0, True), out


@pytest.mark.slow
def test_a_pause_in_the_outputs_pass_names_no_request():
    paused = planted({"one_pause_at": [1, 12], "counter": str(Path("n").absolute())})
    options = {"inputs": requests(), "threshold": "50%,load=300%"}
    result = compare.run(planted({}), paused, sequence_model("m.onnx"), **options)
    assert (result.exit_code, result.models[0]["slow_requests"]) == (0, [])


def test_a_slow_request_that_the_budget_left_untimed_is_not_checked():
    record = record_of("m", slow_requests=[SlowRequest("7.npz", 1.0, 2000.0)])
    assert "slow_requests" in [check.name for check in judged(record).models[0].not_made]


def test_one_wrong_answer_is_named_and_saved_in_a_report_about_answers():
    builds = planted({}), planted({"wrong_for": MARK})
    result = compare.run(
        *builds, sequence_model("m.onnx"), inputs=requests(marked=17), gate="outputs"
    )
    (model,) = result.models
    found = model["outputs"]
    assert (result.exit_code, model["pairs"], found["verdict"]) == (1, 1, "differ")
    assert (found["requests"], found["matching"], found["worst_request"]) == (30, 29, "17.npz")
    ref, target = (np.load(result.folder / file)["hidden"] for file in found["saved"].values())
    assert np.array_equal(ref[..., ::-1], target)
    cosine = np.vdot(ref, target) / np.linalg.norm(ref) / np.linalg.norm(target)
    assert (found["cosine"], found["top1"]) == (pytest.approx(cosine, abs=1e-5), None)
    assert "29 of 30 answers match" in str(result)
    assert "latency" not in str(result)
    for name in ("report.md", "report.html", "report.csv", "junit.xml"):
        assert "17.npz" in (result.folder / name).read_text(), name


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("method", ["paired", "sequential"])
def test_answers_that_all_match_leave_nothing_undecided(runtime, method):
    build, options = {"runtime": runtime}, {"gate": "outputs", "strict": True, "method": method}
    result = compare.run(build, build, sequence_model("m.onnx"), inputs=requests(), **options)
    (model,) = result.models
    assert (result.exit_code, model["verdict"], model["outputs"]["matching"]) == (
        0,
        "unchanged",
        30,
    )
    assert (model["sizes"]["name"], "undecided" in str(result)) == ("tokens", False)


@pytest.mark.slow
def test_requests_are_a_folder_a_glob_a_list_or_what_a_shell_expands(cli):
    requests("data/r[1]", 12)
    write("data/r[1]/README.txt", "no request")
    shutil.copy("data/r[1]/3.npz", "data/EXTRA.NPZ")
    sources = ["r[1]", "*/1*.npz", ["r[1]/2.npz", "EXTRA.NPZ"], "."]
    path = Path(sequence_model("m.onnx")).absolute()
    entries = [{"path": str(path), "name": f"m{n}", "inputs": s} for n, s in enumerate(sources)]
    result = compare.run(ORT, ORT, write("data/suite.yaml", entries), gate="outputs")
    counts = {each["name"]: each["outputs"]["requests"] for each in result.models}
    assert counts == {"m0": 12, "m1": 3, "m2": 2, "m3": 13}
    code, said, _ = cli(
        "--ref",
        path,
        "--target",
        path,
        "--gate",
        "outputs",
        "--inputs",
        "data/r[1]/1.npz",
        "data/EXTRA.NPZ",
    )
    assert (code, "2 of 2 answers match" in said) == (0, True)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[500] ^= 1
    path.write_bytes(content)


def save(**arrays):
    return lambda path: np.savez(path, **arrays)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "not a .npz file"),
        (flip_a_bit, "not a .npz file"),
        (lambda path: path.write_bytes(b""), "not a .npz file"),
        (save(x=np.zeros((1, 4, 63))), "does not fit the input 'x'"),
        (save(y=np.zeros((1, 4, 64))), "has no 'y'"),
        (save(), "has no 'x'"),
        (save(x=np.full((1, 4, 64), "a")), "holds str values"),
        (save(x=np.array(["a", None], object)), r"astype\(str\)"),
    ],
)
def test_a_bad_request_is_named_before_anything_is_measured(damage, words):
    damage(Path(requests(), "21.npz"))
    with pytest.raises(compare.Error, match=rf"21\.npz: .*{words}"):
        compare.run(ORT, ORT, sequence_model("m.onnx"), inputs="requests", output_dir="out")
    assert not Path("out").exists()


def test_a_request_whose_arrays_disagree_is_refused_and_a_missing_input_is_made_to_fit():
    inputs = [tensor(name, [1, "n"], TensorProto.INT64) for name in ("ids", "mask")]
    outputs = [tensor("y", None, TensorProto.INT64)]
    path = save_model("m.onnx", [make_node("Mul", ["ids", "mask"], ["y"])], inputs, outputs)
    given = [{"ids": [range(n)], "mask": [[1] * n]} for n in (3, 4, 5)]
    with pytest.raises(compare.Error, match=r"3\.npz: n is 2 in 'ids', and 1 in 'mask'"):
        compare.run(ORT, ORT, path, inputs=[*given, {"ids": [[1, 2]], "mask": [[1]]}])
    with pytest.raises(compare.Error, match="holds float64 values"):
        compare.run(ORT, ORT, path, inputs={"ids": [[1.5]]})
    only_ids = ({"ids": each["ids"]} for each in given)
    assert (
        compare.run(ORT, ORT, path, inputs=only_ids, gate="outputs").models[0]["outputs"][
            "matching"
        ]
        == 3
    )


def test_expected_is_a_matching_set():
    (path,), given = blank_models("m"), [{"x": np.arange(8.0)[None] + n} for n in range(12)]
    answers = [{"y": each["x"] * (2 if n == 10 else 1)} for n, each in enumerate(given)]
    result = compare.run(
        fake(), fake(), {"path": path, "inputs": given, "expected": answers}, gate="outputs"
    )
    found = result.models[0]["outputs"]
    assert (result.exit_code, found["matching"], found["worst_request"]) == (3, 11, "10.npz")
    with pytest.raises(compare.Error, match=r"has no answer to 11\.npz"):
        compare.run(fake(), fake(), {"path": path, "inputs": given, "expected": answers[:11]})


@pytest.mark.parametrize(
    ("tolerance", "exit_code"),
    [
        (None, 1),
        ("cosine=0.9", 0),
        ("cosine=0.9999", 1),
        ("top1=70%", 0),
        ({"top1": 0.99}, 1),
        ({"top1": 0.7, "error": 0.01}, 1),
    ],
)
def test_tolerance_is_in_the_terms_that_people_act_on(tolerance, exit_code):
    files = classifier("a.onnx"), classifier("b.onnx", noise=0.1)
    result = compare.run(*files, inputs=rows(60), tolerance=tolerance, gate="outputs")
    found = result.models[0]["outputs"]
    assert (result.exit_code, found["requests"]) == (exit_code, 60)
    assert (0.8 < found["top1"] < 0.99, 0.95 < found["cosine"] < 0.999) == (True, True)


def test_top1_that_nothing_can_give_is_no_pass():
    nodes = [make_node("ReduceSum", ["x"], ["y"])]
    path = save_model("m.onnx", nodes, [tensor("x", [1, 64])], [tensor("y", None)])
    result = compare.run(path, path, inputs=rows(3), tolerance="top1=0.9", gate="outputs")
    assert (result.exit_code, "no output holds scores" in str(result)) == (3, True)


@pytest.mark.parametrize(
    ("name", "shape", "rows"),
    [
        ("y", (4, 10), 4),
        ("softmaxout_1", (2, 10, 1, 1), 2),
        ("logits", (2, 3, 10), 6),
        ("sentence_embedding", (4, 10), 0),
        ("last_hidden_state", (1, 4, 10), 0),
        ("score", (4, 1), 0),
    ],
)
def test_only_scores_have_a_top_class(name, shape, rows):
    values = np.random.default_rng(0).standard_normal(shape)
    (found,) = errors_between({name: values}, {name: -values}, "target", "ref")
    assert (found.rows, found.rows_changed, found.cosine) == (rows, rows, pytest.approx(-1))


def test_a_cosine_ignores_scale_and_a_vanished_output_has_none_of_it():
    values = np.arange(5.0)
    assert [distance(values, values * scale).cosine for scale in (3, 0)] == pytest.approx([1, 0])


@pytest.mark.slow
def test_requests_are_not_held_in_memory():
    path, big = classifier("m.onnx"), np.ones((4096, 64), np.float32)  # 1 MiB
    many = compare.run(
        ORT, ORT, path, inputs=({"x": big} for _ in range(80)), max_pairs=1, nodes="none"
    )
    one = compare.run(ORT, ORT, path, inputs={"x": big}, max_pairs=1, nodes="none")
    assert many.models[0]["calls"]["total"] >= 60
    assert many.models[0]["metrics"]["rss"]["ref"] < one.models[0]["metrics"]["rss"]["ref"] + 8


@pytest.mark.slow
def test_a_changed_request_is_measured_again_and_a_stored_side_checks_them_all():
    path, options = sequence_model("m.onnx"), {"inputs": requests(), "gate": "outputs"}
    wrong = planted({"wrong_for": MARK})
    assert compare.run(planted({}), wrong, path, output_dir="out", **options).exit_code == 0
    requests(marked=5)
    assert (
        compare.run(planted({}), wrong, path, output_dir="out", resume=True, **options).exit_code
        == 1
    )
    stored = compare.benchmark(planted({}), path, "requests", nodes="none").folder
    assert (
        compare.run(stored, wrong, gate="outputs").models[0]["outputs"]["worst_request"] == "5.npz"
    )
    other = compare.run(stored, wrong, path, inputs=requests("fewer", 4))
    assert (other.exit_code, "ran other requests" in str(other)) == (3, True)


def test_requests_that_max_time_leaves_unchecked_are_no_pass():
    result = compare.run(ORT, ORT, sequence_model("m.onnx"), inputs=requests(), max_time=0.001)
    assert (result.exit_code, "only 1 of 30 requests" in " ".join(str(result).split())) == (3, True)


def test_max_time_ends_a_pair_and_leaves_out_the_node_pass():
    options = {"max_time": 0.001, "iterations": 100_000, "nodes": "all", "gate": "+latency_p99"}
    (model,) = compare.run(fake(), fake({"m": {"ms": 90}}), blank_models("m"), **options).models
    assert (model["pairs"], model["calls"]["total"], "latency_p99" in model["metrics"]) == (
        1,
        2,
        False,
    )
    assert "--max-time left no time" in " ".join(model["notes"])


def test_two_models_run_on_the_runtime_that_reads_them(cli):
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(classifier("net.onnx"), "net int8.onnx")
    sides = ["--ref", "net.onnx", "--target", "net int8.onnx", "--max-pairs", 1, "--nodes", "none"]
    said = " ".join(cli(*sides, "-o", "out")[1].split())
    for words in (
        "files: net.onnx (f32, ",
        "-> net int8.onnx (quantised, ",
        "least cosine 0.99",
        "rss: ",
    ):
        assert words in said
    report = json.loads(Path("out/report.json").read_text())
    assert (report["builds"]["ref"]["runtime"], report["models"][0]["outputs"]["top1"]) == (
        "onnxruntime",
        1,
    )
    assert "openvino" in cli(*sides, "--set", "runtime=openvino", "--dry-run")[1]
    for wrong in (
        ["--target", write("b.yaml", "runtime: openvino")],
        ["--target", "net.onnx", "--models", "x"],
    ):
        code, _, said = cli("--ref", "net.onnx", *wrong)
        assert (code, "is a model" in said) == (2, True)
