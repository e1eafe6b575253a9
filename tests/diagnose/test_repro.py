"""From a red result to its node, a cut and a cure, with faults planted in the real runtimes."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cases import saved, with_a_cos
from helpers import chain_build, config_files, dense_model, planted, sequence_model, to_ir, write
from onnx.helper import make_node

import compare
from compare.builtin import catalog
from compare.diagnose.cures import CureSearch
from compare.diagnose.diagnoser import Diagnoser

slow = pytest.mark.slow
WRONG_COS = {"in_models_with": '"\x03Cos', "becomes": '"\x03Sin'}
WRONG_COS_IN_IR = {"in_models_with": 'type="Cos"', "becomes": 'type="Sin"'}
HAS_COS = {"in_models_with": '"\x03Cos'}


def run_planted(plant, model, gate="outputs", **options):
    """The plants are in files, as a fault is in a build: no setting can take one away."""
    builds, healthy = [], {"runtime": plant.get("runtime", "onnxruntime")}
    for role, own in (("ref", healthy), ("target", plant)):
        builds.append(planted(healthy))
        builds[-1]["env"]["PLANT_PATH"] = str(write(f"{role}.json", own).absolute())
    return compare.run(*config_files(*builds), [model], gate=gate, output_dir="run", **options)


def repro(cli, result, *options):
    code, out, err = cli("repro", "run", result.models[0]["name"], *options, "-o", "out")
    assert code == 0, out + err
    return json.loads(Path("out/repro.json").read_text()), " ".join(out.split())


def script_says():
    return subprocess.check_output(
        [sys.executable, "out/repro.py"], text=True, env=os.environ | {"PLANT": "{}"}
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("runtime", "suffix", "where"),
    [
        ("onnxruntime", "onnx", "top"),
        ("onnxruntime", "onnx", "if"),
        ("openvino", "xml", "loop"),
        pytest.param("onnxruntime", "onnx", "loop", marks=slow),
        pytest.param("openvino", "onnx", "if", marks=slow),
        pytest.param("openvino", "xml", "if", marks=slow),
    ],
)
def test_the_run_names_the_wrong_node_wherever_it_is(runtime, suffix, where):
    path, plant = with_a_cos(where), WRONG_COS
    if suffix == "xml":
        path, plant = to_ir(path, "model.xml"), WRONG_COS_IN_IR
    outputs = run_planted(plant | {"runtime": runtime}, path).models[0]["outputs"]
    assert outputs["verdict"] == "differ"
    assert "it goes wrong at Cos" in outputs["detail"]
    assert suffix == "xml" or outputs["node"] == f"{where.replace('if', 'else')}_cos"


def test_a_node_that_only_magnifies_an_error_is_not_named():
    """The product is off by 3e-5, which matches. The difference makes 3e-2 of that."""
    nodes = [
        make_node("Mul", ["in", "almost_one"], ["scaled"], "scale"),
        make_node("Sub", ["scaled", "in"], ["out"], "cancel"),
    ]
    path = saved("magnified", nodes, [4, 64], {"almost_one": np.float32(1.001)}, depth=3)
    old, new = (struct.pack("f", value).decode("latin-1") for value in (1.001, 1.00103))
    outputs = run_planted({"in_models_with": old, "becomes": new}, path).models[0]["outputs"]
    assert (outputs["verdict"], outputs["node"]) == ("differ", "scale")


def test_a_fault_outside_the_nodes_is_blamed_on_none():
    (model,) = run_planted({"wrong_from": 1}, with_a_cos()).models
    assert (model["outputs"]["verdict"], model["outputs"]["node"]) == ("differ", None)
    assert any("not traced to a node" in note for note in model["notes"])


@pytest.mark.slow
def test_a_fault_in_a_fusion_survives_the_search_and_the_way_back_cures_it(cli):
    """Today's release rounds the weights of a Conv between quantised tensors, and only there."""
    nodes = [
        make_node("QuantizeLinear", ["in", "scale", "zero"], ["q"], "quantise"),
        make_node("DequantizeLinear", ["q", "scale", "zero"], ["d"], "dequantise"),
        make_node("Conv", ["d", "w"], ["c"], "conv"),
        make_node("QuantizeLinear", ["c", "scale", "zero"], ["r"], "requantise"),
        make_node("DequantizeLinear", ["r", "scale", "zero"], ["out"], "restore"),
    ]
    weights = np.random.default_rng(0).standard_normal((16, 16, 3, 3), np.float32) / 4
    weights[0, 0, 0, 0] = 20  # so that the others are rounded coarsely
    constants = {"scale": np.float32(0.02), "zero": np.int8(0), "w": weights}
    path = saved("fused", nodes, [1, 16, 12, 12], constants, depth=3)
    target = {"runtime": "onnxruntime", "threads": 1}
    ref = target | {"options": {"disabled_optimizers": ["WeightBiasQuantization"]}}
    result = compare.run(ref, target, path, tolerance=0.01, gate="outputs", output_dir="run")
    assert result.models[0]["outputs"]["node"] in ("conv", "requantise")
    found, out = repro(cli, result)
    assert {"dequantise", "conv"} <= set(found["nodes"]) <= {each.name for each in nodes}
    assert found["cure"] == {"options": {"disabled_optimizers": "WeightBiasQuantization"}}
    assert "disabled_optimizers=['WeightBiasQuantization']" in out
    assert "DIFFERS" in script_says()


@slow
def test_a_fault_that_no_setting_cures_is_cut_down_and_said_to_have_none(cli):
    result = run_planted(WRONG_COS, with_a_cos("if", save_as_external_data=True))
    found, out = repro(cli, result)
    assert (found["symptom"], found["nodes"], found["cure"]) == ("outputs", ["else_cos"], None)
    assert "No cure" in out and "graph_optimization_level" in out
    assert {each["outcome"] for each in found["tried"]} == {"the symptom stays"}
    assert "DIFFERS" in script_says()
    assert "is not an empty folder" in cli("repro", "run", "cos_if", "-o", "out")[2]
    assert "did you mean 'else_cos'?" in cli("repro", "run", "cos_if", "else_co", "-o", "new")[2]


@pytest.mark.parametrize(
    "fault", [{"raises": "no kernel"}, pytest.param({"aborts": 1}, marks=slow)]
)
def test_a_failure_is_cut_down_and_cured_by_one_optimiser(cli, fault):
    plant = HAS_COS | fault | {"unless_disabled": "GeluFusionL2"}
    found, _ = repro(cli, run_planted(plant, with_a_cos("loop")))
    assert (found["symptom"], found["nodes"]) == ("failure", ["loop_cos"])
    assert found["cure"] == {"options": {"disabled_optimizers": ["GeluFusionL2"]}}
    assert found["cure_cost"]["ratio"] > 0
    ref, target = script_says().split("target", 1)
    assert ("runs" in ref, "fails" in target) == (True, True)


@slow
def test_a_setting_that_trades_a_failure_for_wrong_answers_is_no_cure(cli):
    plant = HAS_COS | {"raises": "no kernel", "unless_disabled": "Pad_Fusion", "is_then_wrong": 1}
    found, _ = repro(cli, run_planted(plant, with_a_cos()))
    assert (found["nodes"], found["cure"]) == (["top_cos"], None)
    assert {
        "keys": {"options": {"disabled_optimizers": ["Pad_Fusion"]}},
        "outcome": "the whole model's outputs do not match",
    } in found["tried"]


@slow
@pytest.mark.parametrize("suffix", ["onnx", "xml"])
def test_a_failure_of_openvino_is_cut_down(cli, suffix):
    path, marker = with_a_cos("if"), HAS_COS
    if suffix == "xml":
        path, marker = to_ir(path, "model.xml"), {"in_models_with": 'type="Cos"'}
    found, out = repro(cli, run_planted(marker | {"raises": "no", "runtime": "openvino"}, path))
    assert (len(found["nodes"]), "(Cos)" in out, found["cure"]) == (1, True, None)
    assert "SNIPPETS_MODE" in out
    assert "fails" in script_says()


@slow
@pytest.mark.parametrize(
    ("plant", "model"),
    [
        ({"dies_at_call": 30}, {}),
        ({"dies_at_size": 40}, {"shapes": {"batch": 1, "tokens": "8..40"}}),
    ],
)
def test_a_failure_that_takes_many_calls_or_one_request_is_followed(cli, plant, model):
    entry = {"path": sequence_model("m.onnx"), **model}
    found, _ = repro(cli, run_planted(plant, entry, gate="latency,outputs"))
    assert (found["symptom"], found["nodes"]) == ("failure", ["dense"])
    assert "fails" in script_says()


@slow
@pytest.mark.parametrize(
    ("fault", "metric"), [({"spins_s": 0.2}, "load"), ({"holds_mib": 100}, "rss")]
)
def test_load_time_and_memory_are_followed(cli, fault, metric):
    plant = HAS_COS | fault | {"unless_disabled": "CommonSubexpressionElimination"}
    found, _ = repro(cli, run_planted(plant, with_a_cos(depth=1), gate=metric))
    assert (found["symptom"], found["nodes"]) == (metric, ["top_cos"])
    assert found["cure"] == {"options": {"disabled_optimizers": ["CommonSubexpressionElimination"]}}
    assert float(script_says().split()[-1]) > 1.5


def figures_of_the_script(cli, monkeypatch, result, metric):
    monkeypatch.setattr(CureSearch, "find", lambda _: None)
    assert repro(cli, result)[0]["symptom"] == metric
    return [float(line.split()[2]) for line in script_says().splitlines()[:2]]


@slow
@pytest.mark.parametrize(
    ("plant", "metric", "added"),
    [({"first_s": 0.5}, "first_result", 500), ({"leak_kib": 400}, "page_faults", 100)],
)
def test_the_script_reads_the_figure_that_got_worse(cli, monkeypatch, plant, metric, added):
    result = run_planted(plant, dense_model("m.onnx"), gate=metric, nodes="none")
    ref, target = figures_of_the_script(cli, monkeypatch, result, metric)
    assert target - ref > added / 2


@slow
def test_the_script_leaves_the_runs_idle_gaps(cli, monkeypatch):
    target = {"runtime": "onnxruntime", "threads": 2}
    ref = target | {"options": {"session.intra_op.allow_spinning": 0}}
    options = {"rate": 20, "gate": "cpu_time", "nodes": "none", "output_dir": "run"}
    result = compare.run(*config_files(ref, target), catalog.chain(1), max_pairs=12, **options)
    without_spinning, spinning = figures_of_the_script(cli, monkeypatch, result, "cpu_time")
    assert spinning > 4 * without_spinning


def test_with_no_time_it_still_gives_what_shows_the_fault_and_says_so(cli):
    found, out = repro(
        cli, run_planted(HAS_COS | {"raises": "no"}, with_a_cos()), "--max-time", 0.01
    )
    assert (len(found["nodes"]), found["cure"]) == (14, None)
    assert "before the cut was minimal" in out and "No cure yet: time ran out" in out


def test_a_fault_that_has_gone_gives_no_repro(cli):
    run_planted(HAS_COS | {"raises": "no"}, with_a_cos())
    Path("target.json").write_text("{}")
    code, out, _ = cli("repro", "run", "cos_top", "-o", "out")
    assert (code, "No repro" in out, Path("out").exists()) == (3, True, False)
    build = {"runtime": "onnxruntime"}
    compare.run(build, build, "cos_top.onnx", gate="outputs", output_dir="again")
    code, _, err = cli("repro", "again", "cos_top", "-o", "out")
    assert (code, "nothing is wrong with it" in err) == (2, True)


@pytest.mark.slow
def test_two_files_give_what_changed_and_what_that_cost(cli):
    builds = (chain_build("onnxruntime", links) for links in (2, 6))
    found, out = repro(cli, compare.run(*builds, output_dir="run", gate="latency"))
    assert (found["symptom"], found["nodes"]) == ("latency", [f"link{n}" for n in range(2, 6)])
    assert all(each["kind"] == "added" and each["target_us"] > 0 for each in found["changes"])
    assert "4 nodes added (4 MatMul)" in out
    assert "| added | MatMul | link" in Path("out/report.md").read_text()


def test_a_misspelt_optimiser_is_refused(cli):
    Path("a.yaml").write_text("runtime: onnxruntime")
    sides = ["--ref", "a.yaml", "--target", "a.yaml", "--models", with_a_cos(), "--gate", "outputs"]
    code, _, err = cli(*sides, "--set", "target.options.disabled_optimizers=[PadFusion]")
    assert (code, "did you mean 'Pad_Fusion'?" in err) == (2, True)
    names = "Pad_Fusion, Level1_RuleBasedTransformer, GeluFusionL2"
    assert cli(*sides, "--set", f"target.options.disabled_optimizers={names}")[0] == 0


@slow
def test_the_setting_under_trial_when_time_runs_out_is_no_cure(cli, monkeypatch):
    result = run_planted({"leak_kib": 512}, with_a_cos(depth=1), gate="rss_growth")
    apply = CureSearch._applied

    def apply_as_time_runs_out(search, keys):
        search._budget._limit_s = 1e-6
        return apply(search, keys)

    monkeypatch.setattr(CureSearch, "_applied", apply_as_time_runs_out)
    found, said = repro(cli, result)
    assert (found["cure"], found["tried"], "No cure yet: time ran out" in said) == (None, [], True)


@slow
def test_a_cut_that_showed_the_symptom_gets_its_proof_after_time_runs_out(cli, monkeypatch):
    result = run_planted({"leak_kib": 512}, with_a_cos(depth=1), gate="rss_growth")
    prove = Diagnoser._proven

    def prove_too_late(diagnoser, *arguments):
        diagnoser._budget._limit_s = 1e-6
        return prove(diagnoser, *arguments)

    monkeypatch.setattr(Diagnoser, "_proven", prove_too_late)
    found, said = repro(cli, result)
    assert (found["symptom"], "shows it" in said) == ("rss_growth", True)
