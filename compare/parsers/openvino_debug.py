"""What an OpenVINO build with ENABLE_DEBUG_CAPS prints: its debug log and its summary."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from compare.parsers import onednn
from compare.records.samples import Node, Primitive

SUMMARY = "ENABLE_DEBUG_CAPS:OV_CPU_SUMMARY_PERF"
PRIMITIVE = re.compile(r"verbose##(.*?)##(.*)")
# A name may hold spaces, so it is whatever lies between the index and the last word.
NODE = re.compile(
    r"\s*[\d.]+ %\s+(\d+(?:\.\d+)?(?:e\+?\d+)?)\(us\)x\d+\s+#(\d+) (.+) ([^\s_]+)_(\S+)"
)


@dataclass
class Log:
    has_debug_lines: bool = False
    primitives: dict[str, Primitive] = field(default_factory=dict)  # by node
    streams: list[list[Node]] = field(default_factory=list)  # a summary block each, in run order


def parse(lines: Iterable[str]) -> Log:
    log = Log()
    blocks: list[dict[int, Node]] = []
    for line in map(str.rstrip, lines):
        if "[ DEBUG ]" in line:
            log.has_debug_lines = True
            match = PRIMITIVE.search(line)
            if match and (primitive := onednn.describe(match[2].split(","))):
                log.primitives[match[1]] = primitive
        elif SUMMARY in line:
            blocks.append({})
        elif blocks and (match := NODE.fullmatch(line)):
            us, index, name, op, kernel = match.groups()
            blocks[-1][int(index)] = Node(name.strip(), op, kernel, "CPU", us=[float(us)])
    log.streams = [[block[index] for index in sorted(block)] for block in blocks if block]
    return log
