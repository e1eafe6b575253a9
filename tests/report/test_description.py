"""What a result says, and that every format says it."""

import csv
import io
import json
import re
from xml.etree import ElementTree

import pytest
from helpers import app_log, judged, record_of, write
from outcomes import LONG, NODE, every_outcome, outputs
from pages import MARKDOWN, Page

from compare.report.files import render_all
from compare.report.formats import github, terminal
from compare.report.wording import closing, text
from compare.report.wording.description import describe

pytestmark = pytest.mark.pure

OF_MODELS = [
    "not checked: outputs: the target's output 'y' is 0.01 from the ref's",
    "the ref was not checked against itself",
    "regressed (outputs)",
    "outputs differ",
    "outputs are inconclusive; worst error 0.16",
    "regressed (rss)",
    "rss: 200 MiB -> 300 MiB",
    "load 100 ms -> 100 ms, rss 40.0 MiB -> 42.9 MiB, outputs match",
    "latency_min is worse, and is not gated",
    "its own thresholds: latency 50%, throughput 50%",
    "a deeper model",
    "latency is between",
    f"MatMul {NODE.format(0)}: 500 us -> 900 us",
    "and 7 more, +2.80 ms in all",
    "the target failed at load: no kernel for Foo",
    "both sides failed at load",
    "the ref failed at load",
    "this host lacks avx512",
    "slow -o repro-slow-0",
    "broken -o repro-broken-0",
    "more --max-pairs",
    LONG.format(128),
    LONG.format(256),
]
OF_THE_RUN = [
    "1 not fully checked: unchecked (outputs).",
    "outputs of faster: `check_outputs` is false",
    "fast_and_wrong (outputs)",
    "Outputs differ: fast_and_wrong. Outputs undecided: rounded. Outputs match in 10 models.",
    "suspect (latency +54",
    "latency 3%, throughput 3%, load 10% and 5 ms, rss 5% and 5 MiB, outputs",
]


def strings(value):
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [each for item in items for each in strings(item)]
    return [str(value)]


def as_read(comparison):
    """Each format's text, as its reader sees it."""
    files = dict(render_all(comparison))
    report, page = json.loads(files["report.json"]), files["report.html"]
    data = json.loads(re.search(r'id="data">(.*)</script>', page)[1])
    junit = ElementTree.fromstring(files["junit.xml"]).iter()
    verdicts = [f"{each['verdict']} ({', '.join(each['because'])})" for each in report["models"]]
    rows = list(csv.DictReader(io.StringIO(files["report.csv"])))
    found = {
        "terminal": [terminal.render(comparison, ".", colour=False, verbose=True)],
        "markdown": [Page(MARKDOWN.render(files["report.md"])).words],
        "html": [Page(page.partition("<script")[0]).words, *strings(data)],
        "junit": [words for e in junit for words in (e.text or "", *e.attrib.values())],
        "json": strings(report) + verdicts,
        "csv": strings(rows) + [f"{row['verdict']} ({row['because']})" for row in rows],
    }
    return {name: " ".join(" ".join(each).split()) for name, each in found.items()}


@pytest.mark.parametrize("name", ["terminal", "markdown", "html", "junit", "json", "csv"])
def test_every_fact_is_in_every_format(name):
    comparison = every_outcome()
    said, read = describe(comparison), as_read(comparison)[name]
    facts = [*OF_MODELS, *(words for row in said.rows for words in (row.name, *row.said))]
    if name != "csv":  # it has only a row for each model
        facts += [*OF_THE_RUN, said.closing, *(words for _, words in said.setting + said.findings)]
    if name not in ("csv", "json"):  # they have the figures themselves
        facts += ["+2.90 MiB~", "too small an amount to count", "%?"]
    assert len({row.kind for row in said.rows}) == 9
    assert [fact for fact in facts if fact not in read] == []


def test_an_annotation_has_all_of_its_models_facts():
    comparison = every_outcome()
    annotations = github.annotations(comparison).replace("%25", "%")
    attention = [row for row in describe(comparison).rows if row.needs_attention]
    assert len(attention) == 11
    assert [words for row in attention for words in row.said if words not in annotations] == []


def test_a_gain_in_the_geomean_does_not_outshout_wrong_answers():
    wrong = record_of("m", 0.308, outputs=outputs(0.5))
    report = terminal.render(judged(wrong, record_of("n", 0.5)), "run", colour=False)
    assert "improved (latency only)" in report
    assert "geomean" not in terminal.render(judged(wrong), "run", colour=False)


def test_an_unproven_slowdown_never_closes_with_none_found(cli):
    write("a.log", app_log(2)), write("b.log", app_log(3.08))
    code, out, _ = cli("import", "--ref", "a.log", "--target", "b.log")
    assert (code, "No regression" in out, "(latency +54.0%)" in out) == (4, False, True)
    assert "next: import more logs" in out
    assert closing.summary(judged(record_of("m", 1.035, spread=0.04, count=15))).startswith(
        "No regression proven"
    )


def test_the_next_step_is_a_command_that_no_name_can_break():
    comparison = judged(record_of("a b; rm -rf $HOME", 1.4))
    assert "next: compare-perf repro 'my run' abrmrfHOME-0 -o" in terminal.render(
        comparison, "my run", False
    )


@pytest.mark.parametrize("columns", [45, 60, 80, 100, 200])
def test_the_terminal_keeps_names_and_figures_whole_at_any_width(monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    report = terminal.render(every_outcome(), "run", colour=False)
    lines = [line for line in report.splitlines() if "compare-perf repro" not in line]
    assert max(map(text.width, lines)) <= columns
    assert not [line for line in lines if re.match(r"\s*(ms|us|MiB|\.\.|->)( |,|$)", line)]
    unbroken = "".join(report.split())
    for whole in (LONG.format(128), LONG.format(256), *map(NODE.format, range(3))):
        assert whole in unbroken
    assert re.search(r"\+39\.\d% \.\. \+40\.\d%", report)
    assert (columns < 200) or f"\n{LONG.format(128)}  " in report


def test_a_long_suite_prints_what_needs_attention_and_counts_the_rest():
    records = [record_of(f"fine{index}", 1 if index else 0.5) for index in range(40)]
    report = terminal.render(judged(record_of("slow", 1.4), *records), "run", colour=False)
    assert ("fine" in report, "\nslow " in report) == (False, True)
    assert "40 need no attention, and are in report.html: 39 unchanged, 1 improved" in report
