"""The parsers, on real logs where those are at hand, and on small ones written here."""

import contextlib
import json
import math
import random

import pytest
from helpers import ROOT, SAMPLE_LOGS, app_log
from hypothesis import given
from hypothesis import strategies as st

from compare.config.files import read_text
from compare.parsers import logs

pytestmark = pytest.mark.pure

REAL = ROOT.parent / "shared/logs"
INDEX = []
with contextlib.suppress(FileNotFoundError):
    INDEX = json.loads((REAL / "index.json").read_text())
    LATER = json.loads((REAL / "index-new.json").read_text())
    INDEX += [entry for entry in LATER if entry["format"] in logs.FORMATS]
METRICS = {
    "load_ms": ("load", 1),
    "first_inference_ms": ("first_inference", 1),
    "latency_median_ms": ("latency", 1),
    "latency_avg_ms": ("latency_avg", 1),
    "latency_min_ms": ("latency_min", 1),
    "latency_p95_ms": ("latency_p95", 1),
    "throughput_fps": ("throughput", 1),
    "cpu_percent": ("cpu", 1),
    "rss_kb": ("rss", 1024),
    "host_peak_bytes": ("host_memory", 2**20),
    "device_peak_bytes": ("device_memory", 2**20),
}
STAMPS = [
    "2026-01-02T03:04:05.1234567Z ",
    "build\tRun the benchmark\t2026-01-02T03:04:05.1234567Z ",
    "2026-01-02T03:04:05.123456Z 01O ",
    "[2026-01-02T03:04:05.123Z] ",
    "03:04:05  ",
    "[03:04:05] ",
    "Jan  2 03:04:05 ",
    "\x1b_bk;t=1767323045000\x07",
]


def stamped(text, stamp):
    return "".join(stamp + line for line in text.splitlines(keepends=True))


SAVED_AS = {
    "from CI": lambda text: stamped(text, STAMPS[0]).encode(),
    "as it is": lambda text: text.encode(),
    "crlf": lambda text: text.replace("\r\n", "\n").replace("\n", "\r\n").encode(),
    "utf-16": lambda text: text.replace("\r\n", "\n").replace("\n", "\r\n").encode("utf-16"),
}
TEXTS = [*SAMPLE_LOGS.values(), *((REAL / e["file"]).read_text()[:30_000] for e in INDEX)]


def values_of(found, benchmark):
    log = next(each for each in found if benchmark in (None, each.name))
    values = {
        key: log.metrics[m] * scale for key, (m, scale) in METRICS.items() if m in log.metrics
    }
    values |= log.facts | {
        "benchmark": log.name,
        "benchmarks": len(found),
        "error": bool(log.error),
    }
    values["tokens_per_s"] = [each.metrics.get("throughput") for each in found]
    for nodes in log.streams[:1]:
        top = max(nodes, key=lambda node: node.us[0])
        values |= {"nodes": len(nodes), "executed_nodes": sum(node.us[0] > 0 for node in nodes)}
        values |= {"top_node": top.name, "top_node_ms": top.us[0] / 1000}
    return values


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("entry", INDEX, ids=[entry["file"] for entry in INDEX])
def test_a_real_log_gives_its_listed_values(entry, saved_as, tmp_path):
    path = tmp_path / "log"
    path.write_bytes(SAVED_AS[saved_as]((REAL / entry["file"]).read_bytes().decode()))
    found = logs.parse(read_text(path, 10))
    assert found[0].format == logs.ALIASES.get(entry["format"], entry["format"])
    expected = {"error": False} | entry["expect"]
    if "tokens_per_s" in expected:
        expected["tokens_per_s"] = list(expected["tokens_per_s"].values())
    values = values_of(found, expected.get("benchmark"))
    for key, value in expected.items():
        assert values.get(key) == (pytest.approx(value) if isinstance(value, float) else value), key
    assert not (expected["error"] and found[0].metrics)
    assert ("rss_kb" in values) == ("rss_kb" in expected)


@given(st.sampled_from(TEXTS), st.floats(0, 1), st.floats(0, 1), st.integers(0, 99), st.booleans())
def test_no_cut_or_shuffled_log_crashes_a_parser(text, start, end, seed, shuffle):
    lines = text[int(start * start * len(text)) : int(end * len(text))].splitlines()
    if shuffle:
        random.Random(seed).shuffle(lines)
    for format in (None, *logs.FORMATS):
        for log in logs.parse("\n".join(lines), format):
            assert all(math.isfinite(value) and value >= 0 for value in log.metrics.values())
            assert not (log.error and log.metrics)


@pytest.mark.parametrize("format", ["benchmark_app", "onnxruntime_perf_test", "trtexec"])
def test_a_log_that_is_cut_anywhere_fails_or_gives_only_right_numbers(format):
    text = SAMPLE_LOGS[format]
    (whole,) = logs.parse(text)
    assert whole.metrics["latency"] == pytest.approx(2.0)
    for end in range(len(text)):
        (log,) = logs.parse(text[:end], format)
        assert log.metrics.items() <= whole.metrics.items(), text[:end]
        assert log.error or "throughput" in log.metrics


def test_microseconds_are_read_from_the_line():
    (log,) = logs.parse(app_log(0.25).replace("0.25 ms", "250.00 us"))
    assert (log.metrics["latency"], log.resolution["latency"]) == pytest.approx((0.25, 1e-5))


def test_gnu_time_in_the_same_file_adds_its_figures_or_its_failure():
    (log,) = logs.parse(app_log(2) + SAMPLE_LOGS["gnu_time"])
    assert (log.metrics["rss"], log.metrics["page_faults"], log.metrics["cpu"]) == (200, 3, 99)
    (log,) = logs.parse(app_log(2) + "Command terminated by signal 9\n" + SAMPLE_LOGS["gnu_time"])
    assert (log.error, log.metrics) == ("Command terminated by signal 9", {})


def test_runs_appended_to_one_file_are_read_apart():
    assert [log.metrics["latency"] for log in logs.parse(app_log(2) + app_log(3))] == [2, 3]


@pytest.mark.parametrize("stamp", STAMPS)
def test_timestamps_before_the_lines_change_nothing(stamp):
    for text in SAMPLE_LOGS.values():
        assert logs.parse(stamped(text * 2, stamp)) == logs.parse(text) * 2


def test_the_older_wording_of_onnxruntime_perf_test():
    text = "Total time cost:1.5\nTotal iterations:500\nAverage time cost:3 ms\nTotal run time:2 s\n"
    assert [log.metrics for log in logs.parse(text * 2)] == [
        {"latency_avg": 3, "throughput": 250}
    ] * 2
    assert logs.parse(text[:-20])[0].error
