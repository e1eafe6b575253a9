"""OpenVINO's benchmark_app. Two programs have that name, in Python and in C++."""

import re
import shutil
from pathlib import Path

from compare.hosts import info
from compare.models.graphs import read_graph
from compare.parsers import benchmark_app, node_times, openvino_counters
from compare.parsers.parsed import Parsed
from compare.records.jobs import Model
from compare.records.profiles import Profile
from compare.tools.tool import Invocation, Prepared, RunHelper, Tool, dimensions

TYPES = {"float": "f", "uint": "u", "int": "i"}
PLAIN_NAME = re.compile(r"[\w.]+")  # the Python program accepts only such names after -i
COUNTERS = "benchmark_average_counters_report.csv"


class Program(Tool):
    program = format = "benchmark_app"
    may_be_python = True
    goes_by_position = False

    def prepare(self, model: Model, folder: Path, run: RunHelper) -> Prepared:
        graph = read_graph(model.path)
        names = [spec.name for spec in graph.inputs] if graph else []
        if len(names) < 2 or all(map(PLAIN_NAME.fullmatch, names)):
            return Prepared(model.path)
        self.goes_by_position = "--paths_to_input" in self.help("-h", run)  # only in Python
        unfed = [] if self.goes_by_position else [name for name in names if not _fits_cpp(name)]
        note = f"this benchmark_app takes no file for {', '.join(unfed)}, and used random values"
        return Prepared(model.path, notes=(note,) if unfed else ())

    def arguments(self, invocation: Invocation) -> list[str]:
        words = ["-m", invocation.prepared.path, "-d", self.build.device.upper()]
        # The default of -api changed between releases.
        words += ["-api", "sync" if self.mode == "latency" else "async", *self._parallelism()]
        words += ["-niter", str(invocation.iterations)] if invocation.iterations else ["-t", "1"]
        words += ["-infer_precision", self.build.precision] if self.build.precision else []
        if invocation.profile:
            words += ["-exec_graph_path", str(invocation.folder / "graph.xml")]
            words += ["-report_type", "average_counters", "-report_folder", str(invocation.folder)]
        words += [*self._files(invocation), *_types(invocation), *_open_shapes(invocation)]
        return words + self.extra_options

    def read_profile(
        self, invocation: Invocation, log: Parsed, run: RunHelper
    ) -> tuple[Profile, Path] | None:
        # Read the executed graph, which has the original names, or else the counters file.
        graph, counters = invocation.folder / "graph.xml", invocation.folder / COUNTERS
        if graph.exists():
            data = benchmark_app.executed_graph(graph.read_bytes(), self.build.device.upper())
            if (profile := openvino_counters.parse(data, turns=1)).nodes:  # empty on an NPU
                return profile, graph
        if not counters.exists():
            return None
        (table,) = benchmark_app.parse_counters(counters.read_text(errors="replace"))
        return node_times.from_streams(table.streams), counters

    def _parallelism(self) -> list[str]:
        threads, streams = self.build.threads, self.build.streams
        if self.mode == "throughput" and self.build.is_on_the_cpu and info.cpu_limit():
            threads = threads or info.available_cpus(self.build)
            streams = streams or threads
        if not (threads or streams):
            return ["-hint", self.mode]
        streams = 1 if self.mode == "latency" else streams
        words = ["-hint", "none"]  # -nthreads and -nstreams are refused with any other hint
        words += ["-nthreads", str(threads)] if threads else []
        return words + (["-nstreams", str(streams)] if streams else [])

    def _files(self, invocation: Invocation) -> list[str]:
        """Copy the input files and pass bare names, since a colon or comma would split a path."""
        files = {each.name: f"{index}.npy" for index, (each, _) in enumerate(invocation.inputs)}
        for each, path in invocation.inputs:
            shutil.copyfile(path, invocation.folder / files[each.name])
        if len(files) == 1 or (files and self.goes_by_position):
            return ["-i", ",".join(files.values())]
        # The C++ program takes one input per -i.
        return [
            w for name, file in files.items() if _fits_cpp(name) for w in ("-i", f"{name}:{file}")
        ]


def _fits_cpp(name: str) -> bool:
    """Whether the C++ program accepts this input name: no colon, quote or leading dash."""
    return not re.search(r'[:"]|^-', name)


def _types(invocation: Invocation) -> list[str]:
    """Pass the input types, or image-like inputs become u8. Booleans have no common spelling."""
    types = {each.dtype for each, _ in invocation.inputs}
    if len(types) == 1 and types != {"bool"}:
        return ["-ip", _type(types.pop())]
    images = [each for each, _ in invocation.inputs if len(each.shape) > 2 and each.dtype != "bool"]
    return (
        ["-iop", ",".join(f"{each.name}:{_type(each.dtype)}" for each in images)] if images else []
    )


def _open_shapes(invocation: Invocation) -> list[str]:
    """Pass -data_shape for dynamic inputs only, since the C++ program refuses it for others."""
    shapes = [
        f"{each.name if len(invocation.inputs) > 1 else ''}[{dimensions(each.shape, ',')}]"
        for spec, (each, _) in zip(invocation.prepared.specs or [], invocation.inputs, strict=True)
        if not spec.is_fixed
    ]
    return ["-data_shape", ",".join(shapes)] if shapes else []


def _type(dtype: str) -> str:
    kind = dtype.rstrip("0123456789")
    return TYPES.get(kind, kind) + dtype.removeprefix(kind)
