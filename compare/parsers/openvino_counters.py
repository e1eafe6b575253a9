"""OpenVINO's performance counters and runtime model, as our worker saves them."""

import itertools
from typing import Any

from compare.records.profiles import Profile
from compare.records.samples import Node

NOT_WORK = ("Const", "Constant", "Input", "Output", "Parameter", "Result")


def parse(data: dict[str, Any], turns: int) -> Profile:
    """Parse the last `turns` turns of a process."""
    snapshots = data["snapshots"]
    ran = {name for each in snapshots for stream in each["average_us"] for name in stream}
    ops = _computed_each_time(data["nodes"], ran) or _counted(data.get("counters", {}))
    positions = {op["name"]: position for position, op in enumerate(ops)}
    nodes = [
        Node(
            name=op["name"],
            op=op.get("layerType", ""),
            kernel=op.get("primitiveType", ""),
            provider=data["device"],
            precision=op.get("runtimePrecision", "").lower(),
            layout=op.get("outputLayouts", ""),
            shape=op["shape"],
            input_shapes=op["input_shapes"],
            after=[positions[name] for name in op["after"] if name in positions],
        )
        for op in ops
    ]
    labels = [
        [op["name"], *filter(None, op.get("originalLayersNames", "").split(","))] for op in ops
    ]
    nothing = {"inferences": 0, "average_us": [{}]}
    steps = list(itertools.pairwise([nothing, *snapshots]))[-turns:]
    is_average = data["device"].startswith(("CPU", "GPU"))  # others report the last inference
    return Profile(nodes, [_turn(a, b, list(positions), is_average) for a, b in steps], labels)


def _computed_each_time(ops: list[dict[str, Any]], ran: set[str]) -> list[dict[str, Any]]:
    """Keep the nodes that ran, and the free nodes between them, such as an in-place Reshape."""
    varying: set[str] = set()
    for op in ops:
        if op["name"] in ran or op.get("layerType") == "Input" or varying.intersection(op["after"]):
            varying.add(op["name"])
    kept = [op for op in ops if op["name"] in varying and op.get("layerType") not in NOT_WORK]
    if all(op.get("execOrder", "").isdecimal() for op in kept):
        kept.sort(key=lambda op: int(op["execOrder"]))
    return kept


def _counted(counters: dict[str, list[str]]) -> list[dict[str, Any]]:
    """Make nodes from the counters alone. An NPU's runtime model has no compute nodes."""
    return [
        {"name": name, "layerType": op, "primitiveType": kernel}
        | {"shape": "", "input_shapes": [], "after": []}
        for name, (op, kernel) in counters.items()
        if op not in NOT_WORK
    ]


def _turn(
    before: dict[str, Any], after: dict[str, Any], names: list[str], is_average: bool
) -> list[list[float]]:
    streams = after["average_us"]
    if len(streams) > 1 or not is_average:
        # A request reports the stream that last ran it, so drop duplicate streams.
        distinct = dict.fromkeys(tuple(each.get(name, 0.0) for name in names) for each in streams)
        return [list(times) for times in distinct if any(times)] or [[0.0] * len(names)]
    # A counter is the average since the load, so subtract the earlier turns' total.
    old, new = before["inferences"], after["inferences"]
    earlier = before["average_us"][0]
    totals = (streams[0].get(name, 0.0) * new - earlier.get(name, 0.0) * old for name in names)
    return [[max(total, 0.0) / (new - old) for total in totals]]
