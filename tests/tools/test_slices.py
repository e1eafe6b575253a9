"""Unmodified programs take turns in slices, and those that cannot are found out."""

import shutil
from pathlib import Path

import pytest
from helpers import blank_models, write
from programs import built, needs_cc

import compare
from compare.measure.schedule import stretching
from compare.parsers.parsed import Parsed

slow, pure = pytest.mark.slow, pytest.mark.pure


def compared(ref, target, **options):
    result = compare.run(ref, target, blank_models("m"), **{"gate": "latency"} | options)
    return result.models[0]


def why_whole(model):
    assert model["method"] == "sequential"
    (note,) = (each for each in model["notes"] if each.startswith("whole launches"))
    return note


@slow
@needs_cc
@pytest.mark.parametrize(
    ("word", "work", "calls"),
    [("mean", 400_000, 200), ("median", 100_000, 800), ("median", 8_000_000, 12)],
)
def test_a_mean_and_the_median_of_short_or_long_calls_read_true(word, work, calls):
    metrics = {"latency": word, "latency_p99": "worst", "cpu_time": "cpu"}
    ref, target = (
        built(folder, metrics, WORK=size, CALLS=calls)
        for folder, size in (("a", work), ("b", work * 3 // 2))
    )
    model = compared(ref, target)
    assert (model["method"], model["verdict"]) == ("paired", "regressed")
    latency, cpu = model["metrics"]["latency"], model["metrics"]["cpu_time"]
    assert latency["ratio"] == pytest.approx(1.5, rel=0.15)
    assert 0.75 < latency["ref"] / cpu["ref"] < 1.7  # the program's CPU clock stops while frozen
    assert "latency_p99" not in model["metrics"]


@slow
@needs_cc
@pytest.mark.parametrize(
    ("work", "words"), [(1, "computes for under"), (8_000_000, "sleeps or waits")]
)
def test_a_program_that_only_sleeps_longer_is_caught(work, words):
    ref, target = (
        built(f, WORK=work, CALLS=6, SLEEP_US=us) for f, us in (("a", 2000), ("b", 60_000))
    )
    model = compared(ref, target)
    assert (model["verdict"], words in why_whole(model)) == ("regressed", True)
    assert model["metrics"]["latency"]["target"] > 40


@slow
@needs_cc
def test_polling_a_clock_does_not_pass_for_work():
    ref, target = built("a", WORK=8_000_000, CALLS=8), built("b", WORK=1, POLL_MS=100, CALLS=4)
    model = compared(ref, target, max_pairs=2)
    assert "freezing does not slow" in why_whole(model)
    assert model["metrics"]["latency"]["ratio"] * model["metrics"]["latency"]["ref"] > 80


@needs_cc
@pytest.mark.parametrize(
    ("before", "words"),
    [
        ("socket(AF_UNIX, SOCK_STREAM, 0)", "uses a socket"),
        ('fopen("/dev/ptmx", "r")', "uses /dev/ptmx"),
        ("setsid()", "a process group of its own"),
        ('fopen("times.txt", "w")', "both sides write to"),
    ],
)
def test_what_a_freeze_would_not_stop_or_keep_apart_runs_whole(before, words):
    build = built("a", BEFORE=before, CALLS=60)
    assert words in why_whole(compared(build, build, max_pairs=1))


@slow
@needs_cc
@pytest.mark.skipif(not shutil.which("flock"), reason="needs flock")
@pytest.mark.parametrize("wait", ["", "-n"])
def test_programs_that_share_a_lock_neither_hang_nor_fail(wait):
    write("lock", "")
    build = built("a")
    build["command"] = f"flock {wait} {Path.cwd()} {build['command']}"
    model = compared(build, build, max_pairs=1, timeout=20)
    assert (model["error"], model["method"]) == (None, "sequential")


@needs_cc
def test_a_gate_on_the_tail_takes_whole_launches():
    build = built("a", {"latency": "mean", "latency_p95": "worst"}, CALLS=60)
    model = compared(build, build, max_pairs=1, gate="latency_p95")
    assert (model["method"], "latency_p95" in model["metrics"]) == ("sequential", True)


@slow
@needs_cc
def test_a_slower_load_is_proven_by_whole_launches_and_spoils_no_call():
    metrics = {"latency": "mean", "load": "load"}
    ref, target = (
        built(f, metrics, LOAD_WORK=n * 10**7, CALLS=120) for f, n in (("a", 1), ("b", 4))
    )
    model = compared(ref, target, gate="load", threshold="latency=30%")
    assert (model["method"], model["because"]) == ("paired", ["load"])
    assert model["metrics"]["latency"]["ratio"] == pytest.approx(1, abs=0.2)


@pure
def test_only_stretched_figures_are_corrected():
    printed = {"latency": 1, "latency_avg": 2, "throughput": 500, "load": 200, "rss": 64}
    log = stretching.true_figures(Parsed("x", metrics=printed), 0.5, 0.005, {"latency"})
    assert log.metrics == {
        "latency": 1,
        "latency_avg": 1,
        "throughput": 1000,
        "load": 100,
        "rss": 64,
    }


@pure
@pytest.mark.parametrize(
    ("ms", "factors", "found"),
    [(1, (1, 1.3), {"latency"}), (1, (4, 3), set()), (1, (1, 4), None), (50, (1, 1), None)],
)
def test_a_trial_tells_a_median_from_a_mean_and_both_from_a_wait(ms, factors, found):
    whole, tried = (
        [Parsed("x", metrics={"latency": ms * f}) for f in e] for e in ((1, 1), factors)
    )
    assert stretching.left_alone(whole, tried, 0.005) == found
