"""The rule's error rates, on made-up processes whose truth is known.

benchmarks/simulation.py makes the processes, and bounds the same rates over many more runs.
"""

import itertools
import math
import random
import statistics

import pytest
from helpers import FULL, rule_of

from benchmarks.simulation import (
    GROSS_CHANGES,
    NOISES,
    WORKLOADS,
    Truth,
    judged,
    made_up_pair,
    rates,
    sampled,
)
from compare.analysis.model import judge_model
from compare.records.metrics import default_gates
from compare.records.rule import Rule
from compare.records.samples import Pair, Reading
from compare.stats.rule import judge_pairs

SIX = Rule().for_suite(6)


def many(truth, count=100, noise="ordinary", rule=SIX, workload="repeat"):
    rng = random.Random(3)
    return [judged(rng, truth, noise, rule, workload) for _ in range(count)]


def last(measure, rule):
    *_, record = sampled(measure, rule)
    return judge_model(record, rule)


@pytest.mark.parametrize("noise", ["ordinary", "heavy-tailed", "unequal spreads"])
@pytest.mark.parametrize("count", [4, 8])
def test_the_interval_holds_the_truth_95_times_in_100(noise, count):
    rng, covered = random.Random(count), 0
    for _ in range(300):
        own = NOISES[noise](rng)
        pairs = [made_up_pair(rng, Truth(latency=1.02), own, FULL) for _ in range(count)]
        result = judge_pairs(pairs, Rule(), ["latency"])["latency"]
        covered += result.low <= 1.02 <= result.high
    assert covered / 300 >= 0.93


@pytest.mark.slow
@pytest.mark.parametrize(("models", "runs"), [(1, 100), (6, 50), (300, 1)])
def test_identical_builds_pass_in_ordinary_noise(models, runs):
    found = rates(Truth(), "ordinary", models, runs)
    assert found["exit_1"] <= runs // 100
    assert found["exit_0_by_default"] >= 0.98 * runs


@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_pass_has_looked_at_every_default_gate_in_four_pairs(workload):
    for result in many(Truth(), 10, workload=workload):
        gated = {
            gate: result.metrics[gate].count for gate in result.gates if gate in result.metrics
        }
        assert {*gated, "latency", "outputs"} >= set(default_gates())
        assert (result.exit_code, min(gated.values()) >= 4) == (0, True)


def latency_alone(rng, ratio, noise, models):
    """Return the states after each pair. One metric is quick enough for thousands of models."""
    rule, luck = Rule(gates=("latency",)).for_suite(models), NOISES[noise](rng).speed

    def measure(work):
        ref, target = (Reading({"latency": each * math.exp(luck(rng))}) for each in (1, ratio))
        return Pair(ref, target, work)

    records = sampled(measure, rule, reads_builds=False)
    return {judge_pairs(each.pairs, rule, ["latency"])["latency"].state for each in records}


@pytest.mark.slow
@pytest.mark.parametrize("noise", [each for each in NOISES if each != "host pauses"])
def test_no_noise_and_no_budget_breaks_the_error_rates(noise):
    rng, runs = random.Random(1), 400
    alarms = sum("failed" in latency_alone(rng, 1.0, noise, 1) for _ in range(runs))
    passing = {"passed", "undecided"}
    misses = sum(bool(passing & latency_alone(rng, 1.09, noise, 1)) for _ in range(runs))
    assert (alarms <= runs / 100, misses <= runs / 100) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize("gate", GROSS_CHANGES)
def test_a_gross_change_in_any_default_gate_passes_at_no_budget(gate):
    assert rates(GROSS_CHANGES[gate], "unequal spreads", models=1, runs=40)["exit_0"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(("ratio", "median_pairs"), [(1.05, 10), (1.4, 6)])
def test_a_slowdown_is_found_in_few_pairs(ratio, median_pairs):
    results = many(Truth(latency=ratio))
    assert sum(each.metrics["latency"].verdict == "regressed" for each in results) >= 95
    assert statistics.median(each.record.count for each in results) <= median_pairs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("truth", "metric"),
    [
        (Truth(leak=0.2), "rss_growth"),
        (Truth(rss=1.12), "rss"),
        (Truth(stall_chance=0.02), "throughput"),
        (Truth(load=1.25), "load"),
        (Truth(first_call_ms=1500), "first_result"),
        (Truth(load=0.1, first_call_ms=1500), "first_result"),
        (Truth(startup=3), "startup"),
        (Truth(cpu=2), "cpu_time"),
    ],
)
def test_each_default_gate_finds_its_own_fault(truth, metric):
    results = many(truth, 40)
    assert sum(each.verdict == "regressed" and metric in each.because for each in results) >= 36
    assert {gate for each in results for gate in each.because} <= {metric, "first_result"}


def test_one_slow_process_in_four_is_followed_up_and_never_passes():
    for slow in range(4):
        numbers = itertools.count()

        def measure(work, slow=slow, numbers=numbers):
            ms = 10 if next(numbers) % 4 == slow else 1
            return Pair(Reading({"latency": 1}), Reading({"latency": ms}), work)

        assert last(measure, Rule(gates=("latency",))).exit_code == 4


def test_one_far_worse_pair_is_followed_up_until_it_is_seen_not_to_recur():
    times = itertools.chain([1, 1.5], itertools.repeat(1))

    def measure(work):
        return Pair(Reading({"latency": 1}), Reading({"latency": next(times)}), work)

    result = last(measure, Rule(gates=("latency",)))
    assert (result.verdict, 8 < result.record.count < 20) == ("unchanged", True)


@pytest.mark.parametrize(
    ("rate", "gate", "is_followed"),
    [(1 / 1.2, None, False), (1 / 1.2, "+throughput", True), (1 / 1.5, None, True)],
)
def test_a_rough_throughput_gets_more_pairs_only_if_latency_leaves_it_open(rate, gate, is_followed):
    luck = itertools.cycle([1 / 1.2, 1.2, 1])

    def measure(work):
        target = {"latency": 1.2, "throughput": 1000 * rate * next(luck)}
        return Pair(Reading({"latency": 1, "throughput": 1000}), Reading(target), work)

    result = last(measure, rule_of(gate=gate))
    assert result.verdict == "regressed"
    assert (result.record.count > 6) == is_followed


def test_a_metric_that_cannot_be_decided_is_given_up_before_the_budget_ends():
    luck = itertools.cycle([1.12, 1, 1 / 1.12])

    def measure(work):
        return Pair(Reading({"latency": 1}), Reading({"latency": 0.975 * next(luck)}), work)

    result = last(measure, Rule(gates=("latency",)).for_suite(6))
    assert (result.verdict, result.exit_code, result.record.count < 40) == ("inconclusive", 0, True)
