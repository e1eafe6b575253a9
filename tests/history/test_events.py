"""What a history says of stored nights: what holds now comes first, and no red gate is lost."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import record_of
from nights import store

from compare.records.rule import Rule
from compare.records.samples import Failure
from compare.workflows.report import conclude

pytestmark = pytest.mark.pure


@pytest.fixture
def history(cli):
    def run(*options):
        code, out, _ = cli("history", "runs", "-o", "out", *options)
        found = json.loads(Path("out/history.json").read_text())
        assert code == 0
        return found | {"out": " ".join(out.split())}

    return run


def events(found):
    return [
        (e["name"], e["metric"], e["kind"], e["first"], e["current"]) for e in found["findings"]
    ]


def broken(name):
    return record_of(name, count=0, failures=[Failure("target", "load", "no kernel")])


def reading(name, metric, ref, target):
    """A model whose only change is in one more metric."""
    record = record_of(name)
    for pair in record.pairs:
        pair.ref.metrics[metric], pair.target.metrics[metric] = ref, target
    return record


@pytest.mark.parametrize("moving", [False, True])
@pytest.mark.parametrize(
    "metric, before, after",
    [("rss_growth", 0, 200), ("cpu_time", 10, 30), ("first_result", 200, 900)],
)
def test_every_gate_is_followed(history, moving, metric, before, after):
    for night in range(12):
        ref, target = (after if each >= 7 else before for each in (moving * (night - 1), night))
        record = reading("m", metric, ref, target)
        conclude(store(night, f"r{night - 1}" if moving else "base", {}, [record]))
    found = history()
    assert events(found) == [("m", metric, "step", 7, True)]
    if metric == "rss_growth":
        assert (found["findings"][0]["difference"], "+200 MiB per" in found["out"]) == (200, True)


def test_a_gated_count_is_followed_by_its_own_threshold(history):
    rule = Rule(gates=("executed_nodes",), named_gates=("executed_nodes",))
    for night in range(6):
        record = reading("m", "executed_nodes", 500, 500 + (night >= 3))
        conclude(store(night, "base", {}, [record], rule=rule))
    assert events(history()) == [("m", "executed_nodes", "step", 3, True)]


def test_a_red_night_that_no_finding_explains_is_still_said(history):
    for night in range(10):
        conclude(store(night, "base", {"m": 1.2 if night == 4 else 1, "always": 1.1}))
    found = history("--threshold", "15%")
    assert events(found) == [("always", None, "gate", 0, True), ("m", None, "gate", 4, False)]
    assert "failed a gate at r4, on 2026-01-05: latency" in found["out"]


def test_what_is_over_comes_last_and_stays_out_of_the_headline(history):
    for night in range(12):
        ratios = {"reverted": 1.9 if 4 <= night < 8 else 1, "flat": 1}
        conclude(
            store(night, "base", {}, list(map(broken, ratios)))
            if night == 1
            else store(night, "base", ratios)
        )
    assert history()["summary"] == (
        "Nothing is worse or broken in the last run. Earlier, and now over: 1 got worse, 2 failed."
    )
    conclude(store(12, "base", {"reverted": 1, "flat": 1.1}))
    found = history()
    assert events(found)[0] == ("flat", "latency", "last run", 12, True)
    assert "at r4, on 2026-01-05; it was undone by r8" in found["out"]


@pytest.mark.parametrize("began, kind", [(0, "standing"), (3, "step")])
def test_a_model_that_recovered_in_part_is_still_worse(history, began, kind):
    for night in range(12):
        conclude(store(night, "base", {"m": 1 if night < began else 1.4 if night < 7 else 1.25}))
    found = history()
    assert events(found) == [("m", "latency", kind, began, True), ("m", "latency", "step", 7, True)]
    assert "it is now +25.0% against the first ref" in found["findings"][0]["words"]
    assert found["summary"].startswith("1 of 1 model stayed worse")


@pytest.mark.parametrize(
    "ref_of, when",
    [
        (lambda night: "base", "after r4 (2026-01-05) and by r8"),
        (
            lambda night: f"r{4 if 5 <= night <= 8 else night - 1}",
            "after r4 (2026-01-05) and by r8",
        ),
        (lambda night: f"r{night - 1}", "at r8"),
    ],
)
def test_a_step_after_failed_nights_names_every_commit_that_can_hold_it(history, ref_of, when):
    for night in range(12):
        is_slow = night == 8 or (night > 8 and ref_of(night) == "base")
        record = broken("m") if 5 <= night < 8 else record_of("m", 1.2 if is_slow else 1)
        conclude(store(night, ref_of(night), {}, [record]))
    step, failure = history()["findings"]
    assert (when in step["words"], failure["kind"]) == (True, "failed")


@pytest.mark.parametrize("old_id", ["new-0", "old-0"])
def test_a_model_whose_name_changed_is_one_model(history, old_id):
    for night in range(8):
        record = record_of("new", 1.2 if night >= 2 else 1)
        record = replace(record, name="old", id=old_id) if night < 4 else record
        conclude(store(night, "base", {}, [record]))
    found = history()
    assert events(found) == [("new", "latency", "step", 2, True)]
    assert found["summary"].startswith("1 of 1 model ")
    assert f"runs/97/report.html#model={old_id}" in Path("out/history.html").read_text()


def test_another_model_that_replaces_one_is_not_taken_for_it(history):
    for night in range(8):
        conclude(store(night, "base", {"old" if night < 4 else "new": 1}))
    assert events(history()) == [("old", None, "gap", 4, True)]


def test_a_model_that_no_longer_loads_has_no_figure_for_now_and_links_to_where_that_began(history):
    for night in range(10):
        conclude(store(night, "base", {}, [broken("m") if night >= 4 else record_of("m")]))
    out, page = history()["out"], Path("out/history.html").read_text()
    assert ("last measured" in out, "runs/95/report.html" in out) == (True, True)
    assert ("last measured at r3 (2026-01-04)" in page, "now +" in page) == (True, False)


def test_a_folder_that_lost_its_run_json_is_read_or_named(history):
    for night in range(4):
        conclude(store(night, "base", {"m": 1}))
    for lost in ("runs/99/run.json", "runs/98/run.json", "runs/98/report.json"):
        Path(lost).unlink()
    found = history()
    assert (len(found["runs"]), ["runs/98" in note for note in found["notes"]]) == (3, [True])


def test_links_go_through_a_symbolic_link_to_the_nights(history):
    for night in range(2):
        conclude(store(night, "base", {"m": 1.3}))
    Path("runs").symlink_to(shutil.move("runs", "elsewhere"))
    history()
    page = Path("out/history.html").read_text()
    assert ('href="../runs/98/report.html#' in page, "elsewhere" in page) == (True, False)
