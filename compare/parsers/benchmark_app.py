"""Parses the console output and counters of OpenVINO's benchmark_app (C++ or Python, 2019 on)."""

import re
from typing import Any
from xml.etree import ElementTree

from compare.parsers import openvino_debug
from compare.parsers.parsed import CUT_OFF, NUMBER, TIME, Parsed, clock_seconds, failed
from compare.records.samples import Node

FORMAT = "benchmark_app"
START = r"^(?:\[ INFO \])?[ \t]*"
SETTINGS = {
    "threads": "INFERENCE_NUM_THREADS",
    "streams": "NUM_STREAMS",
    "precision": "INFERENCE_PRECISION_HINT",
}
PRECISIONS = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}
CLOCK = r"\d{1,3}:\d\d:\d\d(?:\.\d{1,9})?"
# Columns may run together. Their order and the time format depend on the release.
ROW = re.compile(
    r"(?:\[ INFO \] )?(.*?) *(?:Status\.)?(EXECUTED|NOT_RUN|OPTIMIZED_OUT) *layerType: *(\S*)(.*)"
)
REAL_TIME = re.compile(rf"realTime( \(ms\))?: *({CLOCK}|{NUMBER})")
VARYING = ("MemoryInput", "RandomUniform")  # these give new values from constant inputs
CSV_HEADER = "layerName;execStatus"


def recognises(text: str) -> bool:
    return bool(re.search(rf"\[Step +\d+/11\]|{START}Throughput: +\S+ FPS", text, re.MULTILINE))


def parse(text: str) -> list[Parsed]:
    # The C++ program prints "Can't get executable graph" as an error, but continues.
    error = re.search(
        r"^\[ ERROR \] (?!Can't get executable graph)(?s:(.*?))(?=^Traceback|\Z)", text, re.M
    )
    log = Parsed(FORMAT)
    log.take("throughput", rf"{START}Throughput:[ \t]*{NUMBER} FPS", text)
    if error or not log.metrics:
        return [failed(FORMAT, error[1] if error and error[1].strip() else CUT_OFF)]
    log.take("load", rf"(?:Compile model|Import model|Load network) took {TIME}", text)
    log.take("first_inference", rf"First inference took {TIME}", text)
    # With -pcseq the labels come again for each group of shapes, after the overall ones.
    log.take("latency", rf"{START}(?:Median|Latency):[ \t]*{TIME}", text)
    log.take("latency_avg", rf"{START}(?:Average|Avg|AVG):[ \t]*{TIME}", text)
    log.take("latency_min", rf"{START}(?:Min|MIN):[ \t]*{TIME}", text)
    log.take("latency_p95", rf"{START}\(?95 percentile\)?:[ \t]*{TIME}", text)
    log.note("latency_max_ms", rf"{START}(?:Max|MAX):[ \t]*{TIME}", text)
    log.note("iterations", rf"{START}Count:[ \t]*{NUMBER} iterations", text)
    log.note("build", r"Build ?\.{3,} +(\S+)", text)
    log.note("model", r"NETWORK_NAME: (.+)", text)
    for name, key in SETTINGS.items():
        if match := re.search(rf"\b{key}: +(?:<Type: ')?(\w+)", text):
            log.effective[name] = PRECISIONS.get(match[1], match[1])
    if match := re.search(r"Execution Devices:[ \['\t]*([\w.]+)", text):
        log.effective["device"] = match[1]
    log.streams = _streams(text)
    return [log]


def recognises_counters(text: str) -> bool:
    return "layerType:" in text or CSV_HEADER in text or openvino_debug.SUMMARY in text


def parse_counters(text: str) -> list[Parsed]:
    """Parse node times without a benchmark: a -pc table, a counters file or a debug summary."""
    log = Parsed("benchmark_app_pc", streams=_streams(text))
    total = re.search(
        rf"^(?:\[ INFO \] )?Total time: *({CLOCK}|{NUMBER}) *(micro|milli)seconds", text, re.M
    )
    if total:
        scale = 1e-3 if total[3] == "micro" else 1.0
        log.facts["total_ms"] = (
            clock_seconds(total[1]) * 1e3 if ":" in total[1] else float(total[1]) * scale
        )
    is_whole = total or "\nTotal;" in text or openvino_debug.SUMMARY in text
    return [log if log.streams and is_whole else failed(log.format, CUT_OFF)]


def _streams(text: str) -> list[list[Node]]:
    if openvino_debug.SUMMARY in text:
        return openvino_debug.parse(text.splitlines()).streams
    blocks = re.split(rf"Performance counts for|{CSV_HEADER}", text)
    read = _csv_row if CSV_HEADER in text else _table_row
    tables = ([node for line in block.splitlines() if (node := read(line))] for block in blocks)
    return [table for table in tables if table]


def _table_row(line: str) -> Node | None:
    row = ROW.fullmatch(line) if "layerType:" in line and len(line) < 2000 else None
    time = row and REAL_TIME.search(row[4])
    if not (row and time):
        return None
    us = (
        clock_seconds(time[2]) * 1e6 if ":" in time[2] else float(time[2]) * (1e3 if time[1] else 1)
    )
    kernel = re.search(r"execType: *(\S*?)(?= |realTime|$)", row[4])
    return Node(row[1], row[3], kernel[1] if kernel else "", us=[us * (row[2] == "EXECUTED")])


def _csv_row(line: str) -> Node | None:
    fields = line.rstrip().removesuffix(";").rsplit(";", 5)  # names are not quoted
    if len(fields) < 6 or not fields[1] or not re.fullmatch(NUMBER, fields[4]):
        return None
    name, status, op, kernel, ms, _ = fields
    return Node(name, op, kernel, us=[float(ms) * 1e3 * status.endswith("EXECUTED")])


def executed_graph(xml: bytes, device: str) -> dict[str, Any]:
    """Convert the file written by -exec_graph_path to the form that `openvino_counters` reads."""
    net = ElementTree.fromstring(xml)
    nodes: dict[str | None, dict[str, Any]] = {}
    for layer in net.iterfind("layers/layer"):
        data = layer.find("data")
        shapes = {
            way: [
                str([int(dim.text or -1) for dim in port.iterfind("dim")])
                for port in layer.iterfind(f"{way}/port")
            ]
            for way in ("input", "output")
        }
        nodes[layer.get("id")] = (data.attrib if data is not None else {}) | {
            "name": layer.get("name"),
            "layerType": layer.get("type"),
            "after": [],
            "shape": "".join(shapes["output"][:1]),
            "input_shapes": shapes["input"],
        }
    for edge in net.iterfind("edges/edge"):
        nodes[edge.get("to-layer")]["after"].append(nodes[edge.get("from-layer")]["name"])
    constant: set[str] = set()  # these ran only in the load, and their times are from then
    for node in nodes.values():
        is_fed_by_constants = node["after"] and constant.issuperset(node["after"])
        if node["layerType"] == "Const" or (
            is_fed_by_constants and node["layerType"] not in VARYING
        ):
            constant.add(node["name"])
    times = {
        n["name"]: float(n["execTimeMcs"])
        for n in nodes.values()
        if re.fullmatch(NUMBER, n.get("execTimeMcs", "")) and n["name"] not in constant
    }
    snapshots = [{"inferences": 1, "average_us": [times]}]
    return {"device": device, "nodes": list(nodes.values()), "snapshots": snapshots}
