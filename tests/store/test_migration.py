"""What earlier releases stored, used in every way that a stored run can be."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import ROOT, blank_models, chain_build, fake, write
from pydantic import TypeAdapter

import compare
from compare.records.samples import FORMAT, Record

STORED = ROOT / "tests/stored"
OLD = STORED / "format-1"
# What follows from the rule. Today's rule judges an old run, and asks for more pairs than it had.
JUDGED = {"exit_code", "summary", "facts", "rule", "verdict", "because", "checks", "why", "next"}
JUDGED |= {"low", "high", "df", "difference_low", "difference_high", "notes", "ungated", "causes"}
JUDGED |= {"accepted", "threshold"}


def holds(now, then, but=JUDGED):
    if isinstance(then, dict):
        if then.get("share"):  # corrected: shares that added up to over 100% are scaled to that
            then = then | {"share": pytest.approx(then["share"], rel=0.06)}
        but = but if "ref_us" not in then and "max_error" not in then else ()  # a node, or outputs
        return all(key in now and (key in but or holds(now[key], then[key], but)) for key in then)
    if isinstance(then, list):
        if then and isinstance(then[0], dict) and "id" in then[0]:  # models, which go by verdict
            now, then = (sorted(each, key=lambda model: model["id"]) for each in (now, then))
        return len(now) == len(then) and all(map(holds, now, then, [but] * len(now)))
    return now == (pytest.approx(then) if isinstance(then, float) else then)


def test_every_format_has_stored_runs():
    assert {each.name for each in STORED.iterdir()} == {f"format-{n + 1}" for n in range(FORMAT)}


@pytest.mark.parametrize(
    "run", sorted(STORED.glob("*/*")), ids=lambda p: f"{p.parent.name}-{p.name}"
)
def test_a_stored_run_opens_whole(run):
    now, then = compare.load(run).to_dict(), json.loads((run / "report.json").read_text())
    # This note is not given where the sides ran two files.
    lost = set(then.pop("notes", [])) - set(now.get("notes", []))
    assert not lost or (now["models"][0]["files"] and all("same installation" in n for n in lost))
    assert holds(now, then, but=() if run.parent.name == f"format-{FORMAT}" else JUDGED)
    assert not holds(now, then | {"format": 9})


@pytest.mark.parametrize(
    "run", ["format-1/comparison", "format-2/comparison", "format-3/comparison"]
)
def test_an_old_run_gains_the_first_result(run):
    (model,) = (each for each in compare.load(STORED / run).models if each["metrics"])
    load, first, both = (
        model["metrics"][n]["ref"] for n in ("load", "first_inference", "first_result")
    )
    assert both == pytest.approx(load + first, rel=0.2)


def test_format_1_is_judged_again_and_its_files_stay_as_they_are(cli):
    shutil.copytree(OLD / "comparison", "run")
    kept = {
        path: path.read_bytes() for path in [Path("run/run.json"), *Path("run/samples").iterdir()]
    }
    cli("report", "run", "--accept", write("none.yaml", ""))
    for options, state in (({"accept": "none.yaml"}, "suspect"), ({"threshold": "150%"}, "passed")):
        checks = compare.load("run", **options).models[1]["checks"]
        assert [each["state"] for each in checks if each["name"] == "latency"] == [state]
    assert kept == {path: path.read_bytes() for path in kept}


def test_format_1_merges_with_itself_and_with_today(cli):
    then = json.loads((OLD / "comparison/report.json").read_text())
    cli("report", OLD / "comparison", "-o", "today")
    assert json.loads(Path("today/run.json").read_text())["format"] == FORMAT
    assert cli("report", OLD / "comparison", "today", "-o", "both")[0] == then["exit_code"]
    assert holds(compare.load("both").models, then["models"])


def test_format_1_resumes_and_merges_though_the_default_gates_have_grown(cli):
    options = {"max_pairs": 1, "nodes": "none"}
    compare.run(fake(), fake(), blank_models("a"), output_dir="old", **options)
    run = json.loads(Path("old/run.json").read_text())
    rule = json.loads((OLD / "stored-side/run.json").read_text())["rule"]
    write("old/run.json", run | {"format": 1, "rule": rule})
    compare.run(fake(), fake(), blank_models("b"), output_dir="new", **options)
    cli("report", "old", "new", "-o", "both")
    assert "rss_growth" in compare.load("both").to_dict()["rule"]["gates"]
    resumed = compare.run(
        fake(), fake(), blank_models(*"ab"), output_dir="old", resume=True, **options
    )
    assert len(resumed.models) == 2


def test_a_side_stored_in_format_1_is_not_judged_on_what_has_changed_its_meaning():
    target = chain_build("onnxruntime", 5)
    result = compare.run(OLD / "measurement", target, max_pairs=2, nodes="none")
    (model,) = (each for each in result.models if each["name"] == "chain")
    assert {"latency", "throughput", "load"} <= model["metrics"].keys()
    assert not {"rss", "rss_growth"} & model["metrics"].keys()
    assert "rss and rss_growth cannot be compared with today's; measure it again" in " ".join(
        result.to_dict()["notes"]
    )
    gated = compare.load(result.folder, gate="rss")
    assert (gated.exit_code, "--gate rss: no model gave it" in str(gated)) == (3, True)


def test_format_1_feeds_history_with_and_without_its_reports(cli):
    for name in "ab":
        shutil.copytree(OLD / "comparison", f"runs/{name}")
    Path("runs/b/report.json").unlink()
    assert cli("history", "runs", "-o", "out")[0] == 0
    found = json.loads(Path("out/history.json").read_text())["series"]
    assert [each["ratios"] for each in found if each["metric"] == "latency"] == [[1.85941] * 2]


@pytest.mark.parametrize("damage", [[], {"pairs": [{"ref": 1}]}, {"pairs": None}, {"format": "x"}])
def test_an_old_sample_that_cannot_be_migrated_is_named(damage):
    shutil.copytree(OLD / "comparison", "run")
    write(next(Path("run/samples").glob("chain*")), damage)
    with pytest.raises(compare.Error, match=r"chain-\w+\.json: is damaged"):
        compare.load("run")


def test_what_may_be_none_in_a_sample_reads_back_as_none():
    """Samples are stored without their nulls."""
    schema = TypeAdapter(Record).json_schema()
    nullable = {
        f"{name}.{key}": each.get("default", "required")
        for name, kind in {**schema["$defs"], "Record": schema}.items()
        for key, each in kind.get("properties", {}).items()
        if {"type": "null"} in each.get("anyOf", [])
    }
    assert "Function.name" in nullable
    assert {key: default for key, default in nullable.items() if default is not None} == {}
