"""The log of openvino.genai's llm_bench. Each prompt is a benchmark."""

import re
import statistics
from collections import defaultdict

from compare.parsers.parsed import CUT_OFF, NUMBER, Parsed, failed

FORMAT = "llm_bench"
START = r"^\[ INFO \] Model path="
ROW = r"\[(warm-up|\d{1,9})\](?:\[(P\d{1,9})\])?(?:\[\w+\])? ?"  # iteration and prompt
UNIT = r" ms(?:/\d* ?tokens?)?"
LATENCIES = re.compile(
    rf"{ROW}First token latency: {NUMBER}{UNIT}, other tokens latency: (?:{NUMBER}{UNIT}|NA)"
)
MEMORY = re.compile(rf"{ROW}.*Max rss memory cost: {NUMBER} ?(?:MBytes|MiB)")
ERROR = re.compile(r"^\[ ERROR \].*|^Traceback \(most recent", re.MULTILINE)
LOAD = rf"(?:From pretrained|Pipeline initialization) time: {NUMBER} ?s"


def recognises(text: str) -> bool:
    return bool(re.search(rf"{ROW}First token latency|{START}", text, re.MULTILINE))


def parse(text: str) -> list[Parsed]:
    if error := ERROR.search(text):
        return [failed(FORMAT, text[error.start() :])]
    prompts: dict[str, dict[str, tuple[str, str]]] = defaultdict(dict)
    for iteration, prompt, first, later in LATENCIES.findall(text):
        prompts[prompt or "P0"][iteration] = first, later
    asked = Parsed(FORMAT)
    asked.note("iterations", rf"(?:iter nums\(exclude warm-up\): |num_iters=){NUMBER}", text)
    asked.note("prompts", rf"prompt nums: {NUMBER}", text)
    counts = [len(each.keys() - {"warm-up"}) for each in prompts.values()]
    if (
        not counts
        or min(counts) < asked.calls
        or len(counts) < float(asked.facts.get("prompts", 0))
    ):
        return [failed(FORMAT, CUT_OFF)]
    return [_prompt(name, iterations, text) for name, iterations in prompts.items()]


def _prompt(name: str, iterations: dict[str, tuple[str, str]], text: str) -> Parsed:
    """Take the median over a prompt's iterations. The warm-up is used only if it is alone."""
    timed = [each for key, each in iterations.items() if key != "warm-up" or len(iterations) == 1]
    log = Parsed(FORMAT, name)
    for metric, printed in zip(
        ("first_token", "next_token"), zip(*timed, strict=True), strict=True
    ):
        if all(printed):
            log.put(metric, printed[0])
            if metric in log.metrics:
                log.metrics[metric] = statistics.median(map(float, printed))
    if log.metrics.get("next_token"):
        log.metrics["throughput"] = 1000 / log.metrics["next_token"]
    log.take("load", LOAD, text, 1000)
    peaks = [mib for _, prompt, mib in MEMORY.findall(text) if (prompt or "P0") == name]
    if peaks:
        log.put("rss", max(peaks, key=float))
    log.note("build", r"openvino runtime version: ([^\s,]+)", text)
    return log
