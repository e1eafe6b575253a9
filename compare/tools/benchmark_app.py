"""OpenVINO's benchmark_app."""

from pathlib import Path

from compare.parsers import benchmark_app, node_times, openvino_counters
from compare.parsers.parsed import Parsed
from compare.records.profiles import Profile
from compare.tools.tool import Invocation, RunHelper, Tool, dimensions

TYPES = {"float": "f", "uint": "u", "int": "i", "bool": "boolean"}
COUNTERS = "benchmark_average_counters_report.csv"


class Program(Tool):
    program = format = "benchmark_app"
    may_be_python = True

    def arguments(self, invocation: Invocation) -> list[str]:
        words = ["-m", invocation.prepared.path, "-d", self.build.device.upper()]
        # The default of -api changed between releases.
        words += ["-api", "sync" if self.mode == "latency" else "async", *self._parallelism()]
        words += ["-niter", str(invocation.iterations)] if invocation.iterations else ["-t", "1"]
        words += ["-infer_precision", self.build.precision] if self.build.precision else []
        if invocation.profile:
            words += ["-exec_graph_path", str(invocation.folder / "graph.xml")]
            words += ["-report_type", "average_counters", "-report_folder", str(invocation.folder)]
        return words + _inputs(invocation) + self.extra_options

    def read_profile(
        self, invocation: Invocation, log: Parsed, run: RunHelper
    ) -> tuple[Profile, Path] | None:
        # Only the graph has the original names, but not every device can write one.
        graph, counters = invocation.folder / "graph.xml", invocation.folder / COUNTERS
        if graph.exists():
            data = benchmark_app.executed_graph(graph.read_bytes(), self.build.device.upper())
            return openvino_counters.parse(data, turns=1), graph
        if not counters.exists():
            return None
        (table,) = benchmark_app.parse_counters(counters.read_text(errors="replace"))
        return node_times.from_streams(table.streams), counters

    def _parallelism(self) -> list[str]:
        threads, streams = self.build.threads, self.build.streams
        if not (threads or streams):
            return ["-hint", self.mode]
        streams = 1 if self.mode == "latency" else streams
        words = ["-hint", "none"]  # either count is an error beside any other hint
        words += ["-nthreads", str(threads)] if threads else []
        return words + (["-nstreams", str(streams)] if streams else [])


def _inputs(invocation: Invocation) -> list[str]:
    if not invocation.inputs:
        return []
    if len(invocation.inputs) == 1:  # no name is needed, and a name with a colon would be split
        ((only, file),) = invocation.inputs
        # Without -ip, anything that looks like an image is made u8.
        words = ["-i", file, "-ip", _type(only.dtype)]
        shapes = f"[{dimensions(only.shape, ',')}]"
    else:
        words = ["-i", ",".join(f"{each.name}:{file}" for each, file in invocation.inputs)]
        words += [
            "-iop",
            ",".join(f"{each.name}:{_type(each.dtype)}" for each, _ in invocation.inputs),
        ]
        shapes = ",".join(
            f"{each.name}[{dimensions(each.shape, ',')}]" for each, _ in invocation.inputs
        )
    return [*words, "-data_shape", shapes] if _is_open(invocation) else words


def _is_open(invocation: Invocation) -> bool:
    return not all(spec.is_fixed for spec in invocation.prepared.specs or [])


def _type(dtype: str) -> str:
    kind = dtype.rstrip("0123456789")
    return TYPES.get(kind, kind) + dtype.removeprefix(kind)
