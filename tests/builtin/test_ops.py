"""`builtin:ops`."""

import json
import re
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import config_files, fake, judged, planted, record_of, write
from onnxruntime.capi import onnxruntime_pybind11_state as bindings

import compare
from compare.builtin import catalog
from compare.builtin.ops.cases import cases_at
from compare.models.guesses import Guess
from compare.models.values import generate
from compare.records.graphs import InputSpec
from compare.records.jobs import InputRule, Model
from compare.records.samples import Failure
from compare.report import files

RELU = "builtin:ops/Relu_f32_2x64x56x56"
CONSTANT_BY_NATURE = {"Size", "ConstantOfShape"}
QUICK = {"gate": "latency", "nodes": "none"}


def answer_to(case):
    """ONNX Runtime's first output on the inputs that a run generates. None if it has no kernel."""
    path = catalog.named(case.address.partition(":")[2].lower())
    try:
        session = onnxruntime.InferenceSession(path)
    except bindings.NotImplemented:
        return None
    feed = {}
    for position, value in enumerate(onnx.load(path).graph.input):
        tensor = value.type.tensor_type
        shape = [each.dim_value for each in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
        guess = Guess(InputRule(case.ranges.get(value.name, (0, 1) if dtype == "bool" else None)))
        feed[value.name] = generate(
            InputSpec(value.name, dtype, shape), shape, position, guess, None
        )
    return session.run(None, feed)[0]


def case_of(name, ratio=1.0, **fields):
    model = Model("m.onnx", operator=name.partition("_")[0])
    return record_of(name, ratio, models={"ref": model, "target": model}, **fields)


@pytest.mark.slow
def test_every_operator_that_onnxruntime_has_runs_and_answers_something():
    ran, proves_nothing = [], []
    for case in cases_at("builtin:ops", ""):
        assert re.fullmatch(rf"{case.operator}_(f32|f16|i64|i32|i8|u8|bool)_\w+", case.name)
        if (answer := answer_to(case)) is not None:
            ran.append(case.operator)
            if not np.isfinite(answer).all() or answer.min() == answer.max():
                proves_nothing.append(case.operator)
    assert set(proves_nothing) == CONSTANT_BY_NATURE
    assert len(ran) >= 700
    kernels = {each.op_name for each in bindings.get_all_opkernel_def() if not each.domain}
    standard = {each.name for each in onnx.defs.get_all_schemas() if not each.deprecated}
    lacking = kernels & standard - set(ran)
    assert [n for n in lacking if not re.search("Sequence|Optional|String|Regex", n)] == []


def test_ids_are_stable_and_a_filter_or_a_list_chooses_among_them(cli):
    listed = write("list.txt", f"{RELU.lower()}  # one case\n")
    (model,) = compare.run(fake(), fake(), listed, **QUICK).models
    assert (model["id"], model["operator"]) == ("Relu_f32_2x64x56x56-36ded17c", "Relu")
    sides = ["--ref", write("a.yaml", fake()), "--target", "a.yaml", "--dry-run", "--models"]
    assert "Would measure 3 models" in cli(*sides, "builtin:ops", "-f", "ReduceMax_f32")[1]
    code, _, error = cli(*sides, "builtin:ops/Relu_f32_2x64x56")
    assert (code, "did you mean 'Relu_f32_2x64x56x56'" in error) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_cases_with_ranges_and_of_several_nodes_match_on_a_real_runtime(runtime):
    build, chosen = {"runtime": runtime}, "Gather_i32_embedding,Log_f32,QuantisedConv_u8"
    result = compare.run(build, build, "builtin:ops", name_filter=chosen, gate="outputs")
    assert [each["outputs"]["verdict"] for each in result.models] == ["match"] * 3


@pytest.mark.parametrize(
    ("ref", "target", "verdict", "exit_code"),
    [
        ("raise", "raise", "skipped", 0),
        (None, "raise", "failed", 1),
        ("raise", None, "fixed", 0),
        ("raise", "segfault", "failed", 3),
    ],
)
def test_only_a_case_that_both_builds_refuse_is_skipped(ref, target, verdict, exit_code):
    builds = (fake({"neg_f32_2x64x56x56": {"load": each}}) for each in (ref, target))
    result = compare.run(*builds, [RELU, "builtin:ops/Neg_f32_2x64x56x56"], **QUICK)
    (found,) = (each for each in result.models if each["operator"] == "Neg")
    assert (found["verdict"], result.exit_code) == (verdict, exit_code)
    assert ("Neg" in str(result)) == (verdict != "skipped")


def test_a_sweep_of_which_nothing_runs_is_no_pass():
    build = fake({"*": {"load": "raise"}})
    assert compare.run(build, build, RELU, **QUICK).exit_code == 3


def test_a_stored_side_keeps_what_it_does_not_implement():
    build = fake({"neg_f32_2x64x56x56": {"load": "raise"}})
    stored = compare.benchmark(build, [RELU, "builtin:ops/Neg_f32_2x64x56x56"], nodes="none")
    result = compare.run(stored.folder, build, **QUICK)
    assert (stored.exit_code, result.exit_code, result.models[-1]["verdict"]) == (0, 0, "skipped")


@pytest.mark.slow
def test_a_wrong_case_regresses_and_repro_follows_it(cli):
    plant = {"in_models_with": '"\x03Cos', "becomes": '"\x03Sin'}
    result = compare.run(
        *config_files(planted({}), planted(plant)), RELU.replace("Relu", "Cos"), gate="outputs"
    )
    assert result.exit_code == 1
    cli("repro", result.folder, "Cos_f32_2x64x56x56", "-o", "cut")
    with open("cut/repro.json") as file:
        assert json.load(file)["nodes"] == ["Cos"]


def test_reports_have_a_row_for_each_operator_that_needs_attention():
    broken = case_of("Pad_i8_a", count=0, failures=[Failure("target", "load", "no kernel")])
    refused = [Failure(side, "load", "no kernel") for side in ("ref", "target")]
    records = [case_of(f"Op{n // 4}_f32_{n}") for n in range(400)]
    records += [case_of("LRN_f32_a", 3), case_of("LRN_f16_a", 2), case_of("LRN_i8_a"), broken]
    records += [case_of("Erf_f32_a", 0.5), replace(case_of("Det_i8_a", count=0), failures=refused)]
    comparison = judged(*records, record_of("resnet"))
    out = files.render_terminal(comparison, "out", colour=False)
    rows = {words[0]: " ".join(words) for words in map(str.split, out.splitlines()) if words}
    assert rows["LRN"] == "LRN 2 of 3 f32_a 10.0 ms +200% regressed"
    assert rows["i8_a:"] == "i8_a: the target failed at load: no kernel"
    assert ("resnet" in rows, "Erf_f32_a -50.0%" in out, "Det" in out) == (True, True, False)
    assert "1 skipped, which neither build implements" in " ".join(out.split())
    assert len(out.splitlines()) < 30
    rendered = dict(files.render_all(comparison))
    assert all("2 of 3" in rendered[name] for name in ("report.md", "report.html"))
    assert "Op1" not in rendered["report.md"]
