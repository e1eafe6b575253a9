"""The real sampling loop and rule, on made-up pairs whose truth is known."""

import math
import random
from types import SimpleNamespace

import pytest
from helpers import record_of

from compare.config.rule import for_suite
from compare.measure import sampling
from compare.records.jobs import Rule, Settings
from compare.records.samples import Pair, Reading, Turn
from compare.stats.spread import RecentSpreads
from compare.stats.verdicts import judge_pairs


def process_offset(rng, noise):
    """How far one process is from its build's true speed, as a log."""
    offset = rng.gauss(0, 0.007)
    if noise in ("skew", "all"):
        offset += rng.expovariate(1 / 0.007)
    if noise in ("outliers", "all") and rng.random() < 0.04:
        offset += rng.uniform(0.05, 0.55)
    return offset


def made_up_pair(rng, truth, noise):
    times = [10 * math.exp(process_offset(rng, noise)) * factor for factor in (1, truth)]
    turns, speed = ([], []), rng.uniform(1, 2)
    slope = rng.uniform(0.97, 1.03) if noise in ("drift", "all") else 1
    for side in rng.choice([(0, 1, 1, 0), (1, 0, 0, 1)]):
        speed *= slope
        turns[side].append(Turn(1, times[side] * speed, times[side] * speed))
    return Pair(*(Reading({"latency": each[0].median_ms}, each) for each in turns))


def run_suite(rng, truths, noise, threshold=0.03):
    rule = for_suite(Rule(gates=("latency",), thresholds={"latency": threshold}), len(truths))
    job, recent, results = SimpleNamespace(settings=Settings(), rule=rule), RecentSpreads(), []
    for truth in truths:
        bench = SimpleNamespace(job=job, pair=lambda *_, t=truth: made_up_pair(rng, t, noise))
        record = record_of("m", pairs=[bench.pair()], count=0, learnt=recent.spreads())
        sampling.sample(bench, record, 0, lambda _: None)
        recent.add(record.pairs)
        results.append(judge_pairs(record.pairs, rule, record.learnt, ["latency"])["latency"])
    return results


@pytest.mark.parametrize("noise", ["normal", "skew", "outliers", "drift", "all"])
@pytest.mark.parametrize("count", [4, 8, 20])
def test_the_interval_holds_the_truth_95_times_in_100(noise, count):
    rng, covered = random.Random(count), 0
    for _ in range(600):
        pairs = [made_up_pair(rng, 1.05, noise) for _ in range(count)]
        result = judge_pairs(pairs, Rule(), None, ["latency"])["latency"]
        covered += result.low <= 1.05 <= result.high
    assert 0.92 <= covered / 600 <= 0.985


@pytest.mark.parametrize(("models", "runs"), [(6, 400), (100, 30), (2000, 3)])
def test_identical_builds_fail_at_most_one_run_in_100(models, runs):
    rng = random.Random(models)
    suites = [run_suite(rng, [1.0] * models, "all") for _ in range(runs)]
    verdicts = [[result.verdict for result in suite] for suite in suites]
    assert sum("regressed" in suite for suite in verdicts) <= runs // 100
    assert sum(suite.count("unchanged") for suite in verdicts) >= 0.97 * models * runs


def test_repeated_looks_alone_do_not_cause_false_alarms():
    """With next to no threshold, only the test stands between noise and `regressed`."""
    rng = random.Random(1)
    suites = [run_suite(rng, [1.0] * 6, "all", threshold=1e-6) for _ in range(100)]
    assert sum(any(each.verdict == "regressed" for each in suite) for suite in suites) <= 1


@pytest.mark.parametrize("noise", ["normal", "all"])
def test_five_percent_is_found_among_unchanged_models(noise):
    results = run_suite(random.Random(5), [1, 1, 1, 1.05] * 150, noise)[3::4]
    assert sum(result.verdict == "regressed" for result in results) >= 0.95 * len(results)
    assert sum(abs(result.ratio - 1.05) <= 0.015 for result in results) >= 0.95 * len(results)


def test_hopeless_noise_is_given_up_before_the_budget_ends():
    rng = random.Random(2)
    rule = for_suite(Rule(gates=("latency",)), 6)

    def wild(*_):
        return Pair(Reading({"latency": 1}), Reading({"latency": math.exp(rng.gauss(0, 0.5))}))

    bench = SimpleNamespace(job=SimpleNamespace(settings=Settings(), rule=rule), pair=wild)
    record = record_of("m", pairs=[wild()])
    sampling.sample(bench, record, 0, lambda _: None)
    assert len(record.pairs) < 40
