"""What a sweep recommends, and how several targets are ranked."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import blank_models, fake, judged, record_of, rule_of, sequence_model, write

import compare
from compare.analysis.overview import overview_of
from compare.config.usual_settings import usual_choices
from compare.records.jobs import Build
from compare.records.outputs import OutputError, Outputs
from compare.records.overview import Column
from compare.records.samples import Failure
from compare.report.commands import overview as render

WRONG = Outputs([OutputError("y", "target", "ref", 1.0, is_examined=True)])
BROKEN = {"count": 0, "failures": [Failure("target", "load", "no")]}
RULE = rule_of(gate="latency")


def column(name, *records, stage=None):
    return Column(name, name, judged(*records, rule=replace(RULE, stage=stage)))


def swept(cli, script, *words):
    """The scripted build's `by_threads` gives the milliseconds of a call."""
    ref = write("ref.yaml", fake({"m": script}, threads=1))
    options = ["--models", *blank_models("m"), "--gate", "latency", "--nodes", "none", "-o", "out"]
    code, out, _ = cli("--ref", ref, *options, *words)
    return code, " ".join(out.split()), json.loads(Path("out/overview.json").read_text())


def pairs_in(folder):
    return compare.load(Path("out", folder)).models[0]["pairs"]


def test_the_winner_is_confirmed_on_new_pairs_and_given_as_a_config(cli):
    code, out, found = swept(cli, {"by_threads": [25, 10, 40]}, "--sweep", "threads=1,2,3")
    advice = found["recommendation"]
    assert (code, found["best"], advice["config"]) == (1, "threads=2", "threads: 2")
    assert (advice["ratio"], pairs_in(advice["folder"]) >= 4) == (pytest.approx(0.4), True)
    assert advice["folder"] not in [each["folder"] for each in found["targets"]]
    assert "Recommended: threads=2, with latency -60.0%" in out
    assert "Recommended: threads=2" in cli("report", "out")[1]
    assert "Keep what you have" in cli("report", "out", "--threshold", "90%")[1]


def test_auto_drops_losers_early_and_they_fail_no_run(cli, monkeypatch):
    monkeypatch.setattr("compare.workflows.overview.available_cpus", lambda _: 4)
    code, _, found = swept(cli, {"by_threads": [25, 40, 0, 10]}, "--sweep", "AUTO")
    folders = {each["name"]: each["folder"] for each in found["targets"] if each["is_trial"]}
    assert (code, found["best"]) == (0, "threads=4")
    assert (pairs_in(folders["threads=2"]), pairs_in(folders["threads=4"])) == (2, 4)
    assert all(name.startswith("threads=4 options.") for name in list(folders)[2:])


def test_the_answer_to_a_limit_may_be_slower_than_a_ref_that_misses_it(cli):
    script = {"by_threads": [10, 14, 18], "slow_every": 50, "steady_from": 2}
    _, out, found = swept(cli, script, "--sweep", "threads=1,2,3", "--limit", "latency_p99=20ms")
    assert (found["best"], found["recommendation"]["ratio"]) == ("threads=2", pytest.approx(1.4))
    assert "is within the limit of 20.0 ms" in out


def test_a_sweep_of_sizes_compares_items_and_gives_code(cli):
    ref = write("ref.yaml", {"runtime": "onnxruntime", "threads": 1})
    model = ["--models", sequence_model("m.onnx", width=4), "--shape", "tokens=1"]
    assert cli("--ref", ref, *model, "--sweep", "shapes.batch=64", "-o", "out")[0] == 0
    found = json.loads(Path("out/overview.json").read_text())
    metrics = compare.load(Path("out", found["targets"][0]["folder"])).models[0]["metrics"]
    items, calls = metrics["item_throughput"], metrics["throughput"]
    assert [items[n] / calls[n] for n in ("ref", "target")] == pytest.approx([1, 64], rel=0.01)
    assert "batch: 64" in found["recommendation"]["config"]
    names = {"path": "m.onnx"}
    exec(found["recommendation"]["code"], names)
    assert names["session"].get_session_options().intra_op_num_threads == 1


@pytest.mark.pure
@pytest.mark.parametrize(
    ("sweep", "words"),
    [
        (["shapes.batc=1,4"], "did you mean 'batch'"),
        (["shapes.batch=1..4"], "takes no range"),
        (["shapes.batch=1,4", "--shape", "tokens=2..9"], "already gives its sizes"),
        (["auto", "--gate", "outputs"], "no time to compare"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused(cli, sweep, words):
    ref = write("ref.yaml", {"runtime": "onnxruntime"})
    code, _, error = cli("--ref", ref, "--models", sequence_model("m.onnx"), "--sweep", *sweep)
    assert (code, words in " ".join(error.split())) == (2, True), error


@pytest.mark.pure
def test_auto_splits_the_cpus_among_streams_and_leaves_a_gpus_threads_alone():
    (splits, *_) = usual_choices(Build("onnxruntime", "a"), "throughput", 4)
    assert splits == [(f"streams={s}", f"threads={4 // s}") for s in (4, 2, 1)]
    assert usual_choices(Build("onnxruntime", "a", device="CUDA"), "latency", 4) == []


@pytest.mark.pure
@pytest.mark.parametrize(
    ("again", "words"),
    [
        (record_of("m", 0.8), "Recommended: b"),
        (record_of("m", 1.0), "Keep what you have"),
        (record_of("m", 0.8, outputs=WRONG), "Keep what you have"),
        (None, "No recommendation yet"),
    ],
)
def test_a_gain_is_claimed_only_if_new_pairs_show_it_too(again, words):
    columns = [column(n, record_of("m", r), stage="swept") for n, r in (("a", 1), ("b", 0.8))]
    second = {"b-again": replace(column("b", again), folder="b-again")} if again else {}
    found = json.loads(render.to_json(overview_of(columns, second)))
    assert found["recommendation"]["summary"].startswith(words)


@pytest.mark.pure
def test_geomeans_cover_the_same_models_and_a_broken_target_is_never_best():
    overview = overview_of(
        [
            column("fails", record_of("m", 0.9), record_of("n", **BROKEN)),
            column("wrong", record_of("m", 0.5), record_of("n", 0.5, outputs=WRONG)),
            column("good", record_of("m", 0.8), record_of("n", 1.0)),
            column("same", record_of("m", 1.0), record_of("n", 1.0)),
        ]
    )
    found = json.loads(render.to_json(overview))
    means = [each["geomean"]["latency"]["ratio"] for each in found["targets"]]
    assert (means, found["best"]) == (pytest.approx([0.9, 0.5, 0.8, 1], rel=0.01), "good")
    out = " ".join(render.render_terminal(overview, "out", colour=False).split())
    assert "geomean of 1 -10.0%*, 1 failed -50.0%*, 1 differ -20.0%* best" in out


@pytest.mark.pure
def test_the_least_bad_of_red_targets_is_not_best():
    overview = overview_of([column(f"t{r}", record_of("m", r)) for r in (1.2, 1.9)])
    assert (overview.best, overview.rows[0].best) == (None, None)


@pytest.mark.pure
def test_many_targets_get_a_row_each_in_a_pipe():
    names = [f"threads={t} options.graph_optimization_level={g}" for t in "124" for g in "ab"]
    columns = [column(name, record_of("m", 1.5), record_of("n", 2.0)) for name in names]
    lines = render.render_terminal(overview_of(columns), "out", colour=False).splitlines()
    rows = [line.split()[2:] for line in lines if line.startswith("threads=") and "%" in line]
    assert rows == [["+50.0%!", "+100%!", "+73.2%!"]] * 6
