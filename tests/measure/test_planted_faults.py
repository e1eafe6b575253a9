"""Regressions that the median of one call does not show, planted in the real onnxruntime."""

from pathlib import Path

import pytest
from helpers import planted, stored_pairs, write

import compare
from compare.builtin import catalog

# Two tests share two cores, so only the large effects that are planted may count.
LOOSE = "15%,load=100%"


def run(plant, links=100, ref=None, **options):
    """The chain takes about 2 ms for each 100 links."""
    builds = planted(ref or {}), planted(plant)
    options = {"nodes": "none", "threshold": LOOSE} | options
    result = compare.run(*builds, catalog.chain(links), **options)
    return result, result.models[0]


@pytest.mark.slow
def test_a_leak_fails_the_run():
    result, model = run({"leak_kib": 200}, links=400, threshold=f"{LOOSE},rss=1000%")
    growth = model["metrics"]["rss_growth"]
    assert (result.exit_code, growth["verdict"], growth["ratio"]) == (1, "regressed", None)
    assert growth["difference_low"] <= growth["difference"] <= growth["difference_high"]
    assert growth["difference"] == pytest.approx(200 / 1.024, rel=0.1)
    assert "rss_growth: 0 -> " in str(result)

    def judged_with(entry, threshold=LOOSE):
        accept = write("accept.yaml", [{"model": "*", **entry}])
        return compare.load(result.folder, accept=accept, threshold=threshold).exit_code

    assert judged_with({"metric": "rss"}) == 0
    assert judged_with({"metric": "rss_growth", "up_to": 300}) == 0
    assert judged_with({"metric": "rss_growth", "up_to": 100}) == 1
    assert compare.load(result.folder, threshold="rss_growth=300").exit_code == 0


@pytest.mark.slow
def test_a_cache_that_fills_is_no_leak_and_shows_in_rss():
    _, model = run({"leak_kib": 400, "leaks_until": 100})
    verdicts = [model["metrics"][name]["verdict"] for name in ("rss_growth", "rss")]
    assert verdicts == ["unchanged", "regressed"]


@pytest.mark.slow
def test_a_leak_on_both_sides_is_shown_and_passes():
    result, model = run({"leak_kib": 200}, ref={"leak_kib": 200}, gate="rss,rss_growth")
    assert result.exit_code == 0
    assert model["metrics"]["rss_growth"]["ref"] == pytest.approx(200 / 1.024, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("plant", [{"stall_every": 50}, {"stall_chance": 0.02}])
def test_a_stall_in_one_call_of_fifty_fails_the_run(plant):
    result, model = run(plant | {"counter": str(Path("n").absolute())}, links=60, threshold="5%")
    assert (result.exit_code, model["metrics"]["throughput"]["verdict"]) == (1, "regressed")
    assert model["metrics"]["throughput"]["ratio"] < 0.85
    assert model["calls"]["per_process"] >= 60


@pytest.mark.slow
def test_one_pause_is_no_stall():
    plant = {"one_pause_at": [0, 30], "counter": str(Path("n").absolute())}
    result, model = run(plant, links=60)
    assert (result.exit_code, model["verdict"]) == (0, "unchanged")
    # A neighbour may have the pause's round left out, so the number of pairs proves nothing.
    turns = stored_pairs(result)[0]["target"]["turns"]
    assert max(turn["wall_ms"] for turn in turns) >= 1000


@pytest.mark.slow
def test_a_late_slowdown_needs_iterations_and_the_report_says_so():
    short, model = run({"doubles_after": 200}, max_pairs=1, threshold="90%")
    calls = model["calls"]["per_process"]
    assert f"cannot rule out a stall rarer than 1 call in {calls}," in " ".join(
        short.to_dict()["facts"]
    )
    result, model = run({"doubles_after": 200}, links=30, iterations=2000)
    assert (result.exit_code, model["metrics"]["throughput"]["verdict"]) == (1, "regressed")
    assert model["calls"]["total"] >= 2000


@pytest.mark.slow
def test_a_longer_tail_fails_when_it_is_gated():
    plant = {"slow_every": 50, "slow_factor": 12}  # past what a busy host does to a call
    result, model = run(plant, links=10, gate="+latency_p99", threshold="90%,load=100%")
    assert (result.exit_code, model["metrics"]["latency_p99"]["verdict"]) == (1, "regressed")
    assert model["calls"]["per_process"] >= 300


@pytest.mark.slow
def test_a_far_longer_tail_fails_by_default_where_calls_are_many():
    plant = {"slow_every": 50, "slow_factor": 12}
    result, model = run(plant, links=1, threshold="90%,load=100%", iterations=4000)
    assert (result.exit_code, "latency_p99" in model["because"]) == (1, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plant", "metric"),
    [
        ({"first_s": 0.3}, "first_result"),
        ({"import_s": 0.8}, "startup"),
        ({"every_call_s": 0.003}, "cpu_time"),
    ],
)
def test_a_slower_start_or_more_cpu_time_fails_by_default(plant, metric):
    result, model = run(plant, threshold="400%,load=300%")
    assert (result.exit_code, model["because"]) == (1, [metric])
    assert f"{metric}: " in str(result)
    assert ("repro" in model["next"]) == (metric != "startup")


@pytest.mark.slow
def test_one_slow_process_in_four_does_not_pass():
    plant = {"slow_process_every": 4, "counter": str(Path("n").absolute())}
    result, _ = run(plant, links=20, max_pairs=12)
    assert result.exit_code == 4
    assert "latency was far worse in 3 of 12 pairs" in " ".join(str(result).split())


@pytest.mark.slow
def test_a_build_that_keeps_its_own_threads_waiting_is_not_excused():
    """The kernel reports that waiting just as it reports a neighbour's."""
    result, model = run({"crowds_every": 10}, links=60)
    assert (result.exit_code, model["metrics"]["throughput"]["verdict"]) == (1, "regressed")


@pytest.mark.slow
def test_a_slow_models_budget_leaves_room_for_its_nodes():
    result, model = run({"every_call_s": 0.25}, links=1, nodes="auto", max_time=12)
    assert (result.exit_code, bool(model["nodes"])) == (1, True)


@pytest.mark.slow
def test_a_sliced_load_counts_the_time_that_it_waits():
    """A frozen process goes on waiting, which would hide half of the wait."""
    builds = planted({"load_spins_s": 1}), planted({"load_naps": 40})  # of 8 ms each
    result = compare.run(*builds, catalog.chain(1), max_pairs=1, nodes="none")
    # A nap that begins just as its slice ends is still missed.
    assert result.models[0]["metrics"]["load"]["target"] >= 0.8 * 40 * 8


@pytest.mark.slow
@pytest.mark.parametrize("plant", [{"wrong_from": 2}, {"wrong_from": 10, "wrong_every": 2}])
def test_outputs_that_go_wrong_later_fail_the_run(plant):
    result, model = run(plant, max_pairs=1)
    assert (result.exit_code, model["outputs"]["verdict"]) == (1, "differ")
    assert "though not at the first" in model["outputs"]["detail"]


def test_outputs_that_change_on_both_sides_pass_with_a_note():
    result, model = run({"wrong_from": 2}, ref={"wrong_from": 2}, max_pairs=1, gate="outputs")
    assert (result.exit_code, model["outputs"]["verdict"]) == (0, "match")
    assert "'y' is random" in " ".join(model["notes"])


def test_a_mapped_file_counts_in_rss():
    Path("weights").write_bytes(bytes(40 << 20))
    _, model = run({"maps": str(Path("weights").absolute())}, max_pairs=1)
    rss = model["metrics"]["rss"]
    assert rss["target"] - rss["ref"] == pytest.approx(40, abs=3)
