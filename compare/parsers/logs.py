"""Recognises a log's format, and reads it."""

import itertools
import re
import statistics
from collections import defaultdict
from collections.abc import Callable

from compare.parsers import (
    benchmark_app,
    benchmark_model,
    engine_benchmarks,
    gnu_time,
    google_benchmark,
    llama_bench,
    llm_bench,
    onednn,
    onnxruntime_perf_test,
    onnxruntime_profile,
    trtexec,
)
from compare.parsers.parsed import CUT_OFF, Parsed, failed
from compare.records.samples import Node

Parser = Callable[[str], list[Parsed]]


def _onednn(text: str) -> list[Parsed]:
    read = onednn.parse(text.splitlines())
    if read.errors and not read.executed:
        return [failed("onednn_verbose", read.errors[-1])]
    log = Parsed("onednn_verbose")
    log.facts = {
        "exec_lines": len(read.executed),
        "create_lines": len(read.created),
        "exec_total_ms": sum(ms for _, ms in read.executed),
    }
    log.facts |= {"build": read.version} if read.version else {}
    calls = defaultdict(list)
    for primitive, ms in read.executed:
        calls[primitive].append(ms * 1000)
    # The log does not mark inferences, so each primitive is a node with its median call time.
    nodes = [
        Node(
            f"{p.kind} {p.problem}",
            p.kind,
            p.implementation,
            layout=p.layouts,
            us=[statistics.median(us)],
        )
        for p, us in calls.items()
    ]
    log.streams = [nodes] if nodes else []
    return [log]


def _onnxruntime_profile(text: str) -> list[Parsed]:
    lines = text.splitlines()
    runs = onnxruntime_profile.count_runs(lines)
    profile = onnxruntime_profile.parse(lines, [runs]) if runs else None
    if not (profile and profile.nodes and profile.turns and text.rstrip().endswith("]")):
        return [failed("onnxruntime_profile", CUT_OFF)]
    for node, times in zip(profile.nodes, zip(*profile.turns[0], strict=True), strict=True):
        node.us = [statistics.fmean(times)]
    return [Parsed("onnxruntime_profile", streams=[profile.nodes])]


def _has(pattern: str) -> Callable[[str], bool]:
    return lambda text: bool(re.search(pattern, text))


# Formats are tried in this order, because a benchmark's log may contain a later format.
FORMATS: dict[str, tuple[Callable[[str], bool], Parser]] = {
    "benchmark_app": (benchmark_app.recognises, benchmark_app.parse),
    "trtexec": (trtexec.recognises, trtexec.parse),
    "onnxruntime_perf_test": (onnxruntime_perf_test.recognises, onnxruntime_perf_test.parse),
    benchmark_model.FORMAT: (benchmark_model.recognises, benchmark_model.parse),
    "llama_bench": (llama_bench.recognises, llama_bench.parse),
    "llm_bench": (llm_bench.recognises, llm_bench.parse),
    engine_benchmarks.MODEL_BENCHMARK: (
        engine_benchmarks.is_model_benchmark,
        engine_benchmarks.parse_model_benchmark,
    ),
    engine_benchmarks.BENCHMARK_GENAI: (
        engine_benchmarks.is_benchmark_genai,
        engine_benchmarks.parse_benchmark_genai,
    ),
    "google_benchmark": (google_benchmark.recognises, google_benchmark.parse),
    "trtexec_json": (trtexec.recognises_export, trtexec.parse_export),
    "onnxruntime_profile": (_has(r'"cat" ?: ?"(Session|Node)"'), _onnxruntime_profile),
    "benchmark_app_pc": (benchmark_app.recognises_counters, benchmark_app.parse_counters),
    "onednn_verbose": (_has(r"(onednn|dnnl|mkldnn)_verbose,"), _onednn),
    "gnu_time": (gnu_time.recognises, gnu_time.parse),
}
JSON_LIST = r"^\[(?=\s*\{)"
# The first line of a run, used to split a log that holds several runs.
STARTS = {
    "benchmark_app": r"^\[Step +1/11\]",
    "trtexec": "^&&&& RUNNING",
    "onnxruntime_perf_test": "^Session creation time cost|^Total time cost",
    "google_benchmark": rf"^{google_benchmark.HEADER}|{google_benchmark.JSON_START}",
    "llama_bench": rf"{llama_bench.HEADER}|{JSON_LIST}",
    "llm_bench": llm_bench.START,
    engine_benchmarks.MODEL_BENCHMARK: engine_benchmarks.MODEL_BENCHMARK_START,
    engine_benchmarks.BENCHMARK_GENAI: engine_benchmarks.BENCHMARK_GENAI_START,
    benchmark_model.FORMAT: benchmark_model.START,
    "trtexec_json": JSON_LIST,
    "onnxruntime_profile": JSON_LIST,
    "gnu_time": r"^(?:Command (?:terminated|exited).*\n)?[ \t]*Command being timed",
}
CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
MOMENT = rf"(?:\d{{4}}-\d\d-\d\d[T ]|[A-Z][a-z]{{2}} [ \d]\d )?{CLOCK}(?:Z|[-+]\d\d:?\d\d)?"
# The timestamps that CI services, `docker logs -t` and `ts` put before each line. `gh run view`
# also adds the job and the step, and GitLab adds the stream.
TIMESTAMP = re.compile(
    rf"^(?:[^\t\n]{{1,200}}\t){{0,2}}\ufeff?(?:\[{MOMENT}\]|{MOMENT}(?: [\da-f]{{2}}[OE]\+?)?)"
    r"(?: {1,2}|\t|$)",
    re.MULTILINE,
)
ESCAPES = re.compile(r"\x1b\[[\d;]*[mK]|\x1b_bk;t=\d+\x07")  # colours, and Buildkite's times
ALIASES = {
    "benchmark_app_python": "benchmark_app",
    "benchmark_app_cpp": "benchmark_app",
    "benchmark_model": benchmark_model.FORMAT,
    "litert_benchmark_model": benchmark_model.FORMAT,
    "llama-bench": "llama_bench",
    "iree_console": "google_benchmark",
    "iree-benchmark-module": "google_benchmark",
}


def parse(text: str, format: str | None = None) -> list[Parsed]:
    """Parse every benchmark in a log. Return nothing if the format is not recognised."""
    return [log for run in parse_runs(text, format) for log in run]


def parse_runs(text: str, format: str | None = None) -> list[list[Parsed]]:
    """Parse a log that may hold several appended runs, and return each run's benchmarks."""
    text = TIMESTAMP.sub("", ESCAPES.sub("", text).replace("\r\n", "\n").replace("\r", "\n"))
    if format is None:
        format = next((name for name, (fits, _) in FORMATS.items() if fits(text)), None)
        if format is None:
            return []
    format = ALIASES.get(format, format)
    starts = [match.start() for match in re.finditer(STARTS.get(format, r"\A"), text, re.MULTILINE)]
    edges = [0, *starts[1:], len(text)]
    return [_one_run(text[a:b], format) for a, b in itertools.pairwise(edges)]


def _one_run(text: str, format: str) -> list[Parsed]:
    logs = FORMATS[format][1](text)
    if format != "gnu_time" and gnu_time.recognises(text):
        (timed,) = gnu_time.parse(text)
        if timed.error:
            names = dict.fromkeys([*(each.name for each in logs), None])  # None: the ones not run
            errors = {each.name: each.error for each in logs}
            return [failed(format, errors.get(name) or timed.error, name) for name in names]
        if len(logs) == 1 and not logs[0].error:
            gnu_time.add_to(logs[0], timed)
    return logs
