"""The block that GNU `time -v` prints."""

import re

from compare.parsers.parsed import CUT_OFF, NUMBER, Parsed, clock_seconds, failed

FORMAT = "gnu_time"
COUNTS = {
    "major_faults": r"Major \(requiring I/O\) page faults",
    "minor_faults": r"Minor \(reclaiming a frame\) page faults",
    "voluntary_switches": r"^\s*Voluntary context switches",
    "involuntary_switches": "Involuntary context switches",
    "exit_status": "Exit status",
}


def recognises(text: str) -> bool:
    return "Command being timed:" in text


def parse(text: str) -> list[Parsed]:
    # Only this line shows that a program was killed, since its "Exit status" is 0.
    ended = re.search(r"Command (terminated by signal|exited with non-zero status) \d+", text)
    elapsed = re.search(r"Elapsed \(wall clock\).*: (\d{1,6}(?::\d\d){1,2}(?:\.\d{1,9})?)", text)
    log = Parsed(FORMAT)
    for fact, label in COUNTS.items():
        log.note(fact, rf"{label}: {NUMBER}", text)
    if ended or log.facts.get("exit_status"):
        return [failed(FORMAT, ended[0] if ended else f"exit status {log.facts['exit_status']}")]
    if not elapsed or ("Average shared text" in text and "exit_status" not in log.facts):
        return [failed(FORMAT, CUT_OFF)]
    log.facts["elapsed_s"] = clock_seconds(elapsed[1])
    log.take("rss", rf"Maximum resident set size \(kbytes\): {NUMBER}", text, 1 / 1024)
    if cpu := re.search(rf"Percent of CPU this job got: {NUMBER}%", text):
        log.metrics["cpu"] = float(cpu[1])
    return [log]


def add_to(log: Parsed, timed: Parsed) -> None:
    """Add GNU time's figures to a tool's log. Counts are divided by the number of inferences."""
    log.metrics |= timed.metrics
    counts = {name: float(timed.facts[name]) for name in COUNTS if name in timed.facts}
    if {"major_faults", "minor_faults"} <= counts.keys():
        counts["page_faults"] = counts["major_faults"] + counts["minor_faults"]
    if iterations := float(log.facts.get("iterations", 0)):
        wanted = ("page_faults", "voluntary_switches", "involuntary_switches")
        log.metrics |= {name: counts[name] / iterations for name in wanted if name in counts}
