"""Language models, on the real runtimes."""

import csv
import itertools
import json
from collections import defaultdict
from pathlib import Path

import decoders
import numpy as np
import pytest
from helpers import RUNTIMES, config_files, dense_model, planted, write

import compare
from compare.builtin import catalog

slow = pytest.mark.slow
BRIEF = {"generate": "12,6", "max_pairs": 1, "nodes": "none"}
LOOSE = "20%,load=300%"  # two tests share two cores
WRONG_TURN = {"in_models_with": '"\x03Neg', "becomes": '"\x03Abs'}


def build(runtime="onnxruntime", path=None):
    models = {"models": [{"name": "m", "path": path}]} if path else {}
    return {"runtime": runtime, "threads": 1, "precision": "f32", **models}


def two_files(ref, target, runtimes=("onnxruntime",) * 2, **options):
    sides = map(build, runtimes, (ref, target))
    result = compare.run(*sides, **(BRIEF | options))
    return result, result.models[0]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_builtin_decoder_gives_every_figure_in_every_report(runtime):
    result = compare.run(build(runtime), build(runtime), "builtin:decoder", **BRIEF)
    (model,) = result.models
    metrics, outputs = model["metrics"], model["outputs"]
    assert {"first_token", "next_token", "throughput", "load", "rss"} <= metrics.keys()
    assert "latency" not in metrics
    assert {"first_token", "next_token"} <= result.geomean.keys()
    assert (outputs["verdict"], outputs["kl"], outputs["top1"]) == ("match", 0, 1)
    assert (outputs["steps"], model["generate"]["prompt_tokens"]) == (6, 12)
    for name in ("report.md", "report.csv", "report.html"):
        text = (result.folder / name).read_text().replace("\\", "")
        assert "first_token" in text and "next_token" in text


def test_both_sides_take_turns_on_the_same_steps_and_each_row_has_its_own_processes():
    sides = [planted({"journal": str(Path("journal").absolute())})] * 2
    result = compare.run(*sides, "builtin:decoder", **BRIEF | {"generate": ["40,4", "9,4"]})
    assert sorted(m["name"] for m in result.models) == ["decoder[40,4]", "decoder[9,4]"]
    calls, order = defaultdict(list), []
    for pid, tokens in map(str.split, Path("journal").read_text().splitlines()):
        calls[pid].append(int(tokens))
        order.append(pid)
    long, long_too, short, short_too = calls.values()
    assert (long == long_too, set(long), long.count(40) > 4) == (True, {1, 40}, True)
    assert (short == short_too, set(short)) == (True, {1, 9})
    assert sum(a != b for a, b in itertools.pairwise(order)) > len(order) / 4


@pytest.mark.slow
@pytest.mark.parametrize(
    ("phase", "other", "rows"),
    [
        ("first_token", "next_token", {"prompt_rows": 4096}),
        pytest.param("next_token", "first_token", {"step_rows": 4096}, marks=slow),
    ],
)
def test_a_slower_phase_is_found_alone_with_its_node_on_top(phase, other, rows):
    sides = decoders.with_more_work("a"), decoders.with_more_work("b", **rows)
    options = {"generate": "4,12", "max_pairs": 24, "nodes": "auto", "threshold": LOOSE}
    result, model = two_files(*sides, **options)
    assert (result.exit_code, model["metrics"][phase]["verdict"]) == (1, "regressed")
    assert model["metrics"][other]["verdict"] != "regressed"
    top, summed = model["nodes"][0], [each for each in model["nodes"] if each["repeats"] == 4]
    assert (top["phase"], top["sources"], top["verdict"]) == (
        phase,
        [decoders.PLANTED],
        "regressed",
    )
    assert {each["phase"] for each in summed} == {phase, other}
    assert all(" x4" in each["label"] for each in summed)
    with (result.folder / model["nodes_file"]).with_suffix(".csv").open() as file:
        assert next(csv.DictReader(file))["phase"] == phase


@pytest.mark.parametrize(
    ("make", "runtime"),
    [
        (decoders.edited, "openvino"),
        (decoders.merged, "onnxruntime"),
        pytest.param(decoders.merged, "openvino", marks=slow),
        (lambda _: str(catalog.decoder(".xml").parent), "openvino"),
    ],
    ids=["onnx on openvino", "merged", "merged on openvino", "stateful"],
)
def test_every_form_of_one_decoder_says_the_same(make, runtime):
    _, model = two_files(decoders.edited("a"), make("b"), ("onnxruntime", runtime), gate="outputs")
    assert (model["outputs"]["verdict"], model["outputs"]["steps"]) == ("match", 6)
    assert model["outputs"]["kl"] < 0.01


def test_a_cache_that_is_written_in_place_says_what_a_returned_one_does():
    sides = decoders.in_place("a", shares_buffers=False), decoders.in_place("b")
    _, model = two_files(*sides, gate="outputs")
    assert (model["outputs"]["verdict"], model["outputs"]["top1"]) == ("match", 1)


def test_a_fault_in_the_cache_differs_even_within_a_quantised_models_limits():
    sides = decoders.edited("a"), decoders.with_a_wrong_cache("b")
    result, model = two_files(*sides, gate="outputs", generate="12,16")
    outputs = model["outputs"]
    assert (result.exit_code, outputs["verdict"], outputs["parts_at"] > 1) == (1, "differ", True)
    assert "only once its cache is in use" in outputs["detail"]
    assert "they part at token" in str(result)


def test_the_users_terms_decide():
    sides = decoders.edited("a"), decoders.with_a_wrong_cache("b", factor=0.98)
    verdicts = [
        two_files(*sides, gate="outputs", **terms)[1]["outputs"]["verdict"]
        for terms in ({}, {"tolerance": "kl=0.1"})
    ]
    assert verdicts == ["differ", "match"]


def test_a_text_is_the_prompt(cli):
    sides = ["--ref", decoders.edited("a"), "--target", decoders.edited("b")]
    code, _, _ = cli(*sides, "--generate", "prompt=Hi, you,5", "--gate", "outputs", "-o", "run")
    row = compare.load("run").models[0]["generate"]
    assert (code, row) == (0, {"prompt_tokens": 7, "new_tokens": 5, "prompt": "Hi, you"})


def test_a_decoder_without_generate_gets_a_hint():
    result = compare.run(build(), build(), "builtin:decoder", gate="outputs")
    assert "--generate 128,32" in " ".join(result.models[0]["notes"])


def without_a_cache(graph):
    del graph.output[1:]


def with_an_image(graph):
    graph.input.add().CopyFrom(graph.input[0])
    graph.input[-1].name = "pixel_values"


def with_one_token(graph):
    graph.input[0].type.tensor_type.shape.dim[1].dim_value = 1


@pytest.mark.parametrize(
    ("make", "generate", "reason"),
    [
        (lambda: dense_model("m.onnx"), "8,4", "it has no input_ids"),
        (lambda: decoders.edited("m", without_a_cache), "8,4", "keeps no cache"),
        (lambda: decoders.edited("m", with_an_image), "8,4", "pixel_values"),
        (lambda: decoders.edited("m", with_one_token), "8,4", "a fixed number of tokens"),
        (lambda: decoders.edited("m"), "2040,9", "past its context of 2,048"),
        (lambda: decoders.edited("m"), "8,1", "new_tokens"),
        (lambda: decoders.edited("m"), "0,4", "prompt_tokens"),
        (lambda: decoders.edited("m"), "many", "gives no lengths"),
        (lambda: str(catalog.decoder().with_name("none")), "8,4", "none"),
        (lambda: _with_file("tokenizer.json", "{}"), "prompt=Hi,4", "is no tokenizer"),
        (lambda: _with_file("config.json", "{"), "8,4", "config.json: is not JSON"),
    ],
)
def test_what_cannot_generate_is_refused_with_the_reason(cli, make, generate, reason):
    sides = ["--ref", write("a.yaml", build()), "--target", "a.yaml"]
    code, _, err = cli(*sides, "--models", make(), "--generate", generate, "-o", "run")
    assert (code, reason in " ".join(err.split()), Path("run").exists()) == (2, True, False), err


def _with_file(name, content):
    return str(write(Path(decoders.edited("m"), name), content).parent)


@slow
def test_a_stored_generation_is_compared_with_a_live_one():
    entry = {"path": decoders.edited("m"), "generate": {"prompt_tokens": 8, "new_tokens": 6}}
    stored = compare.benchmark(planted({}), entry, nodes="none")
    assert stored.models[0]["metrics"]["first_token"]["value"] > 0
    found = [
        compare.run(stored.folder, planted(plant), gate="outputs").models[0]["outputs"]["verdict"]
        for plant in ({}, WRONG_TURN)
    ]
    assert found == ["match", "differ"]


@slow
def test_a_leak_in_a_generation_is_found():
    options = {"generate": "8,16", "gate": "rss_growth", "nodes": "none"}
    result = compare.run(planted({}), planted({"leak_kib": 400}), "builtin:decoder", **options)
    assert result.models[0]["metrics"]["rss_growth"]["verdict"] == "regressed"


@slow
def test_a_side_that_dies_in_one_row_costs_only_that_row():
    sides = planted({}), planted({"dies_at_size": 40})
    result = compare.run(*sides, "builtin:decoder", **BRIEF | {"generate": ["9,4", "40,4"]})
    failed = {each["name"]: each["verdict"] == "failed" for each in result.models}
    assert (failed, result.exit_code) == ({"decoder[9,4]": False, "decoder[40,4]": True}, 1)


@slow
def test_a_resumed_run_measures_only_its_new_rows():
    def run(*rows):
        options = BRIEF | {"generate": list(rows), "output_dir": "run", "resume": True}
        return compare.run(build(), build(), "builtin:decoder", **options).models

    before = {each["id"]: each["metrics"] for each in run("8,4", "9,4")}
    after = {each["id"]: each["metrics"] for each in run("8,4", "9,4", "10,4", "11,4")}
    assert (len(after), {key: after[key] for key in before}) == (4, before)


@slow
def test_history_follows_both_phases(cli):
    for name in "ab":
        compare.run(build(), build(), "builtin:decoder", output_dir=f"runs/{name}", **BRIEF)
    assert cli("history", "runs", "-o", "out")[0] == 0
    series = json.loads(Path("out/history.json").read_text())["series"]
    assert {"first_token", "next_token"} <= {each["metric"] for each in series}


def followed(cli, plant, model, **options):
    builds = [planted({}), planted({})]
    for each, role, own in zip(builds, ("ref", "target"), ({}, plant), strict=True):
        each["env"]["PLANT_PATH"] = str(write(f"{role}.json", own).absolute())
    result = compare.run(*config_files(*builds), model, generate="8,8", output_dir="run", **options)
    code, out, err = cli("repro", "run", result.models[0]["name"], "-o", "out", "--max-time", 60)
    assert code == 0, out + err
    return json.loads(Path("out/repro.json").read_text())


@slow
def test_changed_words_lead_to_a_node(cli):
    found = followed(cli, WRONG_TURN, decoders.edited("m"), gate="outputs")
    assert (found["symptom"], found["node"]) == ("outputs", "/model/layers.0/self_attn/Neg")


@slow
def test_slower_later_steps_lead_to_a_cut(cli):
    few, many = (np.array([1, rows]).tobytes().decode("latin-1") for rows in (7, 4096))
    model, plant = decoders.with_more_work("m", step_rows=7), {"in_models_with": few}
    found = followed(cli, plant | {"becomes": many}, model, gate="next_token", threshold=LOOSE)
    assert (found["symptom"], len(found["nodes"]) < 10) == ("next_token", True)
    assert "with the ref's cache" in " ".join(found["notes"])
