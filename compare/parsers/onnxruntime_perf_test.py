"""The console output of onnxruntime_perf_test."""

import re

from compare.parsers.parsed import CUT_OFF, NUMBER, TIME, Parsed, failed

FORMAT = "onnxruntime_perf_test"
STATISTICS = {"latency": "P50", "latency_p95": "P95", "latency_p99": "P99", "latency_min": "Min"}


def recognises(text: str) -> bool:
    marks = r"Session creation time cost|inference time cost|^Total time cost|^Run failed"
    return bool(re.search(marks, text, re.MULTILINE))


def parse(text: str) -> list[Parsed]:
    if error := re.search(r"Run failed.*", text):
        return [failed(FORMAT, error[0])]
    log = Parsed(FORMAT)
    log.take("latency_avg", rf"Average (?:inference )?time cost(?: total)?: *{TIME}", text)
    log.take("rss", rf"Peak working set size: *{NUMBER} bytes", text, 1 / 2**20)
    # Percentiles are optional, but a log that starts them must reach P999.
    is_cut = re.search(r"^Runs:|Min Latency|CPU usage:\d", text, re.M) and not re.search(
        rf"P999 Latency.*{TIME}", text
    )
    # Releases that time no first inference may end with the run time, and print no working set.
    is_old = "First inference time cost" not in text and "CPU usage" not in text
    last_line = "Total (?:inference )?run time" if is_old else "Total run time"
    is_whole = "rss" in log.metrics or re.search(rf"^{last_line}: *{TIME}", text, re.M)
    if "latency_avg" not in log.metrics or not is_whole or is_cut:
        return [failed(FORMAT, CUT_OFF)]
    log.take("load", rf"Session creation time cost: *{TIME}", text)
    log.take("first_inference", rf"First inference time cost: *{TIME}", text)
    log.take("throughput", rf"Number of inferences per second: *{NUMBER}", text)
    for metric, label in STATISTICS.items():
        log.take(metric, rf"^{label} Latency(?::| is) *{TIME}", text)
    log.note("iterations", rf"Total (?:inference requests|iterations): *{NUMBER}", text)
    log.note("wall_ms", rf"Total (?:inference )?run time: *{TIME}", text)
    count, wall_ms = (float(log.facts.get(name, 0)) for name in ("iterations", "wall_ms"))
    if count and wall_ms:  # old versions do not print it
        log.metrics.setdefault("throughput", count / wall_ms * 1000)
    # it is printed without trailing zeros, so its resolution is unknown
    log.resolution.pop("latency_avg", None)
    log.resolution = {
        name: min(digit, 1e-4)
        for name, digit in log.resolution.items()
        if name.startswith("latency")
    }
    return [log]
