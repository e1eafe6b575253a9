"""Exit 0 is a claim, and exit 1 blames the target. Neither may be given without grounds."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import blank_models, dense_model, fake, record_of, run_of, write
from hypothesis import given, settings
from hypothesis import strategies as st

import compare
from compare.analysis.suite import compare as judge_suite
from compare.records.jobs import Model
from compare.records.outputs import OutputError, Outputs
from compare.records.rule import Rule
from compare.records.samples import Failure

QUICK = {"gate": "latency", "nodes": "none"}


def failing(*sides, count=0, **fields):
    return {"count": count, "failures": [Failure(side, "load", "no", **fields) for side in sides]}


def answering(error, precision="f32", **fields):
    rounding = {"error": 0.1} if precision == "quantised" else {}
    found = OutputError("y", "target", "ref", error, is_examined=True, rounding=rounding)
    return {"outputs": Outputs([found], precision, **fields)}


# What can become of a model: its record, and its exit code without and with --strict. None is
# for a model that was put to no test.
OUTCOMES = {
    "unchanged": ({}, 0, 0),
    "improved": ({"ratio": 0.5}, 0, 0),
    "regressed": ({"ratio": 1.5}, 1, 1),
    "undecided": ({"spread": 0.07, "count": 15}, 0, 4),
    "too noisy": ({"spread": 0.2}, 4, 4),
    "one pair": ({"count": 1}, 3, 3),
    "suspect": ({"ratio": 1.5, "count": 2}, 4, 4),
    "other outputs": (answering(0.5), 1, 1),
    "undecided outputs": (answering(0.1, "quantised"), 0, 4),
    "unchecked outputs": (answering(0.0, problem="no such array"), 3, 3),
    "the target fails": (failing("target"), 1, 1),
    "both fail": (failing("ref", "target"), 3, 3),
    "fixed": (failing("ref", is_caused_by_model=True), 0, 0),
    "the ref is broken": (failing("ref"), 3, 3),
    "the ref is flaky": (failing("ref", count=2), 3, 3),
    "the ref is too slow": (failing("ref", hit_limit=True), 3, 3),
    "skipped": ({"count": 0, "skipped": "requires"}, None, None),
    "added": ({"count": 0, "models": {"target": Model("m")}}, None, None),
    "removed": ({"count": 0, "models": {"ref": Model("m")}}, None, None),
}
SHARDS = {
    "whole": {},
    "one shard": {"shards": 3, "shards_held": (2,)},
    "all merged": {"shards": 2, "shards_held": (1, 2), "is_merged": True},
    "some merged": {"shards": 3, "shards_held": (2,), "is_merged": True},
}


@settings(max_examples=400)
@given(
    outcomes=st.lists(st.sampled_from(list(OUTCOMES)), max_size=4),
    strict=st.booleans(),
    shards=st.sampled_from(list(SHARDS)),
    broken=st.sampled_from([(), (), (), (), ("ref",), ("target",), ("ref", "target")]),
    unattempted=st.sampled_from([0, 0, 0, 1]),
    named=st.sampled_from([(), (), (), ("startup",)]),
)
def test_the_exit_code_of_any_suite(outcomes, strict, shards, broken, unattempted, named):
    records = [record_of(f"m{i}", **OUTCOMES[each][0]) for i, each in enumerate(outcomes)]
    rule = Rule(strict=strict, gates=(*Rule().gates, *named), named_gates=named)
    run = replace(run_of(records, rule), **SHARDS[shards])
    run.model_ids.extend(["late"] * unattempted)
    run.builds.update({role: replace(run.builds[role], error="no") for role in broken})
    codes = [OUTCOMES[each][2 if strict else 1] for each in outcomes]
    is_compared = any(record.pairs and not record.failures for record in records)
    is_partial = (
        3 in codes
        or "ref" in broken
        or unattempted
        or shards == "some merged"
        or (not is_compared and (shards != "one shard" or "fixed" in outcomes))
        or (named and is_compared and shards != "one shard")
    )
    expected = 1 if 1 in codes or broken == ("target",) else 3 if is_partial else 4 * (4 in codes)
    assert judge_suite(run, records, rule).exit_code == expected
    assert judge_suite(run, records[::-1], rule).exit_code == expected


def test_sides_that_share_no_model_are_refused(cli):
    old, new, shared = blank_models("old/net", "new/net", "shared")
    sides = [
        "--ref",
        write("a.yaml", fake(models=old)),
        "--target",
        write("b.yaml", fake(models=new)),
    ]
    code, _, error = cli(*sides, "--strict")
    assert (code, Path("reports").exists()) == (2, False)
    assert all(words in error for words in ("old/net.onnx", "new/net.onnx", "the same `name`"))
    result = compare.run(fake(models=[old, shared]), fake(models=[new, shared]), **QUICK)
    assert "each side has its own net.onnx" in " ".join(result.to_dict()["notes"])


def test_two_spellings_of_one_file_pair(tmp_path):
    (model,) = blank_models("zoo/net")
    Path("link").symlink_to("zoo")
    slower = fake({"net": {"ms": 50}}, models="link/net.onnx")
    result = compare.run(fake(models=tmp_path / model), slower, **QUICK)
    assert [each["verdict"] for each in result.models] == ["regressed"]


@pytest.mark.slow
@pytest.mark.parametrize("spelling", ["{here}/zoo/net.onnx", "copy/net.onnx"])
@pytest.mark.parametrize("is_listed", [True, False])
def test_a_stored_side_pairs_with_another_spelling_or_a_copy(spelling, is_listed, tmp_path):
    stored = compare.benchmark(fake(), blank_models("zoo/net"), nodes="none").folder
    shutil.copytree("zoo", "copy")
    path = spelling.format(here=tmp_path)
    target = fake({"net": {"ms": 50}}, **({"models": path} if is_listed else {}))
    result = compare.run(stored, target, None if is_listed else path, **QUICK)
    assert [each["verdict"] for each in result.models] == ["regressed"]


def test_a_suite_that_this_host_skips_altogether_is_refused():
    models = [{"path": path, "requires": "avx_2x"} for path in blank_models("a", "b")]
    for shard in (None, "1/2"):
        with pytest.raises(compare.Error, match=r"every model would be skipped.* avx_2x"):
            compare.run(fake(), fake(), models, shard=shard)


def test_models_that_are_all_new_are_no_pass():
    blank_models("new/m", "new/n", "old/other")
    builds = fake(models_dir="old"), fake(models_dir="new")
    with pytest.raises(compare.Error, match=r"old/m\.onnx does not exist"):
        compare.run(*builds, ["m.onnx", "n.onnx"])
    result = compare.run(*builds, ["m.onnx", {"path": "other.onnx", "requires": "avx_2x"}])
    assert (result.exit_code, "Nothing was compared." in str(result)) == (3, True)


def test_an_empty_shard_passes_and_one_shard_is_not_the_whole(cli):
    for index in (1, 2):
        options = QUICK | {"shard": f"{index}/2", "output_dir": f"s{index}"}
        assert compare.run(fake(), fake(), blank_models("m"), **options).exit_code == 0
        assert cli("report", f"s{index}")[0] == 0
        code, out, _ = cli("report", f"s{index}", "-o", f"only{index}")
        assert (code, "1 shard missing." in out) == (3, True)
    assert cli("report", "s1", "s2", "-o", "whole")[0] == 0


@pytest.mark.slow
def test_what_a_stored_side_never_measured_is_not_a_new_model():
    models = blank_models("a", "b")
    stored = compare.benchmark(fake(), models, nodes="none").folder
    next(stored.glob("samples/b-*")).unlink()
    result = compare.run(stored, fake(), [*models, *blank_models("c")], **QUICK)
    verdicts = {each["name"]: each["verdict"] for each in result.models}
    assert (result.exit_code, verdicts["b"], verdicts["c"]) == (3, "failed", "added")
    with pytest.raises(compare.Error, match="was interrupted"):
        compare.run(stored, fake())


@pytest.mark.parametrize("fault", ["hang", "killed"])
def test_a_ref_that_runs_out_of_time_or_memory_has_not_been_fixed(fault):
    result = compare.run(fake({"m": {"load": fault}}), fake(), blank_models("m"), timeout=1)
    assert (result.models[0]["verdict"], result.exit_code) == ("failed", 3)


def test_neither_build_starting_is_no_regression(cli):
    broken = write("a.yaml", fake({"import": "raise"}))
    code, out, _ = cli(
        "--ref", broken, "--target", broken, "--models", *blank_models("m"), "-o", "o"
    )
    assert (code, "Neither build starts." in out) == (3, True)
    assert "Regression" not in Path("o/report.md").read_text()


@pytest.mark.parametrize("name", ["m", "n"])  # which side goes first follows the name
@pytest.mark.parametrize(("ms", "calls"), [(1, 20), (25, 8)])
def test_a_late_crash_of_both_sides_is_neither_ones_fault(name, ms, calls):
    crashing = fake({name: {"ms": ms, "infer": "segfault", "after_calls": calls}})
    result = compare.run(crashing, crashing, blank_models(name))
    assert (result.exit_code, result.models[0]["error"]["side"]) == (3, "both")


def test_a_late_crash_of_the_target_alone_is_a_regression():
    target = fake({"m": {"ms": 1, "infer": "segfault", "after_calls": 20}})
    result = compare.run(fake({"m": {"ms": 1}}), target, blank_models("m"))
    assert (result.exit_code, result.models[0]["error"]["side"]) == (1, "target")


def test_a_crash_that_befalls_either_side_now_and_then_is_neither_ones_fault(tmp_path):
    ref, target = (
        fake({"m": {"counter": str(tmp_path / side), "dies_in_process": number}})
        for side, number in (("ref", 7), ("target", 1))
    )
    assert compare.run(ref, target, blank_models("m")).exit_code == 3


@pytest.mark.slow
@pytest.mark.parametrize("is_shared", [True, False])
def test_a_file_that_is_deleted_during_the_run_is_no_regression(is_shared, tmp_path):
    a, b = blank_models("a/m", "b/m")
    ref = fake(models={"name": "m", "path": b if is_shared else a})
    target = fake({"m": {"deletes": str(tmp_path / b)}}, models={"name": "m", "path": b})
    result = compare.run(ref, target, **QUICK)
    assert result.exit_code == 3
    assert "b/m.onnx was changed or deleted" in result.models[0]["error"]["message"]


def test_a_wrong_option_in_the_targets_entry_is_no_regression():
    entry = {"path": dense_model("m.onnx")}
    wrong = entry | {"options": {"graph_optimization_level": "most"}}
    result = compare.run(*({"runtime": "onnxruntime", "models": m} for m in (entry, wrong)))
    assert (result.exit_code, "cannot be 'most'" in str(result)) == (3, True)


def test_a_repeated_side_is_refused_and_repeated_gates_add_up(cli):
    a, b = write("a.yaml", fake()), write("b.yaml", fake({"m": {"ms": 50}}))
    models = ["--models", *blank_models("m")]
    for command in ([], ["bisect", "-o", "x"]):
        code, _, error = cli(*command, "--ref", a, "--ref", b, "--target", b, *models)
        assert (code, "--ref is given 2 times" in error) == (2, True)
    assert cli("--ref", a, "--target", b, "--gate", "latency", "--gate", "outputs", *models)[0] == 1


def merged_both_ways(cli):
    codes = [cli("report", *order, "-o", "".join(order))[0] for order in ("xy", "yx")]
    reports = [json.loads(Path(name, "report.json").read_text()) for name in ("xy", "yx")]
    assert reports[0] == reports[1]
    return codes[0]


def test_merging_two_runs_of_a_model_takes_the_later_but_keeps_a_regression(cli, tmp_path):
    counter = write(tmp_path / "processes", "")
    target = fake({"m": {"counter": str(counter), "factors": [2.0] * 20 + [1.0] * 20}})
    assert compare.run(fake(), target, blank_models("m"), output_dir="x", **QUICK).exit_code == 1
    write(counter, "." * 20)
    assert compare.run(fake(), target, "m.onnx", output_dir="y", **QUICK).exit_code == 0
    assert merged_both_ways(cli) == 1
    for name in ("y", "xy", "yx"):
        shutil.rmtree(name)
    write(counter, "." * 20)
    compare.run(fake(), target, write("m.onnx", "a better model"), output_dir="y", **QUICK)
    assert merged_both_ways(cli) == 0


def test_a_models_own_threshold_holds_unless_one_is_given():
    model = {"path": blank_models("m")[0], "threshold": "30%"}
    result = compare.run(fake(), fake({"m": {"ms": 30}}), model, gate="latency", iterations=1)
    assert result.models[0]["verdict"] == "unchanged"
    assert compare.load(result.folder, threshold="3%").exit_code == 4


@pytest.mark.parametrize(
    ("added_us", "verdict"), [(0.2, "unchanged"), (1.8, "unchanged"), (3, "regressed")]
)
def test_a_change_of_under_2_us_a_call_is_the_bindings(added_us, verdict):
    builds = (fake({"m": {"ms": (4 + us) / 1000}}) for us in (0, added_us))
    result = compare.run(
        *builds, blank_models("m"), gate="latency,throughput,geomean", nodes="none"
    )
    verdicts = [result.models[0]["metrics"][name]["verdict"] for name in ("latency", "throughput")]
    assert (verdicts, result.exit_code) == ([verdict] * 2, verdict == "regressed")
