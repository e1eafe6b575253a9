"""Parses ONNX Runtime's profile.

The file is read line by line, with one event per line. It may be invalid JSON, since names are not
escaped, and it can be hundreds of megabytes.
"""

import re
import statistics
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from compare.records.graphs import Graph, GraphNode
from compare.records.profiles import Profile
from compare.records.samples import Node

EVENT = re.compile(
    r'"cat" ?: ?"(Node|Session)",.*?"tid" ?: ?(\d+), ?"dur" ?: ?(\d+), ?"ts" ?: ?(\d+),'
    r'.*?"name" ?: ?"(.*)_(?:kernel_time|run)", ?"args" ?: ?(.*)'
)
# A GPU kernel event, which follows the node that launched it. Needs --enable_cuda_profiling.
KERNEL = re.compile(r'"cat" ?: ?"Kernel",.*?"dur" ?: ?(\d+),.*"op_name" ?: ?"[^"]')
# On these providers, a node's event ends as soon as its work is queued.
QUEUEING = ("CUDA", "ROCM", "Dml", "WebGpu", "CANN", "MIGraphX")
CONTAINERS = ("If", "Loop", "Scan", "SequenceMap", "BeamSearch", "GreedySearch", "Sampling")
PRECISIONS = {"float": "f32", "float16": "f16", "bfloat16": "bf16", "double": "f64"}


@dataclass(slots=True)
class _Event:
    position: int | None  # the node's index, or None for the event of a whole run
    thread: str
    start: int
    duration: int
    kernels_us: int | None = None


@dataclass
class _Run:
    thread: str
    start: int
    us: Counter[int] = field(default_factory=Counter)


def parse(lines: Iterable[str], turn_sizes: Sequence[int], graph: Graph | None = None) -> Profile:
    """Parse the last runs of a profile as turns of the given sizes.

    `graph` is the optimised graph.
    """
    nodes, runs = _read(lines)
    runs = sorted(runs, key=lambda run: run.start)[-sum(turn_sizes) :]
    threads = list(dict.fromkeys(run.thread for run in runs))
    turns = []
    for size in turn_sizes:
        turn, runs = runs[:size], runs[size:]
        streams = [[run for run in turn if run.thread == thread] for thread in threads]
        turns.append([_typical(stream, len(nodes)) for stream in streams if stream])
    profile = Profile(nodes, [turn for turn in turns if turn], [[node.name] for node in nodes])
    if graph:
        _connect(profile, graph)
    return profile


def count_runs(lines: Iterable[str]) -> int:
    return sum('"model_run"' in line for line in lines)


def _typical(runs: list[_Run], count: int) -> list[float]:
    runs = runs[1:] or runs  # skip the first run, which has cold caches
    # Use the mean for a node that does not always run, since its median may be zero.
    times = ([run.us[position] for run in runs] for position in range(count))
    return [statistics.median(each) if all(each) else statistics.fmean(each) for each in times]


def _read(lines: Iterable[str]) -> tuple[list[Node], list[_Run]]:
    nodes, events = _events(lines)
    has_kernels = any(event.kernels_us is not None for event in events)
    for node in nodes:
        node.is_launch = node.provider in QUEUEING and not has_kernels
    if has_kernels:  # profiles with kernel events may be sorted by start, and not by end
        events.sort(key=lambda event: event.start + event.duration + 2 * (event.position is None))
    runs: list[_Run] = []
    # An event is written when it ends, so a run follows its nodes and a Loop follows its body.
    ended: dict[str, list[_Event]] = defaultdict(list)
    for event in events:
        if event.position is None:
            runs.append(_close_run(ended, event, nodes, has_kernels))
        else:
            ended[event.thread].append(event)
    return nodes, runs


def _events(lines: Iterable[str]) -> tuple[list[Node], list[_Event]]:
    nodes: list[Node] = []
    positions: dict[tuple[str, str], int] = {}
    events: list[_Event] = []
    for line in lines:
        if not (match := EVENT.search(line)):
            if events and (kernel := KERNEL.search(line)):
                events[-1].kernels_us = (events[-1].kernels_us or 0) + int(kernel[1])
            continue
        category, thread, duration, start, name, arguments = match.groups()
        key = name, _argument(arguments, "node_index")
        if category == "Node" and key not in positions:
            positions[key] = len(nodes)
            nodes.append(_node(name, arguments))
        if category == "Node" or name == "model":
            position = positions[key] if category == "Node" else None
            events.append(_Event(position, sys.intern(thread), int(start), int(duration)))
    return nodes, events


def _close_run(
    ended: dict[str, list[_Event]], end: _Event, nodes: list[Node], has_kernels: bool
) -> _Run:
    run = _Run(end.thread, end.start)
    # The parallel executor runs nodes on threads that never end a run themselves.
    owners = [end.thread] if ended.get(end.thread) else list(ended)
    for owner in owners:
        finished: list[_Event] = []
        for event in ended.pop(owner):
            assert event.position is not None
            node, own = nodes[event.position], event.duration
            while node.op in CONTAINERS and finished and finished[-1].start >= event.start:
                own -= finished.pop().duration
            finished.append(event)
            if has_kernels and node.provider in QUEUEING:
                own = event.kernels_us or 0
            run.us[event.position] += max(own, 0)
    return run


def _argument(arguments: str, key: str) -> str:
    match = re.search(rf'"{key}" ?: ?"([^"]*)"', arguments)
    return match[1] if match else ""


def _first_tensor(arguments: str, key: str) -> tuple[str, str]:
    match = re.search(rf'"{key}" ?: ?\[\{{"(\w+)": ?(\[[^\]]*\])', arguments)
    return (match[1], match[2]) if match else ("", "")


def _node(name: str, arguments: str) -> Node:
    op = _argument(arguments, "op_name")
    provider = _argument(arguments, "provider").removesuffix("ExecutionProvider")
    element = _first_tensor(arguments, "input_type_shape")[0]
    precision = PRECISIONS.get(element, element.replace("uint", "u").replace("int", "i"))
    shape = _first_tensor(arguments, "output_type_shape")[1]
    return Node(name, op, f"{provider} {op}", provider, precision, shape=shape)


def _connect(profile: Profile, graph: Graph) -> None:
    """Add what only the graph knows: edges, tensor names and the kernel's domain."""
    named = {node.name: node for node in graph.nodes if node.named}
    unnamed: dict[str, list[GraphNode]] = defaultdict(list)
    for each in graph.nodes:
        if not each.named:  # the profile names such nodes OP_INDEX, in graph order
            unnamed[each.op].append(each)
    writers: dict[str, int] = {}
    for position, node in enumerate(profile.nodes):
        found = named.get(node.name) or (unnamed[node.op].pop(0) if unnamed[node.op] else None)
        if found is None:
            continue
        writers |= dict.fromkeys(found.outputs, position)
        profile.live_tensors.update(found.inputs, found.outputs)
        profile.labels[position] = (
            [node.name, *found.outputs] if found.named else list(found.outputs)
        )
        after = [writers[tensor] for tensor in found.inputs if tensor in writers]
        profile.nodes[position] = replace(node, name=found.name, after=after)
        if found.domain.endswith("nchwc"):
            profile.nodes[position].kernel = f"{node.provider} nchwc {node.op}"
            profile.nodes[position].layout = "nchwc"
