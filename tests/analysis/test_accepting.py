"""`--accept`, and a model's own thresholds."""

import pytest
from helpers import (
    FULL,
    amended,
    judged,
    record_of,
    write,
)

import compare
from compare.records.rule import Rule
from compare.records.samples import Failure, Pair, Reading
from compare.report.formats import terminal

pytestmark = pytest.mark.pure


def accepting(*entries, **changes):
    return amended(Rule(), accept=write("accept.yaml", list(entries)), **changes)


@pytest.mark.parametrize(
    ("entry", "exit_code", "words"),
    [
        ({"up_to": "40%", "reason": "known LRN bug"}, 0, "accepted: known LRN bug"),
        ({"metric": "Throughput", "up_to": "30%"}, 0, "1 accepted: slow"),
        ({"model": "SL*", "expires": "2999-01-01"}, 0, "No new regression"),
        ({"up_to": "20%"}, 1, "past the 20% that is accepted"),
        ({"expires": "2020-01-01"}, 1, "expired on 2020-01-01"),
        ({"metric": "rss"}, 1, "is unused"),
        ({"model": "sloe"}, 1, "no model has that name"),
    ],
)
def test_accept(entry, exit_code, words):
    rule = accepting(
        {"model": "slow", "metric": "latency"} | entry, gate="latency,throughput,geomean"
    )
    result = judged(record_of("slow", 1.3), record_of("fine"), rule=rule)
    slow = result.models[0]
    assert (slow.verdict, slow.accepted, result.exit_code) == (
        "regressed",
        not exit_code,
        exit_code,
    )
    assert words in terminal.render(result, "", colour=False)


def test_a_failure_can_be_accepted():
    broken = record_of("m", count=0, failures=[Failure("target", "load", "no")])
    rule = accepting({"model": "m", "metric": "failure"})
    assert judged(broken, record_of("n"), rule=rule).exit_code == 0
    assert judged(broken, rule=rule).exit_code == 3, "nothing was compared"
    assert judged(broken, rule=accepting({"model": "m", "metric": "latency"})).exit_code == 1


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ({"metric": "latncy"}, "did you mean 'latency'"),
        ({"up_to": "40"}, "as in 3%"),
        ({"expires": "soon"}, "expires: should be a date, written as YYYY-MM-DD, not 'soon'"),
        ({"expires": "01/03/2027"}, "written as YYYY-MM-DD, not '01/03/2027'"),
        ({"expires": "20270301"}, "written as YYYY-MM-DD"),
    ],
)
def test_a_wrong_accept_entry_is_refused(entry, words):
    with pytest.raises(compare.Error, match=words):
        accepting({"model": "m", "metric": "latency"} | entry)


def test_an_accepted_regression_needs_no_reason():
    rule = amended(Rule(), accept=write("a.yaml", "- model: slow\n  metric: latency\n  reason:"))
    assert judged(record_of("slow", 1.3), rule=rule).exit_code == 0


@pytest.mark.parametrize(
    ("accepted", "worse", "exit_code"),
    [
        ("latency", {"latency": 2, "cpu_time": 2, "first_result": 1.5}, 0),
        ("latency", {"latency": 1.2, "cpu_time": 3}, 1),
        ("latency", {"latency": 1.2, "first_result": 4}, 1),
        ("load", {"load": 2, "first_result": 1.9}, 0),
        ("load", {"load": 1.2, "first_result": 4}, 1),
    ],
)
def test_an_entry_covers_as_much_of_a_related_gate_as_it_explains(accepted, worse, exit_code):
    ref = dict.fromkeys(["latency", *worse], 500.0)
    target = {name: 500.0 * worse.get(name, 1) for name in ref}
    record = record_of("m", pairs=[Pair(Reading(ref), Reading(target), FULL)] * 8)
    rule = accepting({"model": "m", "metric": accepted})
    assert judged(record, rule=rule).exit_code == exit_code
