"""The profiled pass. It is apart from the timing, since profiling can triple a model's time."""

import json
import shutil
import statistics
from collections import defaultdict
from pathlib import Path

import numpy as np

from compare.analysis.attribution import attribute
from compare.errors import Error
from compare.measure.bench import Bench
from compare.measure.process import Reply
from compare.measure.side import rounded
from compare.models.graphs import read_graph, read_onnx
from compare.parsers import onnxruntime_profile, openvino_counters
from compare.records.jobs import ROLES, Role
from compare.records.profiles import Profile
from compare.records.samples import Node, Turn

LIGHT_PROFILE = 0.8  # of a profiled inference is within nodes
MOST_PER_TURN = {"latency": 8, "throughput": 40}  # ONNX Runtime writes 1 kB a node and inference


class Profiler:
    """Gathers `nodes`, with one time per node for each pair of processes."""

    def __init__(self, bench: Bench, captures: Path, ref_ms: float) -> None:
        self.bench, self.captures, self.ref_ms = bench, captures, ref_ms
        self.nodes: dict[Role, list[Node]] = {}
        self.pairs = 0

    def add_pair(self) -> None:
        profiles, profiled_ms = self._profile_pair()
        times = _paired_times(profiles)
        # The machine's speed has moved since the timing. Where profiling costs little, the
        # ref's two latencies show by how much, and the nodes are put on the timing's scale.
        is_light = sum(times["ref"]) / 1000 >= LIGHT_PROFILE * profiled_ms
        scale = self.ref_ms / profiled_ms if is_light else 1.0
        for role, profile in profiles.items():
            if role not in self.nodes:
                attribute(profile, read_graph(self.bench.sides[role].model.path))
                self.nodes[role] = profile.nodes
                _note_streams(profile)
            twins = _twins(self.nodes[role], profile.nodes)
            for node, position in zip(self.nodes[role], twins, strict=True):
                node.us.append(0.0 if position is None else rounded(scale * times[role][position]))
        self.pairs += 1

    def _profile_pair(self) -> tuple[dict[Role, Profile], float]:
        """Both profiles, and the ref's latency while it was profiled."""
        bench, is_first = self.bench, self.pairs == 0
        folders = {role: bench.scratch / f"profile-{role}" for role in ROLES}
        arguments = {
            role: {"profile": {"folder": str(folder), "with_graph": is_first}}
            for role, folder in folders.items()
        }
        requests = max(side.requests for side in bench.sides.values())
        count = min(
            bench.pace.turn_size(), max(MOST_PER_TURN[bench.job.settings.mode], 2 * requests)
        )
        rounds = bench.pace.profiled_rounds(count)
        replies: dict[Role, Reply] = {}
        turns: dict[Role, list[Turn]] = {}
        for folder in folders.values():
            folder.mkdir()
        try:
            for roles in bench.shifts(self.pairs):
                with bench.running(roles, False, "together", arguments) as workers:
                    for worker in workers:
                        worker.infer(requests, "profile")
                    for _ in range(rounds // 2):
                        for worker in bench.pace.two_rounds(workers):
                            worker.add_turn(worker.infer(count, "profile"), count > 1)
                    turns |= {worker.side.role: worker.turns for worker in workers}
                    replies |= {w.side.role: w.call("profile", "end_profile") for w in workers}
            if is_first:
                self._keep(replies)
            profiles = {role: _parse(replies[role], [count] * rounds) for role in ROLES}
            return profiles, statistics.median(turn.median_ms for turn in turns["ref"])
        finally:
            for folder in folders.values():
                shutil.rmtree(folder)

    def _keep(self, replies: dict[Role, Reply]) -> None:
        self.captures.mkdir(parents=True, exist_ok=True)
        for role, reply in replies.items():
            shutil.copyfile(reply["profile"], self.captures / f"{role}.profile.json")


def _parse(reply: Reply, turn_sizes: list[int]) -> Profile:
    with open(reply["profile"], encoding="utf-8", errors="replace") as file:
        if reply["format"] == "openvino":
            profile = openvino_counters.parse(json.load(file), len(turn_sizes))
        else:
            graph = reply["graph"] and read_onnx(reply["graph"], keep_constant=True)
            profile = onnxruntime_profile.parse(file, turn_sizes, graph)
    if not profile.nodes or len(profile.turns) < len(turn_sizes):
        raise Error("the runtime's profile holds no node times")
    return profile


def _paired_times(profiles: dict[Role, Profile]) -> dict[Role, list[float]]:
    """Each node's typical share of its turn, times a total that the machine's drift is out of."""
    turns = {
        role: np.array([np.mean(streams, axis=0) for streams in profile.turns])
        for role, profile in profiles.items()
    }
    totals = {role: np.maximum(each.sum(axis=1), 1e-9) for role, each in turns.items()}
    ref_total = np.median(totals["ref"])
    return {
        role: list(
            np.median(turns[role] / totals[role][:, None], axis=0)
            * ref_total
            * np.median(totals[role] / totals["ref"])
        )
        for role in ROLES
    }


def _note_streams(profile: Profile) -> None:
    streams = max(len(turn) for turn in profile.turns)
    whole = [turn for turn in profile.turns if len(turn) == streams]
    for position, node in enumerate(profile.nodes if streams > 1 else []):
        node.stream_us = [
            rounded(statistics.median(turn[stream][position] for turn in whole))
            for stream in range(streams)
        ]


def _twins(known: list[Node], launched: list[Node]) -> list[int | None]:
    """Where each known node is in another launch, which may have numbered its own differently."""
    stable = {n.name for n in known if "_token_" not in n.name and not n.op.startswith("Reorder")}
    stable &= {node.name for node in launched}

    def key(node: Node) -> tuple[str, ...]:
        return (node.op, node.name) if node.name in stable else (node.op, "", node.shape)

    positions = defaultdict(list)
    for position, node in reversed(list(enumerate(launched))):
        positions[key(node)].append(position)
    return [positions[key(node)].pop() if positions[key(node)] else None for node in known]
