"""The schedule and the stopping rule, driven by scripted builds."""

import itertools
import json
from pathlib import Path

import pytest
from helpers import blank_models, fake, stored_pairs, write

import compare
from compare.hosts import info, noise


def run(ref, target, models=("m",), **options):
    return compare.run(
        fake(ref), fake(target), blank_models(*models), **{"nodes": "none", **options}
    )


def journal(tmp_path, **options):
    path = tmp_path / "journal"
    ref, target = (fake(env={"JOURNAL": path, "SIDE": side}) for side in "AB")
    compare.run(ref, target, blank_models("m"), gate="latency", nodes="none", **options)
    return [line.split() for line in path.read_text().splitlines()]


def test_scripted_times_come_back_as_the_metrics():
    # The other gates are real, and their noise could ask for another pair.
    result = run({"m": {"ms": 20}}, {"m": {"ms": 30}}, gate="latency,throughput")
    (model,) = result.models
    latency, throughput = model["metrics"]["latency"], model["metrics"]["throughput"]
    assert (latency["ref"], latency["target"], latency["ratio"]) == pytest.approx((20, 30, 1.5))
    assert (throughput["ref"], throughput["ratio"]) == pytest.approx((50, 2 / 3), rel=1e-4)
    assert (model["verdict"], model["pairs"], result.exit_code) == ("regressed", 5, 1)


def test_the_sides_take_turns_and_alternate_in_going_first(tmp_path):
    events = journal(tmp_path, max_pairs=2)
    pids = list(dict.fromkeys(pid for _, _, pid in events))
    assert len(pids) == 4
    for pair, first in ((pids[:2], "A"), (pids[2:], "B")):
        order = "".join(side for side, what, pid in events if what == "run" and pid in pair)
        assert order[0] == first
        if first == "A":  # the first pair ends with five calls a side, which check its outputs
            assert order.endswith("AAAAABBBBB")
            order = order[:-10]
        rounds = [order[start : start + 4] for start in range(len(order) - 20, len(order), 4)]
        assert set(rounds) <= {"ABBA", "BAAB"}


@pytest.mark.skipif(len(info.usable_cpus()) < 2, reason="needs two CPUs")
@pytest.mark.parametrize(("threads", "is_pinned"), [((1, 1), True), ((1, 2), False)])
def test_single_threaded_sides_are_timed_on_one_cpu(tmp_path, threads, is_pinned):
    script = {"m": {"cpus_file": str(tmp_path / "cpus")}}
    builds = [fake(script, threads=count) for count in threads]
    compare.run(*builds, blank_models("m"), max_pairs=1, nodes="none")
    runs = [tuple(line.split()) for line in (tmp_path / "cpus").read_text().splitlines()]
    everywhere = len(info.usable_cpus())
    assert [len(cpus) for cpus in runs[:2]] == [everywhere] * 2  # each side's first inference
    (timed_on,) = set(runs[2:])
    assert len(timed_on) == (1 if is_pinned else everywhere)


def test_sequential_never_has_two_models_loaded(tmp_path):
    events = journal(tmp_path, max_pairs=2, method="sequential")
    assert [side for (side, _), _ in itertools.groupby(events, lambda e: (e[0], e[2]))] == list(
        "ABBA"
    )


@pytest.mark.parametrize(("free_mib", "method"), [(300, "sequential"), (700, "paired")])
def test_auto_picks_the_method_from_what_the_processes_really_took(monkeypatch, free_mib, method):
    monkeypatch.setattr(info, "free_memory_mib", lambda: free_mib)
    big = {"m": {"mib": 120}}
    assert run(big, big, max_pairs=1).models[0]["method"] == method


@pytest.mark.parametrize(
    ("line", "folder", "files"),
    [
        ("0::/ci/job", "ci", ("memory.max", "memory.current", "file")),
        (
            "4:memory:/ci/job",
            "memory/ci",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_cache"),
        ),
    ],
)
def test_free_memory_heeds_a_parent_cgroups_limit(tmp_path, line, folder, files):
    write("proc/self/cgroup", line)
    write(f"sys/fs/cgroup/{folder}/{files[0]}", str(100 << 20))
    write(f"sys/fs/cgroup/{folder}/{files[1]}", str(70 << 20))
    write(f"sys/fs/cgroup/{folder}/memory.stat", f"anon 1\n{files[2]} {20 << 20}\n")
    assert info.free_memory_mib(tmp_path) == 50


def test_noise_sources_are_named(tmp_path):
    write("proc/self/cgroup", "0::/")
    write("sys/fs/cgroup/cpu.max", "50000 100000")
    write("sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", "powersave")
    said = " ".join(noise.noise_sources(tmp_path))
    assert "a quota of 0.5 CPUs" in said
    assert "powersave" in said
    assert "turbo" not in said


def test_one_slow_call_in_ten_shows_in_throughput_alone():
    (model,) = run({}, {"m": {"slow_every": 10}}).models
    verdicts = [model["metrics"][name]["verdict"] for name in ("latency", "throughput")]
    assert (verdicts, model["verdict"]) == (["unchanged", "regressed"], "regressed")
    assert model["metrics"]["throughput"]["ratio"] == pytest.approx(1 / 1.4, rel=0.1)


@pytest.mark.parametrize(("ms", "is_fast"), [(2, True), (25, False)])
def test_a_fast_model_gets_enough_calls_to_meet_a_stall(ms, is_fast):
    (model,) = run({"m": {"ms": ms}}, {"m": {"ms": ms}}, max_pairs=1).models
    assert (model["calls"]["total"] >= 60) == is_fast


def test_a_two_second_model_gets_two_rounds_a_pair():
    result = run({"m": {"ms": 2000}}, {"m": {"ms": 2200}}, gate="latency")
    assert [len(pair["ref"]["turns"]) for pair in stored_pairs(result)] == [2] * 5
    assert result.models[0]["verdict"] == "regressed"


def test_every_model_takes_four_pairs_and_only_the_first_reads_the_start_up():
    result = run({}, {"b": {"ms": 25.5}}, models="ab", threshold="startup=500%")
    first, second = sorted(result.models, key=lambda model: model["name"])
    assert (first["verdict"], second["verdict"], second["pairs"] >= 4) == ("unchanged",) * 2 + (
        True,
    )
    startup = [next(c for c in m["checks"] if c["name"] == "startup") for m in (first, second)]
    assert [(c["state"], c["reason"]) for c in startup] == [
        ("passed", None),
        ("waived", "other model"),
    ]


def test_a_model_that_is_far_slower_is_decided_in_three_pairs():
    result = run({}, {"m": {"ms": 2400}}, max_pairs=3)
    assert (result.exit_code, result.models[0]["verdict"]) == (1, "regressed")


def test_noise_gets_more_pairs_and_the_budget_ends_it(tmp_path):
    noisy = {"m": {"counter": str(tmp_path / "n"), "factors": [0.9, 1.1, 1.05, 0.95]}}
    result = run({}, noisy, max_pairs=7, strict=True)
    assert (result.models[0]["pairs"], result.exit_code) == (7, 4)
    assert run({}, noisy, max_time=1e-3).models[0]["pairs"] == 1


@pytest.mark.parametrize("least", [{"iterations": 200}, {"time": 5}])
def test_the_least_measuring_is_met(least):
    turns = [turn for pair in stored_pairs(run({}, {}, **least)) for turn in pair["ref"]["turns"]]
    assert 200 <= sum(turn["count"] for turn in turns) <= 220


@pytest.mark.slow
def test_a_load_regression_is_confirmed_by_plain_fresh_loads():
    result = run({"m": {"load_s": 0.01}}, {"m": {"load_s": 0.2}}, gate="load")
    assert result.models[0]["metrics"]["load"]["verdict"] == "regressed"
    kinds = [(pair["work"]["fresh"], pair["work"]["loading"]) for pair in stored_pairs(result)]
    assert kinds[0] == (True, "sliced")
    assert kinds.count((True, "alone")) >= 4


@pytest.mark.parametrize(
    ("ms", "luck", "verdict"), [(25, 1.2, "unchanged"), (30, 1 / 1.2, "regressed")]
)
def test_one_parents_luck_neither_makes_a_regression_nor_hides_one(ms, luck, verdict):
    # Two models, since the first reads `startup`, and so starts with fresh processes anyway.
    target = {"*": {"ms": ms, "forked_factor": luck}}
    result = run({}, target, models=("a", "b"), gate="latency")
    assert [model["verdict"] for model in result.models] == [verdict] * 2


def test_a_side_measured_alone_is_not_left_to_one_parents_luck():
    build = fake({"*": {"ms": 25, "forked_factor": 2}})
    folder = compare.benchmark(build, blank_models("a", "b"), nodes="none").folder
    records = [json.loads(path.read_text()) for path in folder.glob("samples/*")]
    readings = [each for record in records for side in record["readings"].values() for each in side]
    assert [each["metrics"]["latency"] for each in readings] == [pytest.approx(25)] * 12


def test_an_rss_regression_is_the_workers_own():
    rss = run({}, {"m": {"mib": 100}}, gate="rss").models[0]["metrics"]["rss"]
    assert rss["verdict"] == "regressed"
    assert rss["target"] - rss["ref"] == pytest.approx(100, abs=10)
    assert rss["ref"] < 100  # this process, which started it, is far larger


def test_timing_stands_when_profiling_fails():
    (model,) = run({}, {"m": {"ms": 50}}, nodes="auto").models
    assert (model["verdict"], model["nodes"]) == ("regressed", [])
    assert "this build cannot profile" in model["notes"][0]


def test_secrets_stay_out_of_the_runs_folder():
    build = fake(env={"HF_TOKEN": "hunter2"})
    folder = compare.run(build, build, blank_models("m"), max_pairs=1).folder
    assert not [p for p in Path(folder).rglob("*") if p.is_file() and b"hunter2" in p.read_bytes()]


@pytest.mark.slow
def test_a_later_models_memory_is_screened_in_forks_and_proven_in_fresh_processes():
    script = {"c": {"mib": 100}}
    result = compare.run(fake(), fake(script), blank_models("a", "b", "c"), nodes="none")
    samples = sorted(result.folder.glob("samples/*"))
    _, same, larger = (
        [p["work"]["fresh"] for p in json.loads(f.read_text())["pairs"]] for f in samples
    )
    assert (same[0], larger[0], larger.count(True) >= 4) == (False, False, True)
    assert (result.models[0]["name"], result.models[0]["metrics"]["rss"]["verdict"]) == (
        "c",
        "regressed",
    )
