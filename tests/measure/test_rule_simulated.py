"""The real reductions, sampler and judge, on made-up processes whose truth is known."""

import itertools
import math
import random
from collections import Counter
from dataclasses import dataclass

import pytest
from helpers import FULL, record_of, rule_of

from compare.analysis.model import judge_model
from compare.measure import sampling
from compare.measure.readings import Observed, make_pair
from compare.records.jobs import Job
from compare.records.metrics import default_gates
from compare.records.options import Settings
from compare.records.rule import Rule
from compare.records.samples import Pair, Reading
from compare.stats.spread import RecentSpreads
from compare.stats.verdicts import judge_pairs

LOAD_NOISE = {"together": 0.25, "sliced": 0.04, "alone": 0.12}


@dataclass(frozen=True)
class Truth:
    """What the target does, beside a ref that takes 2 ms a call, 100 ms to load and 120 MiB."""

    latency: float = 1.0
    load: float = 1.0
    stall_chance: float = 0.0  # of 50 ms, a call
    mib_in_turns: float = 0.0  # that it gains early in its turns, and no later
    leak: float = 0.0  # MiB a call


def process_offset(rng, noise):
    """How far one process is from its build's true speed, as a log."""
    offset = rng.gauss(0, 0.007)
    if noise in ("skew", "all"):
        offset += rng.expovariate(1 / 0.007)
    if noise in ("outliers", "all") and rng.random() < 0.04:
        offset += rng.uniform(0.05, 0.55)
    return offset


def made_up_turns(rng, truths, noise, calls):
    """Four turns, ABBA or BAAB. The host drifts, and now and then pauses."""
    times = [2 * math.exp(process_offset(rng, noise)) * truth.latency for truth in truths]
    turns, speed = ([], []), rng.uniform(1, 2)
    slope = rng.uniform(0.97, 1.03) if noise in ("drift", "all") else 1
    for side in rng.choice([(0, 1, 1, 0), (1, 0, 0, 1)]):
        speed *= slope
        call_ms, chance = times[side] * speed, truths[side].stall_chance
        wall_ms = call_ms * calls / 2
        if chance:
            wall_ms += 50 * sum(rng.random() < chance for _ in range(calls // 2))
        if noise == "all" and rng.random() < 0.01:
            wall_ms += rng.uniform(10, 100)
        # One entry stands for all of the turn's calls, which keeps the simulation quick.
        turns[side].append({"call_ms": [call_ms], "warm_call_ms": [call_ms], "wall_ms": [wall_ms]})
    return turns


def made_up_pair(rng, truth, noise, work=FULL, precision=0.01):
    truths, calls = (Truth(), truth), 60 if precision else 160
    turns = made_up_turns(rng, truths, noise, calls) if work.timed else ([], [])
    sides = {}
    for role, own, own_turns in zip(("ref", "target"), truths, turns, strict=True):
        load = 100 * own.load * math.exp(rng.gauss(0, LOAD_NOISE[work.loading]))
        rss = 120 + rng.choice([0, 0, 0, 8]) + rng.gauss(0, 0.3) + own.mib_in_turns * work.timed
        if not work.fresh:  # a fork shares its parent's luck, which here is bad for the target
            load, rss = load * (1.06 if role == "target" else 1), rss - 8 * (role == "ref")
        at = [5, 20, 60] if work.timed else []
        in_use = [100 + own.leak * each + rng.choice([0, 0.004, 0.05]) for each in at]
        memory = {"memory_at": at, "resident_mib": in_use} if at else {}
        sides[role] = Observed(
            {"load": load, "rss": rss}, calls * work.timed, own_turns, memory=memory
        )
    return make_pair(sides, work)


def sampled(measure, rule, pooled=None):
    record = record_of("m", count=0, pooled=pooled or {})
    job = Job("m", "m", "m", record.models, {}, Settings(), rule)
    sampler = sampling.Sampler(job, record.pooled)
    while wanted := sampler.next_pair(record.pairs):
        work, precision = wanted
        record.pairs.append(measure(work, precision))
    return judge_model(record, rule)


def run_suite(rng, truths, noise, **options):
    rule, recent, results = (
        rule_of(**options).for_suite(len(truths)),
        RecentSpreads(),
        [],
    )
    for truth in truths:
        results.append(
            sampled(
                lambda *asked, t=truth: made_up_pair(rng, t, noise, *asked), rule, recent.spreads()
            )
        )
        recent.add(results[-1].record.pairs)
    return results


@pytest.mark.parametrize("noise", ["normal", "skew", "outliers", "drift", "all"])
@pytest.mark.parametrize("count", [4, 8, 20])
def test_the_interval_holds_the_truth_95_times_in_100(noise, count):
    rng, covered = random.Random(count), 0
    for _ in range(400):
        pairs = [made_up_pair(rng, Truth(latency=1.05), noise) for _ in range(count)]
        result = judge_pairs(pairs, Rule(), None, ["latency"])["latency"]
        covered += result.low <= 1.05 <= result.high
    assert 0.92 <= covered / 400 <= 0.985


@pytest.mark.slow
@pytest.mark.parametrize(
    ("models", "runs"),
    [
        (6, 400),
        pytest.param(100, 30, marks=pytest.mark.slow),
        pytest.param(2000, 3, marks=pytest.mark.slow),
    ],
)
def test_identical_builds_fail_at_most_one_run_in_100(models, runs):
    rng = random.Random(models)
    suites = [run_suite(rng, [Truth()] * models, "all") for _ in range(runs)]
    results = [result for suite in suites for result in suite]
    assert sum(any(each.exit_code for each in suite) for suite in suites) <= runs // 100
    assert sum(each.verdict == "unchanged" for each in results) >= 0.95 * len(results)
    # It has to have looked: at every default gate, and with every kind of pair.
    assert all({*each.metrics, "outputs"} >= set(default_gates()) for each in results)
    kinds = Counter((p.work.fresh, p.work.loading) for each in results for p in each.record.pairs)
    assert len(kinds) == 5  # forks never load alone
    assert {pair.work.timed for each in results for pair in each.record.pairs} == {True, False}


@pytest.mark.slow
def test_repeated_looks_alone_do_not_cause_false_alarms():
    """With next to no threshold, only the test stands between noise and `regressed`."""
    rng, threshold = random.Random(1), "0.0001%,load=0.0001%,rss=0.0001%,rss_growth=0.0001"
    suites = [run_suite(rng, [Truth()] * 6, "all", threshold=threshold) for _ in range(100)]
    assert sum(any(each.verdict == "regressed" for each in suite) for suite in suites) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["normal", "all"])
def test_five_percent_is_found_among_unchanged_models(noise):
    truths = [Truth(), Truth(), Truth(), Truth(latency=1.05)] * 150
    results = [each.metrics["latency"] for each in run_suite(random.Random(5), truths, noise)[3::4]]
    assert sum(result.verdict == "regressed" for result in results) >= 0.95 * len(results)
    assert sum(abs(result.ratio - 1.05) <= 0.015 for result in results) >= 0.95 * len(results)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("truth", "metric", "least_found"),
    [
        (Truth(leak=0.2), "rss_growth", 100),
        (Truth(mib_in_turns=15), "rss", 95),
        (Truth(stall_chance=0.02), "throughput", 90),
        (Truth(load=1.2), "load", 90),
    ],
)
def test_each_default_gate_finds_its_own_fault_and_no_other(truth, metric, least_found):
    rng = random.Random(3)
    results = [run_suite(rng, [Truth(), truth], "all")[1] for _ in range(100)]
    regressed = [each.because for each in results if each.verdict == "regressed"]
    assert regressed.count([metric]) == len(regressed) >= least_found


@pytest.mark.parametrize(
    ("rate", "gate", "is_followed"),
    [(1 / 1.2, None, False), (1 / 1.2, "+throughput", True), (1 / 1.5, None, True)],
)
def test_a_rough_throughput_gets_more_pairs_only_if_latency_leaves_it_open(rate, gate, is_followed):
    luck = itertools.cycle([1.2, 1 / 1.2])

    def measure(work, _):
        target = {"latency": 1.2, "throughput": 1000 * rate * next(luck)}
        return Pair(Reading({"latency": 1, "throughput": 1000}), Reading(target), work)

    result = sampled(measure, rule_of(gate=gate))
    assert result.verdict == "regressed"
    assert (result.record.count > 4) == is_followed


def test_hopeless_noise_is_given_up_before_the_budget_ends():
    rng = random.Random(2)

    def wild(work, _):
        return Pair(
            Reading({"latency": 1}), Reading({"latency": math.exp(rng.gauss(0, 0.5))}), work
        )

    assert sampled(wild, Rule(gates=("latency",)).for_suite(6)).record.count < 40
