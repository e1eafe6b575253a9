"""report.html in a real browser."""

import shutil

import pytest
from helpers import hostile_comparison, judged, large_comparison, record_of, write
from playwright.sync_api import sync_playwright

from compare.records.samples import Failure
from compare.report import html

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a comparison's page. Any console message, error, dialog or request fails the test."""
    page, events = browser.new_page(), []
    path = tmp_path / "report.html"
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(str(what)))
    page.on("request", lambda sent: sent.url == path.as_uri() or events.append(sent.url))

    def open_page(comparison):
        page.goto(write(path, html.render(comparison)).as_uri())
        return page

    yield open_page
    page.close()
    assert events == []


def shown(page):
    return page.locator("#models > tr[data-kind]:not([hidden]) > th").all_text_contents()


def test_sorting_and_filtering(opened):
    crash = record_of("crash", count=0, failures=[Failure("target", "load", "boom")])
    page = opened(judged(record_of("m10", 0.5), record_of("m9", 12), record_of("m2", 2), crash))
    assert shown(page) == ["m9", "m2", "crash", "m10"]
    for heading, order in [
        ("model", ["crash", "m2", "m9", "m10"]),
        ("latency", ["m9", "m2", "m10", "crash"]),
        ("latency", ["m10", "m2", "m9", "crash"]),
    ]:
        page.get_by_role("button", name=heading).click()
        assert shown(page) == order
    page.fill("#filter", "M1")
    assert (shown(page), page.inner_text("#shown")) == (["m10"], "1 of 4 models")
    page.fill("#filter", "")
    page.select_option("#verdict", "regressed")
    assert shown(page) == ["m2", "m9"]


def test_details_show_samples_and_nodes_as_text(opened):
    page = opened(hostile_comparison())
    assert page.locator(".samples circle").count() == page.locator(".samples rect").count() == 6
    assert "=1+1|<script>alert(1)</script>" in page.inner_text(".bars")
    page.get_by_role("button", name="@team").click()
    assert "=cmd() [link]" in page.locator(".details").nth(1).inner_text()
    assert page.locator("img").count() == 0
    page.fill("#filter", "alert(1)")
    assert shown(page) == ["red\\x1b[31m"]


def test_the_dark_scheme_swaps_page_and_ink(opened):
    page, colours = opened(judged(record_of("a"))), []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert colours == ["rgb(255, 255, 255)", "rgb(20, 24, 29)"]


@pytest.mark.slow
def test_2000_models(opened, tmp_path):
    page = opened(large_comparison(2000))
    assert (tmp_path / "report.html").stat().st_size < 10_000_000
    page.fill("#filter", "1999model")
    assert shown(page) == ["1999model"]
