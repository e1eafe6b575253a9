"""Google Benchmark, on the console and as JSON. iree-benchmark-module prints through it."""

import itertools
import json
import re
import statistics
from collections import defaultdict
from typing import Any

from compare.parsers.parsed import CUT_OFF, MS, NUMBER, TIME, Parsed, failed, is_number

FORMAT = "google_benchmark"
ROW = re.compile(rf"(\S+?)(?:_(mean|median|stddev))?[ \t]+{TIME}[ \t]+{TIME}[ \t]+(\d+)(.*)")
FAILED_ROW = re.compile(r"(\S+)[ \t]+(?:ERROR OCCURRED|SKIPPED): (.*)")
HEADER = "Benchmark +Time +CPU +Iterations"
JSON_START = r'\{\s*"context"\s*:'
# Crash messages from a shell, a C++ runtime, a CI service or IREE.
CRASH = re.compile(
    r"(?i:segmentation fault|core dumped|bus error|illegal instruction|floating point exception"
    r"|\b(?:aborted|abort trap|killed|terminated|fatal)\b|terminate called|terminating due to"
    r"|assertion\b.*\bfailed|check failed|double free|out of memory|timed out|Sanitizer:"
    r"|exit(?:ed with)? (?:code|status):? -?[1-9])|\bSIG[A-Z]{3,4}\b|\b[A-Z]{3,}(?:_[A-Z]+)*; "
)
SI = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "m": 1e-3, "u": 1e-6, "n": 1e-9}


def recognises(text: str) -> bool:
    return bool(re.search(rf"^{HEADER}|^BM_\S+ +\d|{JSON_START}", text, re.MULTILINE))


def parse(text: str) -> list[Parsed]:
    """Parse one run's benchmarks. If it ended early, the last entry is an unnamed error."""
    start = re.search(JSON_START, text)
    logs = _from_json(text[start.start() :]) if start else _from_console(text)
    if not logs:
        return [failed(FORMAT, _crash(text) or CUT_OFF)]
    for kind in ("host", "device"):
        # The memory figures cover the whole process, so use them only for a single benchmark.
        peak = re.search(rf"{kind.upper()}_LOCAL: *{NUMBER}B peak", text)
        if peak and len(logs) == 1 and not logs[0].error:
            logs[0].metrics[f"{kind}_memory"] = float(peak[1]) / 2**20
    return logs


def _from_console(text: str) -> list[Parsed]:
    lines = [line.strip() for line in text.splitlines() if len(line) < 4000]
    rows = {
        number: row
        for number, line in enumerate(lines)
        if (row := ROW.fullmatch(line) or FAILED_ROW.match(line))
    }
    logs = []
    # Group only adjacent rows. The same name further on comes from another appended run.
    for name, together in itertools.groupby(rows.values(), key=lambda row: row[1]):
        by_kind: dict[str | None, list[re.Match[str]]] = defaultdict(list)
        for row in together:
            by_kind["error" if row.re is FAILED_ROW else row[2]].append(row)
        errors = by_kind["error"]
        logs.append(failed(FORMAT, errors[0][2], name) if errors else _console_log(name, by_kind))
    if rows and (crash := _crash("\n".join(lines[max(rows) + 1 :]))):
        logs.append(failed(FORMAT, f"the run ended after {logs[-1].name}: {crash}"))
    return logs


def _crash(text: str) -> str | None:
    """Return why a run ended early: its crash message, or CUT_OFF if it ends within a row."""
    lines = text[-20_000:].strip().splitlines()
    said = next((line for line in lines if len(line) < 4000 and CRASH.search(line)), None)
    is_cut = lines and re.fullmatch(r"BM_\S*(?:[ \t]+[\d.]+(?:[ \t]+[num]?s?)?){0,2}", lines[-1])
    return said or (CUT_OFF if is_cut else None)


def _console_log(name: str, rows: dict[str | None, list[re.Match[str]]]) -> Parsed:
    samples = rows[None]
    if (len(samples) > 1 or rows["mean"]) and not rows["stddev"]:
        return failed(FORMAT, CUT_OFF, name)  # repetitions end with their aggregates
    log = Parsed(FORMAT, name)
    for metric, found in (("latency_avg", rows["mean"] or samples), ("latency", rows["median"])):
        if found:
            log.put(metric, found[0][3], MS[found[0][4]])
    if not log.metrics:
        return failed(FORMAT, "its time is 0", name)
    for row in (rows["mean"] or samples)[:1]:
        if rate := re.search(rf"items_per_second={NUMBER}([kMGTmun]?)/s", row[8]):
            log.put("throughput", rate[1], SI[rate[2]])
    if samples:
        log.facts["iterations"] = sum(float(row[7][:18]) for row in samples)
    return log


def _from_json(text: str) -> list[Parsed]:
    try:
        data, _ = json.JSONDecoder().raw_decode(text)
        by_name: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for row in data["benchmarks"]:
            if is_number(row.get("real_time")) or row.get("error_occurred") or "big_o" in row:
                by_name[str(row.get("run_name", row["name"]))].append(row)
        return [_json_log(name, rows) for name, rows in by_name.items()]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return []


def _json_log(name: str, rows: list[dict[str, Any]]) -> Parsed:
    for row in rows:  # a failed row still has times, so check first
        if row.get("error_occurred") or row.get("skipped"):
            return failed(FORMAT, str(row.get("error_message") or row.get("skip_message")), name)
    if "big_o" in rows[0]:
        return Parsed(FORMAT, name, is_timed=False)  # a complexity fit, which has no time
    samples = [row for row in rows if row.get("run_type", "iteration") == "iteration"]
    aggregates = {row.get("aggregate_name"): [row] for row in rows}
    log = Parsed(FORMAT, name, facts={"repetitions": len(samples)})
    if samples:
        log.facts["iterations"] = sum(float(row["iterations"]) for row in samples)
    means, medians = (samples or aggregates.get(each, []) for each in ("mean", "median"))
    rates = [row["items_per_second"] for row in means if is_number(row.get("items_per_second"))]
    figures = {
        "latency_avg": means and statistics.fmean(map(_ms, means)),
        # Each sample is a mean, so a single sample gives no median.
        "latency": medians and len(samples) != 1 and statistics.median(map(_ms, medians)),
        "throughput": rates and statistics.fmean(rates),
    }
    log.metrics = {
        metric: value for metric, value in figures.items() if isinstance(value, float) and value
    }
    return log if log.metrics else failed(FORMAT, "it has no time", name)


def _ms(row: dict[str, Any]) -> float:
    return float(row["real_time"] * MS[row["time_unit"]])
