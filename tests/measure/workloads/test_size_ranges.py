"""Shapes that change from call to call."""

import itertools
import json
from collections import defaultdict
from pathlib import Path

import pytest
from helpers import RUNTIMES, dense_model, planted, record_of, sequence_model, to_ir, write
from hypothesis import given
from hypothesis import strategies as st

import compare
from compare.analysis.model import judge_model
from compare.models.stream import Stream
from compare.records.jobs import Model, SizeRange
from compare.records.rule import Rule

LOOSE = "20%,load=300%"  # two tests share two cores
RANGE = "tokens=8..256"


def run(plant, ref=None, shape=RANGE, **options):
    options = {"nodes": "none", "threshold": LOOSE} | options
    model = sequence_model("m.onnx", width=512)
    result = compare.run(planted(ref or {}), planted(plant), model, shape=shape, **options)
    return result, result.models[0]


def stream_of(*ranges):
    return Stream(Model("m", {each.key: 0 for each in ranges}, ranges=list(ranges)))


@given(st.integers(0, 1000), st.integers(2, 600), st.integers(0, 10_000))
def test_every_size_comes_once_before_any_comes_again(least, count, lap):
    stream = stream_of(SizeRange("n", least, least + count - 1))
    sizes = [each.size for each in itertools.islice(stream.from_step(lap * count), count)]
    assert sorted(sizes) == list(range(least, least + count))


@given(st.integers(64, 5000), st.integers(0, 10_000))
def test_a_few_steps_span_the_range(count, first):
    stream = stream_of(SizeRange("n", 0, count - 1))
    sizes = [each.size for each in itertools.islice(stream.from_step(first), 24)]
    assert {size * 4 // count for size in sizes} == {0, 1, 2, 3}


def test_two_ranges_vary_apart_and_like_axes_of_two_inputs_together():
    apart = stream_of(SizeRange("h", 1, 20), SizeRange("w", 1, 20))
    assert len(set(map(apart.at, range(400)))) == 400
    model = Model(
        "m", {"a": [1, 5], "b": [1, 5]}, ranges=[SizeRange(k, 1, 9, axis=1) for k in "ab"]
    )
    shapes = [Stream(model).at(step).applied_to(model).shapes for step in range(9)]
    assert sorted((each["a"], each["b"]) for each in shapes) == [
        ([1, n], [1, n]) for n in range(1, 10)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["paired", "sequential"])
def test_both_sides_meet_the_same_sizes_and_new_ones_keep_coming(method):
    plants = [{"journal": str(Path(role).absolute())} for role in ("ref", "target")]
    entry = {
        "path": sequence_model("m.onnx"),
        "shapes": {"tokens": "8..2000"},
        "check_outputs": False,
    }
    compare.run(*map(planted, plants), [entry], max_pairs=2, nodes="none", method=method)
    timed = []
    for role in ("ref", "target"):
        by_process = defaultdict(list)
        for line in Path(role).read_text().splitlines():
            by_process[line.split()[0]].append(int(line.split()[1]))
        first, second, *_ = ([n for n in each if n != 1004] for each in by_process.values())
        timed.append((first, second))
    assert timed[0] == timed[1]
    assert len(set(first[:20] + second[:20])) == 40


@pytest.mark.slow
def test_a_cost_for_each_new_shape_is_paid_only_by_a_range():
    plant = {"new_shape_s": 0.004}
    result, model = run(plant)
    assert (result.exit_code, model["metrics"]["latency"]["verdict"]) == (1, "regressed")
    assert run(plant, shape="tokens=128")[0].exit_code == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("least", "most"), [(200, 256), pytest.param(8, 50, marks=pytest.mark.slow)]
)
def test_a_slowdown_of_some_sizes_fails_and_names_them(least, most):
    result, model = run({"slow_sizes": [least, most + 1]}, nodes="auto")
    slower = model["sizes"]["slower"]
    assert (result.exit_code, model["sizes"]["name"]) == (1, "tokens")
    assert (slower["least"], slower["most"]) == pytest.approx((least, most), abs=8)
    said = f"where tokens is {slower['least']} to {slower['most']}"
    for text in (
        str(result),
        *((result.folder / n).read_text() for n in ("report.md", model["nodes_file"])),
    ):
        assert said in " ".join(text.split())


@pytest.mark.parametrize(
    ("ratio_at", "named"),
    [
        (lambda n: 1.3, None),
        (lambda n: 1.3 if n > 99 else 1, (100, 255)),
        (lambda n: 1 + n % 2, None),
    ],
)
def test_sizes_are_named_only_where_the_rest_are_fine(ratio_at, named):
    record = record_of("m", 1.3)
    for index, pair in enumerate(record.pairs):
        sizes = range(index, 256, 5)
        pair.by_size.extend((n, 1 + n, (1 + n) * ratio_at(n) * (1 + n % 7 / 200)) for n in sizes)
    record.pairs[0].by_size.append((20, 1, 40))  # a pause of the host
    slower = judge_model(record, Rule()).sizes.slower
    assert (slower and (slower.least, slower.most)) == named


def test_a_wrong_answer_at_one_end_of_the_range_is_found():
    result, model = run({"wrong_at_size": 256}, gate="outputs")
    assert (result.exit_code, model["outputs"]["worst_request"]) == (1, "tokens=256")


@pytest.mark.parametrize(("ref", "exit_code"), [({}, 1), ({"dies_at_size": 8}, 3)])
def test_a_crash_at_one_size_names_it_and_blames_the_target_only_if_it_is_alone(ref, exit_code):
    result, model = run({"dies_at_size": 8}, ref, shape="tokens=8..40")
    assert (result.exit_code, "on the request tokens=8: " in model["error"]["message"]) == (
        exit_code,
        True,
    )


@pytest.mark.slow
@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("mode", ["latency", "throughput"])
def test_a_range_runs_on_each_runtime_with_a_node_diff(runtime, mode):
    path = sequence_model("m.onnx")
    path = to_ir(path, "m.xml") if runtime == "openvino" else path
    build, options = {"runtime": runtime}, {"max_pairs": 1, "nodes": "all", "mode": mode}
    (model,) = compare.run(build, build, path, shape="x=1,8..64,64", **options).models
    assert (model["outputs"]["verdict"], model["sizes"]["name"]) == ("match", "x[1]")
    assert model["outputs"]["requests"] > 8
    assert any("dense" in node["sources"] or node["op"] == "MatMul" for node in model["nodes"])


def test_shape_is_for_the_models_that_have_it(cli):
    build = write("b.yaml", "runtime: onnxruntime")
    models = ["--models", sequence_model("a.onnx"), dense_model("b.onnx")]
    sides = ["--ref", build, "--target", build, *models, "--gate", "outputs"]
    code, _, said = cli(*sides, "--shape", "tokens=3,batch=2", "-o", "out")
    shapes = [
        m["inputs"][0]["shape"] for m in json.loads(Path("out/report.json").read_text())["models"]
    ]
    assert (code, sorted(shapes), "left out for b" in said) == (0, [[2, 3, 64], [8, 64]], True)
    for shape, words in [
        ("token=8..9", "did you mean 'tokens'"),
        ("tokens=9..8", "write it as 8..9"),
        ("tokens=8-9", "such as 8..256"),
        ("tokens=1..999999999", "over the limit"),
        ("8..9", "expected NAME=SIZE"),
    ]:
        code, _, said = cli(*sides, "--shape", shape)
        assert (code, words in said) == (2, True), said


def test_a_tool_refuses_a_range():
    build = {"runtime": "benchmark_app"}
    with pytest.raises(compare.Error, match="runs one fixed request"):
        compare.run(build, build, sequence_model("m.onnx"), shape=RANGE)


@pytest.mark.slow
def test_a_stored_side_must_have_run_the_same_range():
    entry = {"path": sequence_model("m.onnx"), "shapes": {"tokens": "8..40"}}
    stored = compare.benchmark(planted({}), [entry], nodes="none").folder
    assert compare.run(stored, planted({}), gate="outputs").exit_code == 0
    assert compare.run(stored, planted({"wrong_at_size": 40}), gate="outputs").exit_code == 1
    with pytest.raises(compare.Error, match="no model is on both sides"):
        compare.run(stored, planted({}), "m.onnx", shape="tokens=8..41")
