"""The profiled pass. It is apart from the timing, since profiling can triple a model's time."""

import json
import shutil
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from compare.analysis.nodes.samples import add_times, first_nodes
from compare.errors import Error
from compare.hosts.process import Reply
from compare.measure.schedule.pairs import Bench
from compare.models.graphs import read_graph, read_onnx
from compare.parsers import node_times, onnxruntime_profile, openvino_counters
from compare.records.jobs import Role
from compare.records.profiles import Profile
from compare.records.samples import Node

LIGHT_PROFILE = 0.8  # of a profiled inference is within nodes
MOST_PER_TURN = {"latency": 8, "throughput": 40}  # ONNX Runtime writes 1 kB a node and inference


class Profiled(NamedTuple):
    profile: Profile
    latency_ms: float | None


class Profiler:
    """Gathers `nodes`, with one time per node for each pair of processes."""

    def __init__(self, bench: Bench, captures: Path) -> None:
        self.bench, self.captures = bench, captures
        self.nodes: dict[Role, list[Node]] = {}
        self.pairs = 0

    def add_pair(self, latency_ms: dict[Role, float]) -> None:
        """`latency_ms` is each side's unprofiled latency, where it is known."""
        found: dict[Role, Profiled] = {}
        for roles in self.bench.shifts(self.pairs):
            found |= self._profile(roles, keep_as=None if self.pairs else "profile")
        is_paired = self.bench.method == "paired" and not self.bench.tools
        base = self.bench.roles[0]
        for role, (profile, _) in found.items():
            against = base if is_paired else role
            times = _times(profile, found[against].profile)
            scale = _drift(found[against], latency_ms.get(against))
            if role not in self.nodes:
                self.nodes[role] = first_nodes(
                    profile, read_graph(self.bench.job.models[role].path)
                )
            add_times(self.nodes[role], profile.nodes, [us * scale for us in times])
        self.pairs += 1

    def capture(self, role: Role, name: str) -> None:
        """Only keep the file that the runtime's own profiler writes."""
        self._profile([role], keep_as=name)

    def _profile(self, roles: Sequence[Role], keep_as: str | None) -> dict[Role, Profiled]:
        bench, found = self.bench, {}
        for role in filter(bench.tools.__contains__, roles):
            path = self.captures / f"{role}.{keep_as}" if keep_as else None
            profile, log = bench.tools[role].profile(bench.launch_size(), path)
            found[role] = Profiled(profile, log.metrics.get("latency_avg"))
        if workers := [role for role in roles if role not in found]:
            with tempfile.TemporaryDirectory(dir=bench.scratch) as folder:
                found |= self._profile_workers(workers, Path(folder), keep_as)
        return found

    def _profile_workers(
        self, roles: list[Role], folder: Path, keep_as: str | None
    ) -> dict[Role, Profiled]:
        bench, arguments = self.bench, {}
        for role in roles:
            (folder / role).mkdir()
            arguments[role] = {
                "profile": {"folder": str(folder / role), "with_graph": keep_as == "profile"}
            }
        requests = max(side.requests for side in bench.sides.values())
        count = min(
            bench.pace.turn_size(), max(MOST_PER_TURN[bench.job.settings.mode], 2 * requests)
        )
        rounds = bench.pace.profiled_rounds(count)
        with bench.running(roles, False, "together", arguments) as workers:
            for worker in workers:
                worker.infer(requests, "profile")
            for _ in range(rounds // 2):
                for worker in bench.pace.two_rounds(workers):
                    worker.add_turn(worker.infer(count, "profile"), count > 1)
            replies = {worker: worker.call("profile", "end_profile") for worker in workers}
        found = {}
        for worker, reply in replies.items():
            if keep_as:
                self.captures.mkdir(parents=True, exist_ok=True)
                kept = self.captures / f"{worker.side.role}.{keep_as}.json"
                shutil.copyfile(reply.get("capture") or reply["profile"], kept)
            latency_ms = statistics.median(turn.median_ms for turn in worker.turns)
            found[worker.side.role] = Profiled(_parse(reply, [count] * rounds), latency_ms)
        return found


def _parse(reply: Reply, turn_sizes: list[int]) -> Profile:
    with open(reply["profile"], encoding="utf-8", errors="replace") as file:
        if reply["format"] == "openvino":
            profile = openvino_counters.parse(json.load(file), len(turn_sizes))
        elif reply["format"] == "onnxruntime":
            graph = reply["graph"] and read_onnx(reply["graph"], keep_constant=True)
            profile = onnxruntime_profile.parse(file, turn_sizes, graph)
        else:
            profile = node_times.from_runs(json.load(file), turn_sizes)
    if not profile.nodes or len(profile.turns) < len(turn_sizes):
        raise Error("the runtime's profile holds no node times")
    return profile


def _by_turn(profile: Profile) -> tuple[np.ndarray, np.ndarray]:
    nodes = np.array([np.mean(streams, axis=0) for streams in profile.turns])
    return nodes, np.maximum(nodes.sum(axis=1), 1e-9)


def _times(profile: Profile, against: Profile) -> list[float]:
    """Each node's typical share of its turn, of a total that is taken round by round."""
    (nodes, totals), (_, base) = _by_turn(profile), _by_turn(against)
    return list(
        np.median(nodes / totals[:, None], axis=0) * np.median(base) * np.median(totals / base)
    )


def _drift(profiled: Profiled, unprofiled_ms: float | None) -> float:
    """How the machine's speed has moved since the timing. It shows only if profiling is cheap."""
    in_nodes_ms = np.median(_by_turn(profiled.profile)[1]) / 1000
    if unprofiled_ms and profiled.latency_ms and in_nodes_ms >= LIGHT_PROFILE * profiled.latency_ms:
        return unprofiled_ms / profiled.latency_ms
    return 1.0
