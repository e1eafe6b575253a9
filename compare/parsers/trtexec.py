"""trtexec: its console, and the files of --exportProfile and --exportTimes."""

import re
import statistics
from typing import NamedTuple

from compare.parsers.parsed import CUT_OFF, NUMBER, TIME, Parsed, failed
from compare.records.samples import Node

FORMAT = "trtexec"
STATISTICS = {"latency": "median", "latency_avg": "mean", "latency_min": "min"}
# Names are not escaped, so the files are read by line and not as JSON.
LAYER = re.compile(rf'"name" *: *"(.*)", *"timeMs".*?"averageMs" *: *{NUMBER}')


class Timing(NamedTuple):
    """A setting that changes what is timed. From release 11, `flag` is the default."""

    label: str  # its label in trtexec's list of options
    flag: str
    undone_by: str  # the opposite flag, from release 11
    flag_enables: bool


TIMING = (
    Timing("Data transfers", "--noDataTransfers", "--includeDataTransfers", flag_enables=False),
    Timing("CUDA Graph", "--useCudaGraph", "--noCudaGraph", flag_enables=True),
    Timing("Spin-wait", "--useSpinWait", "--noSpinWait", flag_enables=True),
)


def release_of(text: str) -> tuple[int, int] | None:
    """Read the release from a log or from --help. v8601 is 8.6.1, and v101300 is 10.13.0."""
    if match := re.search(r"TensorRT v(?:(\d)(\d)|(\d\d)(\d\d))\d\d\b", text):
        major, minor = map(int, filter(None, match.groups()))
        return major, minor
    if TIMING[0].undone_by in text:  # --help prints no version, so go by its flags
        return 11, 0
    return (8, 4) if "--streams" in text and "--infStreams" not in text else None


def recognises(text: str) -> bool:
    return bool(re.search(r"TensorRT\.trtexec|\[I\] (=== Performance summary|Host Latency)", text))


def parse(text: str) -> list[Parsed]:
    is_whole = re.search(rf"\[I\] (?:Total GPU Compute Time|total compute time): {TIME}", text)
    if "&&&& FAILED" in text or not is_whole:
        errors = re.findall(r"\[E\] (.*)", text)
        return [failed(FORMAT, " ".join(errors[:4]) or CUT_OFF)]
    log = Parsed(FORMAT)
    # "Latency:" also ends three other labels, so each is anchored at the start of its message.
    log.take("throughput", rf"\[I\] [Tt]hroughput: {NUMBER} qps", text)
    latency, compute = (
        _block("Latency", "Host Latency", text),
        _block("GPU Compute Time", "GPU Compute", text),
    )
    for metric, label in STATISTICS.items():
        log.take(metric, rf"\b{label}(?: =|:) {TIME}", latency)
    log.take("latency_p95", rf"percentile\(95%\) = {TIME}", latency)
    log.take("latency_p99", rf"percentile\(99%\) = {TIME}", latency)
    if not log.metrics:
        return [failed(FORMAT, CUT_OFF)]
    log.resolution.clear()  # it drops trailing zeros, so the resolution is unknown
    log.take("load", rf"Engine deserialized in {TIME}", text)
    log.take("compile", rf"Engine built in {TIME}", text)
    log.note("gpu_compute_avg_ms", rf"\bmean(?: =|:) {TIME}", compute)
    log.note("iterations", rf"Timing trace has {NUMBER} queries", text)
    log.note("build", r"\[TensorRT (v\d+)\]", text)
    if device := re.search(r"\[I\] Selected Device: (.+)", text):
        log.effective["device"] = device[1].strip()
    log.timing = _timing(text)
    return [log]


def _timing(text: str) -> dict[str, str]:
    """Read the timing settings from the log's list of options, or else from its command line."""
    command = re.search(r"^&&&& \w+ TensorRT\.trtexec(.*?)#(.*)", text, re.MULTILINE)
    found = {}
    for each in TIMING:
        if said := re.search(rf"\[I\] {each.label}: (Enabled|Disabled)", text):
            is_on = said[1] == "Enabled"
        elif command:
            words, is_11 = command[2].split(), (release_of(command[1]) or (0, 0)) >= (11, 0)
            has_flag = each.undone_by not in words if is_11 else each.flag in words
            is_on = has_flag == each.flag_enables
        else:
            continue
        found[each.label.lower().replace(" ", "_").replace("-", "_")] = "on" if is_on else "off"
    return found


def _block(label: str, heading_in_2021: str, text: str) -> str:
    in_2021 = rf"\[I\] {heading_in_2021} *\n(?:.*\[I\] (?:min|max|mean|median):.*\n)+"
    match = re.search(rf"\[I\] {label}: min.*|{in_2021}", text)
    return match[0] if match else ""


def recognises_export(text: str) -> bool:
    return bool(re.match(r'\s*\[\s*\{\s*"(count|startEnqMs)"', text))


def parse_export(text: str) -> list[Parsed]:
    log = Parsed("trtexec_json")
    log.note("iterations", rf'"count" *: *{NUMBER}', text)
    layers = [match for line in text.splitlines() if (match := LAYER.search(line))]
    # A layer's name lists the layers fused into it, but does not give its operator.
    nodes = [Node(layer[1], "Layer", us=[float(layer[2]) * 1000]) for layer in layers]
    times = [float(ms) for ms in re.findall(rf'"latencyMs" *: *{NUMBER}', text) if float(ms)]
    if not (text.rstrip().endswith("]") and (nodes or times)):
        return [failed(log.format, CUT_OFF)]
    if nodes:
        log.streams = [nodes]
    else:
        log.facts |= {"records": len(times), "first_latency_ms": times[0]}
        log.metrics = {
            "latency": statistics.median(times),
            "latency_avg": statistics.fmean(times),
            "latency_min": min(times),
        }
    return [log]
