import csv
import io
import json
import re
from xml.etree import ElementTree

import pytest
from helpers import ROOT, hostile_comparison, judged, large_comparison, record_of
from hypothesis import given
from hypothesis import strategies as st
from pages import MARKDOWN, Page

import compare
from compare.records.samples import Failure
from compare.report.files import render_all
from compare.report.formats import junit, markdown, terminal
from compare.report.wording import text
from compare.store.folder import RunFolder
from compare.workflows.report import judge

pytestmark = pytest.mark.pure

NODE = "=1+1|<script>alert(1)</script>"
EXAMPLE = ROOT / "reports/example"


def test_users_text_stays_text_in_every_format():
    comparison = hostile_comparison()
    files = dict(render_all(comparison)) | {"terminal": terminal.render(comparison, "run", False)}
    for name, content in files.items():
        assert not re.search(r"[\x00-\x09\x0b-\x1f]", content), name
        if name.endswith(".md"):
            page = Page(MARKDOWN.render(content))
            assert not {"script", "a", "img", "b"} & set(page.tags), name
            assert NODE in page.words, name
            assert "red\\x1b[31m" in page.words, name
        if name.endswith(".csv"):
            cells = [cell for row in csv.reader(io.StringIO(content)) for cell in row]
            assert not [cell for cell in cells if re.match(r"[=+@]", cell)], name
            assert name == "report.csv" or f"'{NODE}" in cells
    assert Page(files["report.html"]).tags.count("script") == 2
    assert "img" not in Page(files["report.html"]).tags
    assert NODE in ElementTree.fromstring(files["junit.xml"]).find(".//failure").text
    assert json.loads(files["report.json"])["models"][0]["nodes"][0]["target"] == [NODE]
    assert NODE in files["nodes.txt"].splitlines()
    assert "red\\x1b[31m" in files["terminal"]


@given(st.text(st.sampled_from("ab1 _*`[]()<>&|\\~#!@:/.w$\n\x1b"), min_size=1))
def test_any_text_comes_back_whole_from_a_markdown_cell(words):
    table = text.markdown_table(["x"], [[text.markdown(words)]], range(0))
    page = Page(MARKDOWN.render(table))
    assert page.tags == ["table", "thead", "tr", "th", "tbody", "tr", "td"]
    assert page.words.strip().removeprefix("x").strip() == text.printable(words).strip()


def test_the_terminal_report_fits_100_columns_and_shows_the_shared_cause():
    long = record_of("模型/" * 30, 25, failures=[], notes=["word " * 200])
    failed = record_of("f", count=0, failures=[Failure("target", "load", "x" * 5000)])
    for comparison in (judged(long, failed, names=("n" * 200, "m")), hostile_comparison()):
        lines = terminal.render(comparison, "run", colour=False).splitlines()
        lines = [line for line in lines if "next: compare-perf" not in line]  # whole, to be copied
        assert max(map(text.width, lines)) <= 100
    report = terminal.render(large_comparison(200), "run", colour=False)
    assert "cause   Op0 (kernel changed) adds a median 20% to 200 of the 200 regressed" in report


@pytest.mark.slow
def test_report_md_fits_a_comment_with_the_verdict_first():
    report = markdown.render(large_comparison(2000, name="<&@" * 60))
    assert len(report.encode()) < 65_536
    assert report.startswith("## Regression found\n\n2,000 of 2,000 models regressed")
    assert report.count("<details>") == report.count("</details>") == 1
    assert report.count("more are in report.html") == 2


def test_junit_fails_exactly_what_fails_the_run():
    records = [
        record_of("slow", 1.2),
        record_of("fine"),
        record_of("crash", count=0, failures=[Failure("target", "load", "boom\x00")]),
        record_of(
            "fixed", count=0, failures=[Failure("ref", "load", "boom", is_caused_by_model=True)]
        ),
    ]
    suite = ElementTree.fromstring(junit.render(judged(*records))).find("testsuite")
    outcomes = {case.get("name"): case[0].tag for case in suite}
    assert outcomes == {
        "slow": "failure",
        "crash": "error",
        "fine": "system-out",
        "fixed": "skipped",
    }
    assert [suite.get(key) for key in ("tests", "failures", "errors")] == ["4", "1", "1"]


def test_the_example_is_what_its_samples_render_to():
    for name, content in render_all(judge(RunFolder(EXAMPLE))):
        assert (EXAMPLE / name).read_text(encoding="utf-8") == content, f"{name}: make example"
    shown = str(compare.load(EXAMPLE)).replace(str(EXAMPLE), "reports/example")
    assert shown in (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_example_holds_no_absolute_path():
    for path in filter(lambda path: path.is_file(), EXAMPLE.rglob("*")):
        assert not re.search(r"""["' ]/(home|root|tmp|usr|work|Users)\b""", path.read_text()), path
