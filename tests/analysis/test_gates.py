"""Any metric can gate, and a gate that was named has to yield something."""

from dataclasses import replace

import pytest
from helpers import (
    FULL,
    app_log,
    judged,
    pairs_of,
    record_of,
    rule_of,
    write,
)

from compare.records.metrics import METRICS
from compare.records.samples import Pair, Reading
from compare.report.formats import terminal
from compare.report.wording.description import describe
from compare.stats.rule import judge_pairs

pytestmark = pytest.mark.pure


def with_metric(name, ref, target, count=6):
    def reading(value):
        return Reading({"latency": 10.0} | {name: value}, through_binding=True)

    pair = Pair(reading(ref), reading(target), replace(FULL, calls=300))
    return record_of("m", pairs=[pair] * count)


@pytest.mark.parametrize("name", [name for name in METRICS if not METRICS[name].is_exact])
def test_every_metric_gates_when_asked_and_is_named_when_not(name):
    worse, fine = (1000 * factor ** METRICS[name].sign for factor in (2, 1))
    rule = rule_of(gate=name)
    assert judged(with_metric(name, 1000, worse), rule=rule).exit_code == 1
    assert judged(with_metric(name, 1000, fine), rule=rule).exit_code == 0
    ungated = judged(with_metric(name, 1000, worse), rule=replace(rule, gates=(), named_gates=()))
    said = " ".join(terminal.render(ungated, "", colour=False).split())
    assert (ungated.models[0].exit_code, f"--gate +{name}" in said) == (0, True)


def test_a_count_that_rises_from_zero_gates_too():
    rule = rule_of(gate="page_faults")
    assert judged(with_metric("page_faults", 0, 500), rule=rule).exit_code == 1
    assert judged(with_metric("page_faults", 0, 0.2), rule=rule).exit_code == 0


@pytest.mark.parametrize(
    ("gate", "exit_code", "idle"),
    [
        ("latency_p99", 3, ["latency_p99"]),
        ("+latency_p99", 3, ["latency_p99"]),
        ("outputs,geomean", 3, ["outputs"]),
        ("latency,cpu_time", 3, ["cpu_time"]),
        (None, 0, []),
    ],
)
def test_a_named_gate_that_nothing_yields(gate, exit_code, idle):
    comparison = judged(record_of("m"), rule=rule_of(gate=gate))
    assert (comparison.exit_code, [each.name for each in comparison.gaps("idle gate")]) == (
        exit_code,
        idle,
    )
    said = terminal.render(comparison, "", colour=False)
    assert all(f"--gate {name}: no model gave it" in said for name in idle)


def test_a_stand_in_yields_for_the_main_metric():
    record = record_of("m", pairs=pairs_of([1.0] * 4, "latency_avg"))
    assert judged(record, rule=rule_of(gate="latency")).exit_code == 0


def test_a_tool_has_no_binding_and_so_no_such_floor():
    pairs = pairs_of([1.5] * 6, ref=0.001)
    assert judge_pairs(pairs, rule_of())["latency"].verdict == "regressed"


def test_imported_logs_cannot_pass_on_a_gate_that_they_lack(cli):
    logs = ["--ref", write("a.log", app_log(2)), "--target", write("b.log", app_log(2))]
    code, out, _ = cli("import", *logs, "--gate", "rss_growth")
    assert (code, "Not checked: rss_growth." in out) == (3, True)


def test_noisy_confirming_loads_do_not_clear_what_screening_found():
    screened = pairs_of([1.2] * 6, "load", ref=100, fresh=False, loading="sliced")
    rule = rule_of()
    for ratios, leans_worse in (([0.8, 1.3, 0.9, 1.1], True), ([1.0, 1.01, 0.99, 1.0], False)):
        result = judge_pairs(screened + pairs_of(ratios, "load", ref=100), rule)["load"]
        assert result.leans_worse == leans_worse


def test_rss_counts_only_pairs_that_took_turns():
    pairs = pairs_of([1.15] * 5, "rss", ref=100) + pairs_of([1.0] * 9, "rss", ref=100, timed=False)
    assert judge_pairs(pairs, rule_of())["rss"].ratio == pytest.approx(1.15)


def test_lost_throughput_is_named_beside_another_gate_in_throughput_mode():
    ref, target = (
        Reading({"throughput": 100.0, "rss": 200.0}),
        Reading({"throughput": 60.0, "rss": 400.0}),
    )
    record = replace(record_of("m"), pairs=[Pair(ref, target, FULL)] * 9)
    (row,) = describe(judged(record, rule=rule_of("throughput"))).rows
    assert row.verdict == "regressed (throughput, rss)"
