"""TFLite's and LiteRT's benchmark_model, from a shell or from logcat."""

import re

from compare.parsers.parsed import CUT_OFF, NUMBER, TIME, Parsed, failed
from compare.records.samples import Node

FORMAT = "tflite_benchmark_model"
START = r"^.{0,100}\bSTARTING!"
# Matches either logcat prefix, followed by the program's own log level and source line.
PREFIX = re.compile(
    r"^(?:\d\d-\d\d [\d:.]+ +)?(?:\d+ +\d+ +)?(?:[VDIWEF][ /][\w.-]+ *(?:\( *\d+\))? *: )?"
    r"(?:(?:INFO|VERBOSE): )?(?:\[[\w.]+:\d+\] )?",
    re.MULTILINE,
)
RESULT = r"[Ii]nference timings in us: |^Inference \(avg\): "
CALLS = {"latency": "median", "latency_avg": "avg", "latency_min": "min", "latency_p95": "p95"}
# [node type] [start] [first] [avg ms] [%] [cdf%] [mem KB] [times called] [Name], also as CSV.
ROW = re.compile(
    rf"(.+?)(?:,? [\d.e+-]+){{1,2}},? {NUMBER}(?:,? [\w.+-]+%){{2}},? [\d.e+-]+,? "
    r"(\d{1,9}),? (.*)"
)
MAX_ROW_LENGTH = 2000


def recognises(text: str) -> bool:
    return bool(
        re.search(
            r"nference timings in us: |Running benchmark for at least|Model initialization: \d"
            r"|Log parameter values verbosely|\bSTARTING!\s[^$]{0,2000}\bGraph: \[",
            text,
        )
    )


def parse(text: str) -> list[Parsed]:
    text = PREFIX.sub("", text)
    result = re.search(RESULT, text, re.MULTILINE)
    if not result or "Benchmarking failed" in text:
        errors = re.findall(r"^ERROR: (.*)|^(.*(?:Failed to|Could not open).*)", text, re.MULTILINE)
        return [failed(FORMAT, " ".join(a or b for a, b in errors[:4]) or CUT_OFF)]
    log = Parsed(FORMAT)
    _read_summary(log, text)
    # Each series of calls prints such a line. The first series is the warm-up.
    stretches = re.findall(r"^count=\d.*", text[: result.start()], re.MULTILINE)
    if len(stretches) > 1:
        log.note("iterations", rf"count={NUMBER}", stretches[-1])
        for metric, label in CALLS.items():
            log.take(metric, rf"\b{label}={NUMBER}", stretches[-1], 0.001)
    if "latency_avg" not in log.metrics:
        return [failed(FORMAT, CUT_OFF)]
    # Both figures are in MiB. The overall footprint wins, because every run prints it.
    log.take("rss", rf"(?:peak memory footprint.*monitoring|Peak memory): +{NUMBER}", text)
    log.take("rss", rf"(?:footprint.* overall=|Overall footprint: +){NUMBER}", text)
    delegates = re.findall(r"Created TensorFlow Lite (?:(\w+) )?delegate for (\w+)", text)
    if delegates:
        log.effective["device"] = " and ".join(sorted({a or b for a, b in delegates}))
    if threads := re.search(r"^Num threads: \[(\d+)\]", text, re.MULTILINE):
        log.effective["threads"] = threads[1]
    log.streams = [nodes] if (nodes := _operators(text)) else []
    return [log]


def _read_summary(log: Parsed, text: str) -> None:
    log.take("load", rf"^Model initialization: +{TIME}", text)
    log.take("first_inference", rf"^Warmup \(first\): +{TIME}", text)
    log.take("latency_avg", rf"^Inference \(avg\): +{TIME}", text)
    log.take("latency_min", rf"^Inference \(min\): +{TIME}", text)
    log.note("iterations", rf"^Inference \(avg\):.*\({NUMBER} runs", text)
    for metric, label in (
        ("load", "Init"),
        ("first_inference", "First inference"),
        ("latency_avg", r"(?:Inference \(avg\)|Inference|no stats)"),
    ):
        log.take(metric, rf"timings in us:.* {label}: {NUMBER}", text, 0.001)


def _operators(text: str) -> list[Node]:
    """Parse the node times of the timed runs, skipping the tables about start-up."""
    parts = re.split(r"Profiling Info for Regular Benchmark Runs|= BENCHMARK RESULTS =", text)
    main, _, inner = parts[-1].partition("Delegate internal") if parts[1:] else ("", "", "")
    nodes, within = _run_order(main), _run_order(inner)
    return [node for node in nodes if not (within and "Delegate" in node.op)] + within


def _run_order(text: str) -> list[Node]:
    table = text.partition(" Run Order =")[2].partition("\n")[2].partition("=====")[0]
    nodes = []
    for line in table.splitlines():
        if row := ROW.fullmatch(" ".join(line[:MAX_ROW_LENGTH].split())):
            op, ms, times, name = row.groups()
            # Remove the node's index from its name, since adding any node would change it.
            name = re.sub(r"^\[(.+)\]:\d+$|^(Delegate/.*):\d+$", r"\1\2", name)
            nodes.append(Node(name, op, op, us=[1000 * float(ms) * int(times)]))
    return nodes
