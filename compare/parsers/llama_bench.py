"""llama-bench's Markdown table, JSON and JSON lines. Each row is a benchmark."""

import json
import re
import statistics
from typing import Any

from compare.parsers.parsed import CUT_OFF, NUMBER, Parsed, failed, is_number

FORMAT = "llama_bench"
HEADER = r"^\| *model *\|.*\| *test *\| *t/s *\|"
TEST = re.compile(r"(?:pp ?(\d{1,9}))?\+?(?:tg ?(\d{1,9}))?(?: @ d(\d{1,9}))?")
OBJECT = re.compile(r'\{\s*"build_commit"[^{}]*\}')
ERROR = re.compile(r"^.*(?:error: |GGML_ASSERT|failed to (?:load|decode|create)).*", re.MULTILINE)
OWN_ERROR = re.compile(
    r"^.*(?:\b(?:main|llama_bench|test_\w+): (?:error|failed)|GGML_ASSERT).*", re.MULTILINE
)
# Columns and keys that are results or descriptions, and not settings.
NO_SETTING = re.compile(r"test|test_time|t/s|size|params|n_prompt|n_gen|n_depth|.*_[nt]s|build_.*")
NO_SETTING_EITHER = ("model_filename", "model_size", "model_n_params", "cpu_info", "gpu_info")
SHORT_KEYS = {"model_type": "model", "n_threads": "threads", "backends": "backend"}

_Result = tuple[Parsed, dict[str, str]]  # a result and its settings


def recognises(text: str) -> bool:
    return bool(re.search(rf'{HEADER}|^\s*\{{?\s*"build_commit":', text, re.MULTILINE))


def parse(text: str) -> list[Parsed]:
    is_table = re.search(HEADER, text, re.MULTILINE) and not OBJECT.search(text)
    rows, is_whole = _table(text) if is_table else _objects(text)
    found = _named(rows)
    # A back end that cannot load prints an error too, and the run goes on without it.
    if error := OWN_ERROR.search(text) or (None if found and is_whole else ERROR.search(text)):
        return [*found, failed(FORMAT, error[0])]
    why = f"{CUT_OFF}, with no `build:` line" if is_table else CUT_OFF
    return found if found and is_whole else [*found, failed(FORMAT, why)]


def _table(text: str) -> tuple[list[_Result], bool]:
    build = re.search(r"^build: (.*\))", text, re.MULTILINE)
    lines = re.findall(r"^\|(.*)\|[ \t]*$", text, re.MULTILINE)
    header: list[str] = []
    rows = []
    for cells in ([cell.strip() for cell in line.split("|")] for line in lines):
        header = cells if cells[-1] == "t/s" else header
        row = dict(zip(header, cells, strict=False)) if len(cells) == len(header) else {}
        test, rate = TEST.fullmatch(row.get("test", "-")), re.match(NUMBER, row.get("t/s", ""))
        if test and rate and (test[1] or test[2]):
            printed = Parsed(FORMAT)
            printed.put("throughput", rate[1])
            prompt, steps, depth = (int(each or 0) for each in test.groups())
            if (per_s := printed.metrics.get("throughput")) and prompt + steps:
                log = _test(prompt, steps, depth, [1000 * (prompt + steps) / per_s])
                digit = printed.resolution["throughput"] / per_s
                log.resolution = {name: value * digit for name, value in log.metrics.items()}
                log.facts |= {"build": build[1]} if build else {}
                rows.append((log, row | {"model": row.get("model", "").replace("mostly ", "")}))
    return rows, bool(build)


def _objects(text: str) -> tuple[list[_Result], bool]:
    rows = [row for match in OBJECT.finditer(text) if (row := _object(match[0]))]
    is_open_list = re.search(r"^\[\s*$", text, re.M) and not re.search(r"^\]", text, re.M)
    return rows, len(rows) == text.count('"build_commit"') and not is_open_list


def _object(text: str) -> _Result | None:
    try:
        data: dict[str, Any] = json.loads(text, strict=False)
        counts = [data["n_prompt"], data["n_gen"], data.get("n_depth", 0)]
        times = list(data.get("samples_ns") or [data["avg_ns"]])
    except (ValueError, KeyError, TypeError):
        return None
    if not (all(map(is_number, counts + times)) and all(times) and int(sum(counts[:2]))):
        return None
    prompt, steps, depth = map(int, counts)
    log = _test(prompt, steps, depth, [ns / 1e6 for ns in times])
    log.facts["build"] = f"{data['build_commit']} ({data.get('build_number')})"
    log.facts["iterations"] = len(times) * (steps or 1)
    return log, {SHORT_KEYS.get(key, key): str(value) for key, value in data.items()}


def _test(prompt: int, steps: int, depth: int, times_ms: list[float]) -> Parsed:
    """Make a result from the time of each repetition. A combined test gives only throughput."""
    name = "+".join(f"{kind}{count}" for kind, count in (("pp", prompt), ("tg", steps)) if count)
    log = Parsed(FORMAT, facts={"test": name + (f" @ d{depth}" if depth else "")})
    log.metrics["throughput"] = 1000 * (prompt + steps) / statistics.fmean(times_ms)
    log.facts["mean_ms"] = statistics.fmean(times_ms) / (steps or 1)
    if not (prompt and steps):
        phase = "next_token" if steps else "first_token"
        log.metrics[phase] = statistics.median(times_ms) / (steps or 1)
    return log


def _named(rows: list[_Result]) -> list[Parsed]:
    """Name each row by its test and by the settings that differ between rows."""
    keys = dict.fromkeys(key for _, row in rows for key in row)
    keys_of_settings = [k for k in keys if not (NO_SETTING.fullmatch(k) or k in NO_SETTING_EITHER)]
    varying = [key for key in keys_of_settings if len({row.get(key) for _, row in rows}) > 1]
    for log, row in rows:
        marks = [row.get(key, "") if key == "model" else f"{key}={row.get(key)}" for key in varying]
        log.name = " ".join([*marks, str(log.facts["test"])])
        log.effective = {key: row[key] for key in keys_of_settings if key in row}
        log.facts["model"] = row.get("model", "")
    return [log for log, _ in rows]
