"""Reads the profile that a worker wrote, in whichever format its runtime has."""

import json
import math

from compare.errors import Error
from compare.models.graphs import read_onnx
from compare.parsers import node_times, onnxruntime_profile, openvino_counters
from compare.records.profiles import Profile
from compare.worker.messages import ProfileFiles


def read_profile(files: ProfileFiles, turn_sizes: list[int]) -> Profile:
    """Read the node times of the last turns, which had these numbers of calls."""
    with open(files.profile, encoding="utf-8", errors="replace") as file:
        if files.format == "openvino":
            profile = openvino_counters.parse(json.load(file), len(turn_sizes))
        elif files.format == "onnxruntime":
            graph = read_onnx(files.graph, keep_constant=True) if files.graph else None
            profile = onnxruntime_profile.parse(file, turn_sizes, graph)
        else:
            profile = node_times.from_runs(json.load(file), turn_sizes)
    if not profile.nodes or len(profile.turns) < len(turn_sizes):
        raise Error("the runtime's profile holds no node times")
    times = (us for turn in profile.turns for stream in turn for us in stream)
    if not all(map(math.isfinite, times)):
        raise Error("the runtime's profile holds a time that is no number")
    return profile
