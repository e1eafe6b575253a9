"""report.html, overview.html and history.html in a real browser."""

import itertools
import re
import shutil
from pathlib import Path

import pytest
from helpers import app_log, hostile_comparison, judged, large_comparison, record_of, write
from nights import eventful_nights
from outcomes import NODE, every_outcome, with_metric
from playwright.sync_api import expect, sync_playwright

from compare.analysis.overview import overview_of
from compare.records.overview import Column
from compare.records.rule import Rule
from compare.records.samples import Failure
from compare.report.commands.overview import render_all as overview_files
from compare.report.files import render_all
from compare.report.formats import html

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a comparison or a file. A console message, error, dialog or request fails the test."""
    page, events = browser.new_page(), []
    path = tmp_path / "report.html"
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(str(what)))
    page.on(
        "request", lambda sent: sent.url.startswith(tmp_path.as_uri()) or events.append(sent.url)
    )

    def open_page(comparison, address=""):
        if isinstance(comparison, Path):
            page.goto(comparison.absolute().as_uri() + address)
        else:
            for name, content in render_all(comparison):
                write(tmp_path / name, content)
            page.goto(path.as_uri() + address)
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


def test_the_table_reads_without_scripts(browser):
    write("report.html", dict(render_all(judged(record_of("m", 2))))["report.html"])
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(Path("report.html").absolute().as_uri())
        assert page.is_visible("#models .verdict")
        assert not page.is_visible("#filter")


def test_details_show_samples_and_nodes_as_text(opened):
    page = opened(hostile_comparison())
    assert page.locator(".samples circle").count() == page.locator(".samples rect").count() == 9
    assert "=1+1|<script>alert(1)</script>" in page.inner_text(".bars")
    page.get_by_role("button", name="@team").click()
    assert "=cmd() [link]" in page.locator(".details").nth(1).inner_text()
    assert page.locator("img").count() == 0
    page.fill("#filter", "alert(1)")
    assert shown(page) == ["red\\x1b[31m"]


def opened_models(page):
    return page.locator('#models [aria-expanded="true"]').all_text_contents()


def test_a_model_a_filter_and_a_sort_are_in_the_address_and_survive_back_and_reload(opened):
    page = opened(every_outcome())
    everything = shown(page)
    page.locator("#filter").press_sequentially("fa")
    page.get_by_role("button", name="model", exact=True).click()
    page.get_by_role("button", name="faster").click()
    assert page.url.endswith("#filter=fa&sort=model&model=faster-0")
    for leave_and_return in (page.reload, lambda: (page.goto("about:blank"), page.go_back())):
        leave_and_return()
        assert (shown(page), opened_models(page)) == (
            ["fast_and_wrong", "faster", "fat"],
            ["faster"],
        )
        assert page.input_value("#filter") == "fa"
    page.go_back(), page.go_back()
    expect(page.locator("[aria-sort]")).to_have_count(0)
    assert shown(page) == ["fat", "fast_and_wrong", "faster"]
    page.go_back()
    expect(page.locator("#filter")).to_have_value("")
    assert shown(page) == everything


def test_links_lead_to_a_model_and_to_its_files(opened, tmp_path):
    page = opened(every_outcome(), "#model=mended-0")
    assert opened_models(page) == ["mended"]
    expect(page.get_by_role("button", name="mended")).to_be_in_viewport()
    page.get_by_role("link", name="slow", exact=True).click()
    expect(page.get_by_role("button", name="slow")).to_have_attribute("aria-expanded", "true")
    files = page.locator('a:not([href^="#"])').evaluate_all(
        "all => all.map(a => a.getAttribute('href'))"
    )
    assert [name for name in files if not (tmp_path / name).is_file()] == ["samples/slow-0.json"]
    assert {"report.md", "nodes/slow-0.md", "nodes/slow-0.csv"} <= set(files)


def test_every_node_can_be_found_and_read_as_text(opened):
    page = opened(every_outcome())
    page.get_by_text("Node diff: all 11 rows").click()
    rows = page.locator(".diff tbody tr")
    assert rows.count() == 11
    for words in ("500 µs", "900 µs", "+80.0% (", "jit_matmul", "regressed"):
        assert words in rows.first.inner_text()
    for words, name in (("conv", "Conv stem"), ("layer.9/", NODE.format(9))):
        page.fill("#filter", words)
        assert (shown(page), rows.count(), name in rows.inner_text()) == (["slow"], 1, True)


def test_undecided_cells_are_marked_and_the_legend_comes_first(opened):
    page = opened(every_outcome())
    assert "?" in page.locator('[id="model=noisy-0"] .main').inner_text()
    assert "40.0 MiB → 42.9 MiB" in page.locator('[id="model=small-0"]').inner_text()
    legend, table = (page.locator(each).bounding_box() for each in (".legend", "#table"))
    assert (legend["y"] < table["y"], "? past its threshold" in page.inner_text(".legend")) == (
        True,
        True,
    )


def test_the_keyboard_opens_a_model_and_never_hides_the_focus(opened):
    page = opened(judged(*(record_of(f"m{index:02}") for index in range(60))))
    page.get_by_role("button", name="m59").focus()
    for key, wanted in (("Enter", ["m59"]), ("Space", [])):
        page.keyboard.press(key)
        assert opened_models(page) == wanted
    for _ in range(40):
        page.keyboard.press("Shift+Tab")
        header, focus = (page.locator(each).first.bounding_box() for each in ("thead th", ":focus"))
        assert focus["y"] >= header["y"] + header["height"]


def is_within_the_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_phone_shows_the_change_the_verdict_and_the_node_without_scrolling(opened):
    page = opened(every_outcome())
    page.set_viewport_size({"width": 390, "height": 844})
    page.get_by_text("Node diff: all 11 rows").click()
    assert is_within_the_width(page)
    for part in (".main", ".verdict", ".verdict small"):
        box = page.locator(f'[id="model=slow-0"] {part}').bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 390
    page.evaluate("scrollTo(0, 0)")
    first = page.locator(".findings li").first
    expect(first).to_be_in_viewport(ratio=1)
    assert all(words in first.inner_text() for words in ("regressed", "+40.0%", NODE.format(0)))


@pytest.mark.parametrize("width", [980, 1180, 1600])
def test_a_wider_screen_holds_the_whole_table_and_no_label_of_the_axis_overlaps(opened, width):
    page = opened(every_outcome())
    page.set_viewport_size({"width": width, "height": 800})
    assert is_within_the_width(page)
    boxes = page.eval_on_selector_all(
        ".axis text", "all => all.map(e => e.getBoundingClientRect())"
    )
    spans = sorted((box["x"], box["x"] + box["width"]) for box in boxes)
    assert len(spans) > 1
    assert all(left[1] <= right[0] for left, right in itertools.pairwise(spans))


def test_a_copied_address_leads_to_the_model_that_was_opened_last_or_named(opened):
    page = opened(judged(*(record_of(f"m.{index:02}") for index in range(60))))
    for name in ("m.59", "m.00"):
        page.get_by_role("button", name=name).click()
    for address, name in ((page.url, "m.00"), (page.url.split("#")[0] + "#model=m.40", "m.40")):
        page.goto("about:blank")
        page.goto(address)
        expect(page.get_by_role("button", name=name)).to_be_in_viewport()
        assert name in opened_models(page)


def test_load_and_rss_sort_by_their_change_or_by_their_value(opened):
    sizes = {"large": (900, 900), "grown": (100, 150), "small": (10, 11)}
    page = opened(judged(*(with_metric(record_of(n), "rss", *s) for n, s in sizes.items())))
    page.get_by_role("button", name="rss", exact=True).click()
    assert shown(page) == ["grown", "small", "large"]
    page.get_by_role("button", name="the target's rss itself").click()
    page.reload()
    assert shown(page) == ["large", "grown", "small"]


def test_the_top_line_quotes_the_metric_that_regressed(opened):
    page = opened(judged(with_metric(record_of("fat"), "rss", 200, 300)))
    line = page.inner_text(".findings li").splitlines()[0]
    assert line == "fat regressed (rss), rss +50.0%!"


def test_a_gain_beside_unchanged_and_a_red_geomean_in_a_pass_have_their_reasons(opened):
    page = opened(judged(with_metric(record_of("quick"), "load", 100, 60)))
    assert "unchanged (better load)" in page.inner_text("#models .verdict")
    page = opened(judged(*(record_of(f"m{n}", 1.04, spread=0.03, count=12) for n in range(30))))
    assert page.inner_text("h1").startswith("No regression")
    assert "regressed (not gated)" in page.inner_text("tfoot")
    assert "add --gate +geomean to fail on that" in page.inner_text(".closing")


def test_the_node_diff_is_in_the_page_with_its_headings_over_its_numbers(opened):
    page = opened(every_outcome())
    page.get_by_text("Node diff: all 11 rows").click()
    assert "MatMul" in page.locator(".totals tbody tr").first.inner_text()
    right_edge_of_the_text = """cell => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return range.getBoundingClientRect().right;
    }"""
    for column in range(2, 6):
        cells = (
            f".diff {part} tr > :nth-child({column})"
            for part in ("> table > thead", "> table > tbody")
        )
        heading, figure = (page.locator(c).first.evaluate(right_edge_of_the_text) for c in cells)
        assert heading == pytest.approx(figure, abs=1)
    page.set_viewport_size({"width": 390, "height": 844})
    row = page.locator(".diff > table > tbody > tr").first
    row.scroll_into_view_if_needed()
    for cell in row.locator("> *").all()[:3]:  # the name, and both times
        expect(cell).to_be_in_viewport(ratio=1)


def test_unequal_numbers_of_logs_are_all_drawn_and_all_diffed(opened, cli):
    added = {"ref": [0, 0.1], "target": [1, 1.1, 9, 9.1, 9.2]}
    logs = [
        (f"--{role}", write(f"{role}/m_run{n}.log", app_log(10 + ms, [("a", "jit", 4 + ms)])))
        for role, own in added.items()
        for n, ms in enumerate(own)
    ]
    cli("import", *itertools.chain(*logs), "-o", "out")
    page = opened(Path("out/report.html"), "#model=m")
    assert [page.locator(f".samples {mark}").count() for mark in ("circle", "rect")] == [2, 5]
    details = page.inner_text(".details")
    assert ("went outside" in details, "The nodes explain 9" in details) == (False, True)


@pytest.fixture
def overview(opened):
    rule, columns = Rule(targets=6), []
    for number in range(6):
        records = [record_of(f"m{n:02}", 1 + number / 10) for n in range(40)]
        columns.append(Column(f"build number {number}", f"t{number}", judged(*records, rule=rule)))
    for column in columns[:3]:
        write(f"{column.folder}/report.html", html.render(column.comparison))
    write("overview.html", dict(overview_files(overview_of(columns)))["overview.html"])
    return opened(Path("overview.html"))


def test_an_overview_keeps_its_headings_and_links_to_each_report_and_back(overview):
    row = overview.get_by_role("row", name="m39")
    row.scroll_into_view_if_needed()
    expect(row.locator("td small").nth(2)).to_have_text(re.compile(r"\+19.\d% \.\. \+20.\d%"))
    heading = overview.locator("thead").get_by_role("link", name="build number 1")
    expect(heading).to_be_in_viewport()
    heading.click()
    overview.get_by_role("link", name="Back to all the targets").click()
    row.get_by_role("link", name="+20.0%").click()
    assert (overview.url.endswith("/t2/report.html#model=m39-0"), opened_models(overview)) == (
        True,
        ["m39"],
    )


def test_an_overview_shows_every_target_on_a_phone(overview):
    overview.set_viewport_size({"width": 390, "height": 844})
    row = overview.locator("tbody tr").first
    row.scroll_into_view_if_needed()
    assert is_within_the_width(overview)
    for cell in row.locator("td").all():
        expect(cell).to_be_in_viewport(ratio=0.99)


@pytest.fixture
def history(opened, cli):
    eventful_nights()
    cli("history", "runs", "-o", "out")
    return opened(Path("out/history.html"))


def charts(page):
    return page.locator("section:not([hidden]) h2").all_text_contents()


def test_a_history_shows_its_findings_and_hides_the_quiet_charts(history):
    telling = ["stepped latency", "last_night latency", "always latency", "gained latency"]
    assert sorted(charts(history)) == sorted(telling)
    history.locator("#all").focus()
    history.keyboard.press("Space")
    history.reload()
    assert (len(charts(history)), history.url.endswith("#all=1")) == (32, True)
    history.go_back()
    expect(history.locator("section:not([hidden])")).to_have_count(4)
    history.fill("#filter", "flat rss")
    assert (charts(history), history.url.endswith("#filter=flat+rss")) == (["flat rss"], True)


def test_a_historys_finding_links_to_its_charts_and_to_that_runs_report(history):
    history.get_by_role("link", name="stepped").press("Enter")
    expect(history.locator("section:not([hidden])")).to_have_count(4)
    history.get_by_role("link", name="That run's report").click()
    assert (
        history.url.endswith("/runs/94/report.html#model=stepped-0"),
        opened_models(history),
    ) == (True, ["stepped"])
    history.go_back()
    assert {each.split()[0] for each in charts(history)} == {"stepped"}


def test_a_charts_points_give_their_values_and_lead_to_their_nights(history):
    history.fill("#filter", "stepped")
    history.select_option("#metric", "latency")
    assert (charts(history), "metric=latency" in history.url) == (["stepped latency"], True)
    section = history.locator("section:not([hidden])")
    expect(section.locator("output")).to_have_text("r11 (2026-01-12): ref 10, target 12 ms")
    assert section.locator(".points").get_attribute("d").count("M") == 12
    section.locator("svg").click(position={"x": 2, "y": 50})
    history.keyboard.press("ArrowRight")
    expect(section.locator("output")).to_have_text("r1 (2026-01-02): ref 10, target 10 ms")
    section.locator("output a").click()
    assert history.url.endswith("/runs/98/report.html#model=stepped-0")


def test_a_filter_that_finds_nothing_says_so_and_leads_back(history):
    assert not history.is_visible("#nothing")
    history.fill("#filter", "no such model")
    assert history.is_visible("#nothing")
    history.get_by_role("link", name="Show everything").click()
    expect(history.locator("section:not([hidden])")).to_have_count(4)


def test_a_history_fits_a_phone(history):
    history.set_viewport_size({"width": 390, "height": 844})
    history.check("#all")
    assert is_within_the_width(history)
    expect(history.locator(".findings li").first).to_be_in_viewport(ratio=1)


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
