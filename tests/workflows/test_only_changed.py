"""`--only-changed`, on two checkouts of a repository of models."""

import shutil

import numpy as np
import pytest
from helpers import blank_models, dense_model, fake, write

import compare

QUICK = {"only_changed": True, "gate": "latency", "nodes": "none"}


@pytest.fixture
def checkouts():
    for name in "abc":
        write(f"base/{name}.onnx", name)
    shutil.copytree("base", "head")
    return [fake(models_dir=folder, models=["*.onnx"]) for folder in ("base", "head")]


def verdicts(result):
    return {model["name"]: model["verdict"] for model in result.models}


def test_with_no_change_it_says_so_and_passes(checkouts, cli):
    sides = ["--ref", write("a.yaml", checkouts[0]), "--target", write("b.yaml", checkouts[1])]
    assert "Would measure 0 models" in cli(*sides, "--only-changed", "--dry-run")[1]
    code, out, _ = cli(*sides, "--only-changed", "--strict", "--gate", "outputs", "-o", "out")
    assert (code, "No model changed. 3 skipped" in out) == (0, True)
    assert all("same on both sides" in each["notes"][0] for each in compare.load("out").models)
    assert cli("report", "out")[0] == 0


def test_only_the_changed_file_is_measured_and_listed(checkouts):
    write("head/b.onnx", "B")
    write("head/new.onnx", "new")
    result = compare.run(*checkouts, **QUICK)
    assert verdicts(result) == {"a": "skipped", "b": "unchanged", "c": "skipped", "new": "added"}
    assert result.exit_code == 0
    assert "\na " not in str(result)
    assert "2 skipped, as the same on both sides" in str(result)


def test_changed_weights_beside_an_unchanged_graph_are_found():
    for folder, seed in (("base", 0), ("head", 1)):
        dense_model(f"{folder}/m.onnx", seed, save_as_external_data=True, location="m.data")
    sides = [{"runtime": "onnxruntime", "models_dir": each} for each in ("base", "head")]
    result = compare.run(*sides, "m.onnx", only_changed=True, gate="outputs")
    assert (result.exit_code, result.models[0]["outputs"]["verdict"]) == (1, "differ")


@pytest.mark.parametrize("own", [{"threads": 1}, {"options": {"a.b": 1}}, {"expected": "y.npz"}])
def test_a_models_own_setting_is_a_change(own):
    (path,) = blank_models("m")
    np.savez("y.npz", y=np.zeros((1, 8), np.float32))
    result = compare.run(fake(models=[path]), fake(models=[{"path": path, **own}]), **QUICK)
    assert verdicts(result) != {"m": "skipped"}


def test_another_build_changes_every_model():
    result = compare.run(fake(), fake({"*": {"ms": 50}}), blank_models("m"), **QUICK)
    assert (result.exit_code, verdicts(result)) == (1, {"m": "regressed"})


def test_a_build_that_does_not_start_is_no_pass():
    build = fake({"import": "raise"})
    assert compare.run(build, build, blank_models("m"), **QUICK).exit_code == 3


def test_a_resumed_run_without_it_measures_what_was_skipped(checkouts):
    options = QUICK | {"output_dir": "out", "resume": True, "name_filter": "a.onnx"}
    assert verdicts(compare.run(*checkouts, **options)) == {"a": "skipped"}
    options["only_changed"] = False
    assert verdicts(compare.run(*checkouts, **options)) == {"a": "unchanged"}
