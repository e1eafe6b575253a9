"""The output of `iree-profile dispatch --format=jsonl`."""

import json
import re

from compare.parsers.parsed import is_number
from compare.records.samples import Node

# The dispatch number changes when the compiler splits the model differently. The rest is stable.
KEY = re.compile(r".*_dispatch_(\d{1,9})_?([a-z][a-z_]*?(?:_\dd)?)?(?:_((?:\d|D).*))?")


def parse(text: str, inferences: float) -> list[Node]:
    """Return a node for each dispatch function, with its total time in one inference."""
    nodes = []
    for line in text.splitlines():
        row = json.loads(line) if line.startswith("{") else {}
        if row.get("type", "").endswith("dispatch_group") and is_number(row.get("total_ns")):
            match = KEY.fullmatch(row["key"])
            number, op, shape = match.groups("") if match else ("0", "", "")
            kernel = "_".join(filter(None, [op, shape]))
            us = [row["total_ns"] / 1000 / inferences]
            nodes.append(
                (int(number), Node(row["key"], op or "dispatch", kernel, shape=shape, us=us))
            )
    return [node for _, node in sorted(nodes, key=lambda each: each[0])]
