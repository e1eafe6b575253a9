"""The logs of onnxruntime-genai's model_benchmark, and of openvino.genai's benchmark_genai."""

import re

from compare.parsers.parsed import CUT_OFF, MS, NUMBER, Parsed, failed

MODEL_BENCHMARK, BENCHMARK_GENAI = "genai_model_benchmark", "benchmark_genai"
MODEL_BENCHMARK_START = r"^[ \t]*Batch size: \d+, prompt tokens: \d+"
BENCHMARK_GENAI_START = r"^Load time: [\d.]+ ms"
PHASES = {
    "first_token": r"Prompt processing \(time to first token\)",
    "next_token": "Token generation",
}
SIZES = r"Batch size: (\d{1,9}), prompt tokens: (\d{1,9}), tokens to generate: (\d{1,9})"


def is_model_benchmark(text: str) -> bool:
    return bool(re.search(rf"{MODEL_BENCHMARK_START}|{PHASES['first_token']}:", text, re.M))


def parse_model_benchmark(text: str) -> list[Parsed]:
    log = Parsed(MODEL_BENCHMARK)
    for metric, title in PHASES.items():
        if median := re.search(rf"{title}:\s+(?:avg.*\s+){{1,2}}p50 \((us|ms)\):\s*{NUMBER}", text):
            log.put(metric, median[2], MS[median[1]])
    log.take("throughput", rf"Token generation:\s+avg.*\s+avg \(tokens/s\):\s*{NUMBER}", text)
    log.take("rss", rf"Peak working set size(?: \(bytes\))?: *{NUMBER}", text, 1 / 2**20)
    if not log.metrics.keys() >= {*PHASES, "rss"}:
        return [failed(MODEL_BENCHMARK, CUT_OFF)]
    if sizes := re.search(SIZES, text):
        log.timing = dict(
            zip(("batch", "prompt tokens", "new tokens"), sizes.groups(), strict=True)
        )
    return [log]


def is_benchmark_genai(text: str) -> bool:
    return bool(re.search(BENCHMARK_GENAI_START, text, re.M) and "Generate time: " in text)


def parse_benchmark_genai(text: str) -> list[Parsed]:
    """Read its means. It prints no medians."""
    log = Parsed(BENCHMARK_GENAI)
    log.take("load", rf"^Load time: {NUMBER} ms", text)
    log.take("first_token", rf"^TTFT: {NUMBER} .* ms", text)
    log.take("next_token", rf"^TPOT: {NUMBER} .* ms", text)
    log.take("throughput", rf"^Throughput ?: {NUMBER} .* tokens/s", text)
    is_whole = log.metrics.keys() >= {*PHASES, "throughput"}
    return [log if is_whole else failed(BENCHMARK_GENAI, CUT_OFF)]
