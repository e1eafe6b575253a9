import numpy as np
import pytest
from helpers import FULL, judged, notes_on, pairs_of, record_of
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from compare.measure.readings import Observed, make_pair
from compare.records.jobs import Model
from compare.records.rule import Rule
from compare.records.samples import Failure, Pair, Reading
from compare.stats import intervals
from compare.stats.rule import judge_pairs

pytestmark = pytest.mark.pure


def result(ratios, metric="latency", rule=None, **kind):
    return judge_pairs(pairs_of(ratios, metric, **kind), rule or Rule())[metric]


@pytest.mark.parametrize("count", [4, 6, 11, 40])
def test_the_estimate_is_scipys_trimmed_mean_with_yuens_error(count):
    logs = np.random.default_rng(count).standard_t(3, count) / 50
    ours = intervals.trimmed_mean(list(logs))
    theirs = stats.ttest_ind(logs, np.zeros(count), equal_var=False, trim=0.2)
    assert ours.change == pytest.approx(stats.trim_mean(logs, 0.2))
    assert ours.change / ours.error == pytest.approx(theirs.statistic)
    assert 2 * intervals.p_value(ours) == pytest.approx(theirs.pvalue)


@pytest.mark.parametrize(
    ("ratios", "metric", "verdict"),
    [
        ([1.20, 1.21, 1.19, 1.20, 1.2], "latency", "regressed"),
        ([0.80, 0.81, 0.79, 0.80, 0.8], "latency", "improved"),
        ([0.80, 0.81, 0.79] * 2, "throughput", "regressed"),
        ([1.02, 1.021, 1.019, 1.02], "latency", "unchanged"),
        ([0.95, 1.05, 0.97, 1.04], "latency", "inconclusive"),
        ([1.5], "latency", "inconclusive"),
        ([1.0, 1.001, 0.999, 1.0, 1.72, 1.0], "latency", "inconclusive"),
        ([1.0, 1.001, 0.999] * 7 + [1.72], "latency", "unchanged"),
        ([1.0, 1.001, 0.999], "latency", "inconclusive"),
        ([70, 96, 130], "latency", "regressed"),
        ([70, 96, 130], "latency_p95", "inconclusive"),
    ],
)
def test_verdicts(ratios, metric, verdict):
    assert result(ratios, metric).verdict == verdict


def test_a_larger_suite_needs_more_proof():
    ratios = [1.10, 1.12, 1.09, 1.11, 1.10, 1.11]
    assert result(ratios, rule=Rule(models=6)).verdict == "regressed"
    undecided = result(ratios, rule=Rule(models=1000))
    assert (undecided.verdict, undecided.state) == ("inconclusive", "suspect")


def test_small_absolute_changes_do_not_count():
    assert result([1.4] * 6, "load", ref=10).verdict == "unchanged"
    assert result([1.4] * 6, "load", ref=20).verdict == "regressed"
    assert result([1.09] * 12, "rss", ref=50).verdict == "unchanged"


@pytest.mark.parametrize("metric", ["rss", "latency", "load"])
def test_four_pairs_that_fell_on_one_side_of_a_two_valued_reading_convict_nobody(metric):
    assert result([1100 / 829] * 4, metric, ref=829).verdict == "inconclusive"


@pytest.mark.parametrize("kind", [{"fresh": False}, {"loading": "sliced"}])
def test_only_plain_fresh_loads_convict(kind):
    assert result([2.0] * 8, "load", ref=100, **kind).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("sliced", "plain", "stands"),
    [
        ([1.40, 1.42, 1.39], [0.7, 0.8, 0.85, 0.9, 0.95, 1.0, 1.2, 1.4], True),
        ([1.40, 1.42, 1.39], [0.99, 1.0, 1.01, 1.0], False),
        ([1.3] * 4, [1.0, 1.6, 1.1, 1.5], True),
        ([1.6], [0.9, 0.95, 1.0, 1.05, 1.1] * 2, False),
    ],
)
def test_sliced_loads_that_agree_are_not_outvoted_by_rough_plain_ones(sliced, plain, stands):
    pairs = pairs_of(sliced, "load", ref=100, loading="sliced") + pairs_of(plain, "load", ref=100)
    assert judge_pairs(pairs, Rule())["load"].state == ("suspect" if stands else "passed")


def test_forks_can_suspect_rss_and_only_fresh_processes_settle_it():
    forks = pairs_of([1.2] * 5, "rss", ref=100, fresh=False)
    suspected = judge_pairs(forks, Rule())["rss"]
    assert (suspected.verdict, suspected.leans_worse) == ("inconclusive", True)
    for ratio, verdict in ((1.0, "unchanged"), (1.2, "regressed")):
        fresh = pairs_of([ratio] * 6, "rss", ref=100)
        assert judge_pairs(forks + fresh, Rule())["rss"].verdict == verdict


def test_a_count_of_zero_has_no_ratio():
    faults = result([0.0, 1.0, 0.0, 2.0], "page_faults")
    assert (faults.ratio, faults.low, faults.target) == (None, None, 7.5)


@pytest.mark.parametrize(
    ("ratios", "state"),
    [
        ([1.0], "not made"),
        ([1.035], "not made"),
        ([1.5], "suspect"),
        ([1.0, 1.0], "suspect"),
        ([1.0, 1.0, 1.0], "suspect"),
        ([1.0] * 4, "passed"),
        ([0.95, 1.05] * 6, "undecided"),
        ([0.85, 1.15] * 4, "suspect"),
        ([1.05, 1.051, 1.049, 1.05], "suspect"),
    ],
)
def test_a_pass_takes_enough_pairs_to_rule_out_a_gross_change(ratios, state):
    assert result(ratios).state == state


@given(
    st.lists(st.floats(-1, 1), min_size=2, max_size=20),
    st.sampled_from([0.8, 0.97, 1.0, 1.02, 1.04, 1.18]),
    st.sampled_from([0.002, 0.02, 0.1]),
    st.sampled_from([1, 100]),
)
def test_the_verdict_can_be_read_off_the_printed_interval(noise, ratio, spread, models):
    found = result([ratio * (1 + spread * each) for each in noise], rule=Rule(models=models))
    verdict = "unchanged" if found.low >= 0.97 and found.high <= 1.03 else "inconclusive"
    if found.ratio > 1.03 and found.low > 1:
        verdict = "regressed"
    if found.ratio < 0.97 and found.high < 1:
        verdict = "improved"
    assert found.verdict == verdict
    if verdict == "inconclusive" and found.high >= 1.09:
        assert found.state == "suspect"


def test_one_model_with_a_single_reading_leaves_the_geomean_its_interval():
    slower = [record_of(f"m{index}", 1.22) for index in range(8)]
    mean = judged(*slower, record_of("once", count=1)).geomean["latency"]
    assert (mean.verdict, mean.low > 1.15, mean.high < 1.25) == ("regressed", True, True)


@pytest.mark.parametrize(
    ("latency", "cpu", "exit_code"), [(0.55, 2.0, 0), (0.9, 2.0, 1), (1.0, 1.4, 1), (1.0, 1.1, 0)]
)
def test_more_cpu_time_is_no_regression_if_it_buys_a_like_gain(latency, cpu, exit_code):
    pair = Pair(
        Reading({"latency": 10, "cpu_time": 10}),
        Reading({"latency": 10 * latency, "cpu_time": 10 * cpu}),
        FULL,
    )
    assert judged(record_of("m", pairs=[pair] * 8)).exit_code == exit_code


def test_a_pair_reads_within_rounds_so_that_drift_cancels():
    speeds = [1, 1, 3, 3, 1.5, 1.5]
    ref, target = ([ms * speed for speed in speeds] for ms in (10, 11))
    target[0] = 90
    sides = {
        role: Observed(
            {}, 6, [{"call_ms": [t], "warm_call_ms": [t], "wall_ms": [t]} for t in times]
        )
        for role, times in (("ref", ref), ("target", target))
    }
    results = judge_pairs([make_pair(sides, FULL)], Rule())
    assert results["latency"].ratio == pytest.approx(1.1)
    assert results["throughput"].ratio == pytest.approx(sum(ref) / sum(target), rel=1e-5)


@given(st.lists(st.floats(0.2, 5), min_size=2, max_size=40))
def test_swapping_the_sides_inverts_the_ratio(ratios):
    forward, backward = result(ratios), result([1 / ratio for ratio in ratios])
    assert forward.low <= forward.ratio <= forward.high
    assert forward.ratio * backward.ratio == pytest.approx(1)
    assert forward.target == pytest.approx(forward.ref * forward.ratio)


def failed(*sides, count=0):
    return record_of(
        "f" + "".join(sides), count=count, failures=[Failure(s, "load", "x") for s in sides]
    )


SUSPECT = record_of("suspect", 1.2, spread=0.08, count=4)
REMOVED = record_of("a", count=0, models={"ref": Model("m")})
FIXED = record_of(
    "fixed", count=0, failures=[Failure("ref", "load", "no", is_caused_by_model=True)]
)
UNDECIDED = record_of("undecided", 1.0, spread=0.07, count=15)


@pytest.mark.parametrize(
    ("records", "verdicts", "exit_code"),
    [
        ([record_of("a"), record_of("b", 0.8)], ["unchanged", "improved"], 0),
        ([record_of("a"), record_of("b", 1.2)], ["regressed", "unchanged"], 1),
        ([failed("target")], ["failed"], 1),
        ([failed("ref")], ["failed"], 3),
        ([FIXED], ["fixed"], 3),
        ([FIXED, record_of("b")], ["unchanged", "fixed"], 0),
        ([failed("ref", count=2)], ["failed"], 3),
        ([failed("ref", "target"), SUSPECT], ["failed", "inconclusive"], 3),
        ([failed("ref", "target"), record_of("b", 1.2)], ["regressed", "failed"], 1),
        ([SUSPECT], ["inconclusive"], 4),
        ([UNDECIDED], ["inconclusive"], 0),
        ([REMOVED], ["removed"], 3),
        ([record_of("b"), REMOVED], ["unchanged", "removed"], 0),
    ],
)
def test_exit_codes(records, verdicts, exit_code):
    comparison = judged(*records)
    assert ([m.verdict for m in comparison.models], comparison.exit_code) == (verdicts, exit_code)


def test_strict_and_gates():
    assert judged(UNDECIDED, rule=Rule(strict=True)).exit_code == 4
    assert judged(record_of("b", 1.2), rule=Rule(gates=("rss",))).exit_code == 0


def test_the_geomean_covers_the_measured_models_and_can_gate():
    mean = judged(record_of("a", 2), record_of("b", 0.5), failed("target")).geomean["latency"]
    assert (mean.ratio, mean.count, mean.verdict) == (pytest.approx(1, abs=1e-4), 2, "unchanged")
    blurred = [record_of(f"m{index}", 1.035, spread=0.035, count=15) for index in range(40)]
    assert judged(*blurred, rule=Rule(gates=("latency",))).exit_code == 0
    assert judged(*blurred, rule=Rule(gates=("latency", "geomean"))).exit_code == 1


def test_a_slow_mode_is_not_trimmed_away():
    comparison = judged(record_of("a", pairs=pairs_of([1.0] * 10 + [10, 10.2])))
    assert comparison.exit_code == 4
    assert "latency was far worse in 2 of 12 pairs, by about" in " ".join(notes_on(comparison))


def peaks(refs, targets):
    pairs = [
        Pair(Reading({"rss": ref}), Reading({"rss": target}), FULL)
        for ref, target in zip(refs, targets, strict=True)
    ]
    return judge_pairs(pairs, Rule())["rss"]


def test_a_peak_that_takes_either_of_two_values_goes_by_the_lower_one():
    """ONNX Runtime's peak on one 650 MB model is 829 or 1,100 MiB, by where the heap lies."""
    refs = [829, 829, 1100, 829] * 4
    by_luck = peaks(refs, [1100, 829, 829, 1100] * 4)
    assert (by_luck.verdict, by_luck.ratio) == ("unchanged", 1)
    assert peaks(refs, [950, 1265, 950, 950] * 4).state != "passed"
    # The ref was unlucky throughout, and a target that needs 28% more was lucky once.
    assert peaks([1100] * 4, [1408, 1408, 1061, 1408]).state == "suspect"
    assert peaks([829] * 16, [829, 829, 829, 8290] * 4).state == "suspect"


def test_a_rough_reading_is_not_cleared_for_landing_under_a_calls_floor():
    pairs = pairs_of([0.8, 1.0, 1.25], ref=0.6, through_binding=True)
    assert judge_pairs(pairs, Rule())["latency"].verdict == "inconclusive"


def test_a_gain_needs_less_proof_than_a_regression_in_a_large_suite():
    rule, ratios = Rule().for_suite(1000), [1.2, 1.21, 1.22, 1.23, 1.21]
    assert result(ratios, "latency", rule).verdict == "inconclusive"
    assert result([1 / each for each in ratios], "latency", rule).verdict == "improved"
