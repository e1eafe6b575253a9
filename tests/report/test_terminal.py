"""The terminal gives the answer, its cause and the next step, and leaves the rest to -v."""

from dataclasses import replace
from pathlib import Path

import pytest
from helpers import judged, record_of
from outcomes import NODE, with_metric

from compare.records.samples import Node
from compare.report.formats import terminal

pytestmark = pytest.mark.pure
EXAMPLE = Path(__file__).parents[2] / "reports/example"


def said(*records, verbose=False):
    return " ".join(terminal.render(judged(*records), "out", False, verbose).split())


def test_the_demo_fits_in_20_lines_and_verbose_has_the_rest(cli):
    brief, whole = (cli("report", EXAMPLE, "-o", *more)[1] for more in (["a"], ["b", "-v"]))
    assert (len(brief.splitlines()) <= 20, "LRN n8" in brief, "next: " in brief) == (True,) * 3
    for words in ("calls a side", "ReorderInput", "not gated without", " tput ", "outputs match\n"):
        assert (words in brief, words in whole) == (False, True)


def test_throughput_keeps_its_column_where_it_says_more_than_latency():
    assert "tput" in said(with_metric(record_of("stalls"), "throughput", 100, 50))


def test_an_interval_is_not_said_again_below_its_row():
    noisy = record_of("noisy", 1.02, spread=0.03, count=12)
    assert ["is between" in said(noisy, verbose=each) for each in (False, True)] == [False, True]


def test_the_closing_line_names_the_metric_that_is_suspect():
    record = record_of("m", 1.02, spread=0.03, count=12)
    for at, pair in enumerate(record.pairs):
        pair.target.metrics["rss"] = 200 if at % 4 == 0 else 400
    comparison = judged(record)
    states = {check.name: check.state for check in comparison.models[0].checks}
    assert (states["latency"], states["rss"]) == ("undecided", "suspect")
    assert "1 suspect, and unproven: m (rss " in said(record)


def test_many_metrics_that_are_not_gated_take_one_note():
    record = record_of("m")
    for name in ("latency_min", "latency_avg", "latency_p95"):
        record = with_metric(record, name, 10, 20)
    assert (said(record).count("is not gated"), "latency_p95" in said(record)) == (1, True)


@pytest.mark.parametrize(
    "slow_layers, blamed",
    [
        (range(12), [f"MatMul x12 {NODE.format('*')}:"]),
        ([3, 7], [f"MatMul {NODE.format(n)}:" for n in (3, 7)]),
    ],
)
def test_an_encoders_layers_are_summed_unless_a_few_are_to_blame(slow_layers, blamed):
    def layer(number, us):
        name = NODE.format(number)
        return Node(name, "MatMul", "jit", "CPU", sources={name: "MatMul"}, us=[us] * 4)

    ref = [layer(number, 500) for number in range(12)]
    target = [replace(n, us=[1000] * 4) if at in slow_layers else n for at, n in enumerate(ref)]
    out = said(record_of("m", 1 + len(slow_layers) / 20, nodes={"ref": ref, "target": target}))
    assert ([words in out for words in blamed], out.count("of the change")) == (
        [True] * len(blamed),
        len(blamed),
    )
