import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import run_of, write
from nights import eventful_nights, store

import compare
from compare.history.records import MetricHistory, PastRun, Point
from compare.history.trends import trend
from compare.report.wording import text
from compare.store.folder import RunFolder
from compare.workflows.report import conclude

pytestmark = pytest.mark.pure

NOISE, RUNS = 0.005, 60  # the error that benchmarks/ finds between identical builds


def series(seed, rises, moving):
    """Heavy-tailed noise, on a truth that rises by `rises` at the given runs."""
    truth = np.log1p([rises.get(night, 0.0) for night in range(RUNS)])
    rng = np.random.default_rng(seed)
    errors = NOISE * np.sqrt(6 / rng.chisquare(8, RUNS))
    noise = rng.normal(0, errors)
    ratios = (truth if moving else np.cumsum(truth)) + noise
    nights = [
        PastRun("", "", str(i), str(i - 1) if moving else "base", str(i)) for i in range(RUNS)
    ]
    points = [Point(i, ratio, errors[i], False) for i, ratio in enumerate(ratios)]
    return trend(MetricHistory("m", "m", "latency", 0.03, points), nights)


@pytest.mark.parametrize("moving", [False, True])
def test_a_step_is_placed_to_within_one_run(moving):
    found = [
        [f for f in series(seed, {37: 0.05}, moving).findings if f.kind == "step"]
        for seed in range(200)
    ]
    assert sum(len(steps) == 1 and abs(steps[0].first - 37) <= 1 for steps in found) >= 190


def test_ten_nights_of_one_percent_are_a_creep_with_a_widening_interval():
    trends = [series(seed, dict.fromkeys(range(20, 30), 0.01), True) for seed in range(200)]
    assert (
        sum(
            any(f.kind == "creep" and f.first < 27 and f.last > 22 for f in t.findings)
            for t in trends
        )
        >= 170
    )
    assert trends[0].errors[35] == pytest.approx(6 * trends[0].errors[0])


@pytest.mark.parametrize("nights, each", [(12, 0.01), (6, 0.02), (24, 0.005), (12, -0.01)])
def test_a_creep_against_one_ref_is_one_creep_with_its_size_and_both_ends(nights, each):
    def is_right(found):
        return (
            [f.kind for f in found] == ["creep"]
            and abs(found[0].change - nights * np.log1p(each)) < 0.02
            and max(abs(found[0].first - 20), abs(found[0].last - 19 - nights)) <= 2
        )

    rises = dict.fromkeys(range(20, 20 + nights), each)
    assert sum(is_right(series(seed, rises, False).findings) for seed in range(100)) >= 90


def test_steps_stay_steps_beside_each_other_and_beside_a_creep():
    rises = {8: 0.05, 14: 0.05, 50: 0.08} | dict.fromkeys(range(25, 37), 0.01)
    kinds = [[f.kind for f in series(seed, rises, False).findings] for seed in range(100)]
    assert kinds.count(["step", "step", "creep", "step"]) >= 90


def test_small_rises_against_one_ref_add_up_to_a_creep():
    for seed in range(20):
        (creep,) = series(seed, dict.fromkeys(range(10, 50), 0.002), moving=False).findings
        assert (creep.kind, creep.change) == ("creep", pytest.approx(0.08, abs=0.02))
        assert creep.first < 25 and creep.last > 35


@pytest.mark.parametrize("moving", [False, True])
def test_a_flat_series_seldom_gets_a_finding(moving):
    kinds = [{f.kind for f in series(seed, {}, moving).findings} for seed in range(1000)]
    assert sum("step" in each for each in kinds) <= 10
    assert sum("creep" in each for each in kinds) <= 40


def test_one_odd_night_is_no_change_point():
    assert series(0, {30: 0.3, 31: 1 / 1.3 - 1}, moving=False).findings == []


def test_history_leads_with_every_kind_of_finding_and_says_each_once(cli):
    eventful_nights()
    out = " ".join(cli("history", "runs", "-o", "out")[1].split())
    findings = json.loads(Path("out/history.json").read_text())["findings"]
    assert [(e["name"], e["kind"], e["direction"], e["first"], e["last"]) for e in findings] == [
        ("broken", "failed", "worse", 6, 11),
        ("last_night", "last run", "worse", 11, 11),
        ("always", "standing", "worse", 0, 11),
        ("stepped", "step", "worse", 5, 5),
        ("gained", "step", "better", 3, 3),
        ("wrong", "outputs", "worse", 8, 8),
        ("patchy", "gap", "unknown", 2, 3),
    ]
    assert "worse broken: failed in the last 6 runs, from r6 (2026-01-07) to r11" in out
    assert ("runs/94/report.html" in out, "not yet confirmed" in out) == (True, True)
    assert "1 of 8 models failed: broken. 1 got worse in the last run" in out


@pytest.mark.parametrize("moving", [False, True])
def test_a_flat_series_seldom_ends_on_an_alarm(moving):
    assert sum(bool(series(seed, {}, moving).open_findings) for seed in range(1000)) <= 5


@pytest.mark.parametrize("pairs", [4, 40])
def test_one_runs_interval_is_its_own_whatever_its_pairs(cli, pairs):
    conclude(folder := store(0, "base", {"m": 1.01}, spread=0.02, count=pairs))
    own = compare.load(folder.path).models[0]["metrics"]["latency"]
    assert text.interval(own["low"], own["high"]) in cli("history", "runs", "-o", "out")[1]


def test_a_chains_heading_explains_what_its_step_does_not(cli):
    for night in range(12):
        store(night, f"r{night - 1}", {"m": 1.069 if night == 6 else 1.002})
    cli("history", "runs", "-o", "out")
    assert "The findings make +6.9%, and the rest is" in Path("out/history.html").read_text()


def test_history_of_stored_runs_with_and_without_their_reports(cli):
    name = "<script>\x1b[31m"
    for night in range(12):
        folder = store(
            night, f"r{night - 1}", {name: 1.01, "jumps": 1.2 if night == 7 else 1.0, "flat": 1.0}
        )
        if night % 2:
            conclude(folder)
    code, out, _ = cli("history", "runs", "-o", "out")
    assert (code, "\x1b" in out) == (0, False)
    assert "step of +20.0%" in out and "at r7, on 2026-01-08" in out
    assert "creep of +12.7%" in out and "2 of 3 models" in out
    assert Path("out/history.html").read_text().count("<script>") == 1
    first = json.loads(Path("out/history.json").read_text())["series"][0]
    assert (first["name"], first["chained"], first["findings"][0]["revision"]) == (
        "jumps",
        True,
        "r7",
    )
    shutil.rmtree("runs/95")
    assert "never a target" in cli("history", *Path("runs").iterdir(), "-o", "out")[1]


def test_history_says_where_a_metric_changed_its_meaning(cli):
    for night in range(4):
        store(night, "base", {"m": 1.0}, metrics_version=1 if night < 2 else 2)
    assert "measures rss in another way from r2 on" in cli("history", "runs", "-o", "out")[1]


def test_a_ref_that_moves_now_and_then_is_no_gain(cli):
    for night in range(12):
        store(night, "base" if night < 8 else "r6", {"m": 1.2 if 4 <= night < 8 else 1.0})
    cli("history", "runs", "-o", "out")
    (latency,) = (
        s
        for s in json.loads(Path("out/history.json").read_text())["series"]
        if s["metric"] == "latency"
    )
    assert ([f["revision"] for f in latency["findings"]], latency["levels"][-1]) == (["r4"], 1.2)


def test_history_leaves_out_what_it_cannot_read(cli):
    for night in range(5):
        store(night, "base", {"m": 1.0})
    first, second, third, *_ = sorted(Path("runs").iterdir())
    write(first / "run.json", "{")
    write(next(second.glob("samples/*")), "")
    for damaged in (first, second):
        (damaged / "report.json").unlink(missing_ok=True)
    write(third / "report.json", {"builds": {}, "models": [{"id": "m-0"}]})
    alone = run_of([])
    del alone.builds["target"]
    RunFolder(Path("runs/alone")).write_run(alone)
    Path("runs/empty").mkdir()
    assert cli("history", *Path("runs").iterdir(), "-o", "out")[0] == 0
    found = json.loads(Path("out/history.json").read_text())
    assert (len(found["runs"]), sum("left out" in note for note in found["notes"])) == (3, 4)
    assert cli("history", "runs/alone", "-o", "none")[0] == 2
