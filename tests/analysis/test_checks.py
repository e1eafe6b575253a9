"""A check that was never made does not pass, and a change cannot switch its own checks off."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import app_log, blank_models, dense_model, fake, judged, record_of, rule_of, write

import compare
from compare.records.outputs import Outputs
from compare.records.samples import Failure, Reading

QUICK = {"gate": "latency,outputs", "nodes": "none"}
pure = pytest.mark.pure


def said(result):
    return " ".join(str(result).split())


def states(model):
    return {each["name"]: (each["state"], each["reason"]) for each in model["checks"]}


def accepting(*metrics):
    entries = [{"model": "m", "metric": metric} for metric in metrics]
    return rule_of(accept=write("accept.yaml", entries))


def test_a_ref_that_fails_every_model_fixes_none():
    result = compare.run(fake({"*": {"load": "raise"}}), fake(), blank_models("a", "b"), **QUICK)
    assert (result.exit_code, [each["verdict"] for each in result.models]) == (3, ["failed"] * 2)
    assert "the ref fails other models too" in said(result)


def test_a_fixed_model_passes_only_among_compared_ones():
    ref, models = fake({"a": {"load": "raise"}}), blank_models("a", "b")
    result = compare.run(ref, fake(), models, **QUICK)
    assert (result.exit_code, result.models[1]["verdict"]) == (0, "fixed")
    result = compare.run(ref, fake(), models[0], **QUICK)
    assert (result.exit_code, "Nothing was compared." in said(result)) == (3, True)


def test_a_ref_that_fails_only_once_has_not_been_fixed(tmp_path):
    ref = fake({"a": {"counter": str(tmp_path / "processes"), "dies_in_process": 0}})
    result = compare.run(ref, fake(), blank_models("a", "b"), **QUICK)
    assert (result.exit_code, result.models[0]["verdict"]) == (3, "failed")


def test_a_ref_that_breaks_during_the_run_fixes_no_later_model():
    ref = fake({"a": {}, "*": {"infer": "raise"}})
    result = compare.run(ref, fake(), blank_models("a", "b"), **QUICK)
    assert (result.exit_code, [each["verdict"] for each in result.models]) == (
        3,
        ["failed", "unchanged"],
    )


@pure
def test_an_accepted_check_waives_no_other():
    unchecked = record_of("m", 1.5, outputs=Outputs([], problem="`expected` names no output"))
    assert judged(unchecked, rule=accepting("latency")).exit_code == 3
    assert judged(unchecked, rule=accepting("latency", "failure")).exit_code == 3
    assert judged(unchecked, rule=accepting("latency", "outputs")).exit_code == 0
    ours = record_of("m", count=0, failures=[Failure("both", "harness", "a bug")])
    assert judged(ours, record_of("n"), rule=accepting("failure")).exit_code == 3


@pure
@pytest.mark.parametrize(
    ("fields", "name"), [({}, "rss_growth"), ({"failed_passes": ["placement"]}, "placement")]
)
def test_a_check_without_evidence_is_not_made(fields, name):
    record = record_of("m", **fields)
    side = Reading(record.pairs[0].ref.metrics, through_binding=True)
    record.pairs = [replace(pair, ref=side, target=side) for pair in record.pairs]
    comparison = judged(record, rule=rule_of(gate="latency" if fields else "latency,rss_growth"))
    (model,) = comparison.models
    assert (comparison.exit_code, model.verdict, model.because) == (3, "inconclusive", [name])


@pytest.mark.parametrize("link", ["zoo/b.onnx", "zoo/more", "zoo/deep/B.ONNX"])
def test_a_dangling_link_in_a_folder_is_refused(link):
    blank_models("zoo/a", "zoo/deep/c")
    Path(link).symlink_to("gone")
    with pytest.raises(compare.Error, match="is a link to gone, which does not exist"):
        compare.run(fake(), fake(), "zoo")


def test_a_dangling_link_on_the_refs_side_is_no_new_model():
    blank_models("old/a", "new/a", "new/b")
    Path("old/b.onnx").symlink_to("gone")
    with pytest.raises(compare.Error, match="is a link to gone"):
        compare.run(fake(models_dir="old"), fake(models_dir="new"), ["a.onnx", "b.onnx"])


@pytest.mark.parametrize("filters", [{"name_filter": "net,slwo"}, {"include": ["net", "slwo"]}])
def test_a_filters_term_that_selects_nothing_is_a_check_not_made(filters):
    result = compare.run(fake(), fake(), blank_models("net", "slow"), **QUICK, **filters)
    assert (result.exit_code, "No model matches 'slwo'." in said(result)) == (3, True)
    assert compare.load(result.folder).exit_code == 3


@pure
@pytest.mark.parametrize(
    ("logs", "words"),
    [
        ({"ref/b.log": app_log(2)}, "b.log: the target has no log of that name"),
        ({"target/b.log": app_log(2)}, "b.log: the ref has no log of that name"),
        (dict.fromkeys(["ref/b.log", "target/b.log"], "Segmentation fault"), "Segmentation fault"),
        (dict.fromkeys(["ref/b.txt", "target/b.txt"], "Killed"), "holds no result: Killed"),
        (dict.fromkeys(["ref/b.log", "target/b.log"], ""), "it is empty"),
    ],
)
def test_an_import_drops_no_model(cli, logs, words):
    both = {
        f"{side}/{name}": text
        for side in ("ref", "target")
        for name, text in (("a.log", app_log(2)), ("README.md", "How these were made"))
    }
    for path, text in (both | logs).items():
        write(path, text)
    code, out, _ = cli("import", "--ref", "ref", "--target", "target")
    assert (code, words in " ".join(out.split()), "README" in out) == (3, True, False)


@pytest.mark.parametrize(
    ("keys", "script"),
    [
        ({"check_outputs": False}, {"scale": 2}),
        ({"tolerance": 5}, {"scale": 2}),
        ({"threshold": "900%"}, {"ms": 50}),
        ({"requires": "no_such_cpu"}, {"ms": 50}),
    ],
)
@pytest.mark.parametrize("is_stored", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_targets_entry_cannot_loosen_a_check(keys, script, is_stored):
    (path,) = blank_models("m")
    ref = fake(models=path)
    ref = compare.benchmark(ref, nodes="none").folder if is_stored else ref
    result = compare.run(ref, fake({"m": script}, models={"path": path, **keys}), **QUICK)
    assert result.exit_code == 1
    assert f"differ in `{next(iter(keys))}`, and the ref's applies" in said(result)


def test_the_targets_own_expected_does_not_outrank_the_ref():
    np.savez("x.npz", x=np.arange(8.0)[None])
    np.savez("y.npz", y=2 * np.arange(8.0)[None])
    entry = {"path": blank_models("m")[0], "inputs": "x.npz"}
    target = fake({"m": {"scale": 2}}, models=entry | {"expected": "y.npz"})
    assert compare.run(fake(models=entry), target, **QUICK).exit_code == 1


def test_the_command_line_sets_the_tolerance_against_a_stored_ref():
    stored = compare.benchmark(fake(), blank_models("m"), nodes="none").folder
    result = compare.run(stored, fake({"m": {"scale": 2}}), "m.onnx", gate="outputs", tolerance=5)
    assert result.exit_code == 0


def test_a_check_that_is_switched_off_is_named_in_the_closing_line():
    model = {"path": blank_models("m")[0], "check_outputs": False}
    result = compare.run(fake(), fake(), model, **QUICK)
    assert states(result.models[0])["outputs"] == ("waived", "switched off")
    assert result.to_dict()["summary"].endswith("The outputs check is switched off for m.")


@pytest.mark.parametrize(
    ("own", "sweep", "setting", "values"),
    [
        ({"threads": 1}, "threads=1,2", "threads", ["1", "2"]),
        (
            {"options": {"graph_optimization_level": "all"}},
            "options.graph_optimization_level=basic,extended",
            "graph_optimization_level",
            ["basic", "extended"],
        ),
    ],
)
def test_a_sweep_beats_a_models_own_setting(cli, own, sweep, setting, values):
    ref = write(
        "a.yaml", {"runtime": "onnxruntime", "models": {"path": dense_model("m.onnx"), **own}}
    )
    cli("--ref", ref, "--sweep", sweep, "--gate", "outputs", "-o", "run")
    targets = json.loads(Path("run/overview.json").read_text())["targets"]
    builds = [compare.load(Path("run", each["folder"])).builds for each in targets]
    assert [each["target"]["effective"][setting] for each in builds] == values


def test_a_passing_retry_does_not_erase_a_crash_in_a_merge(cli, tmp_path):
    target = fake({"m": {"counter": str(tmp_path / "processes"), "dies_in_process": 0}})
    for folder, code in (("first", 1), ("retry", 0)):
        assert (
            compare.run(fake(), target, blank_models("m"), output_dir=folder, **QUICK).exit_code
            == code
        )
    code, out, _ = cli("report", "first", "retry", "-o", "both")
    assert (code, "the target failed at load" in out) == (1, True)


def test_report_json_names_the_gate_of_each_check_that_has_one():
    result = compare.run(fake(), fake(), blank_models("m"), **QUICK)
    gates = {each["name"]: each["gate"] for each in result.models[0]["checks"]}
    assert gates == {"failure": None, "latency": "latency", "outputs": "outputs"}
