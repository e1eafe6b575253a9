"""ONNX Runtime's onnxruntime_perf_test."""

import re
from pathlib import Path

from compare.errors import Error
from compare.hosts import info
from compare.models.arrays import Arrays, write_test_data
from compare.models.graphs import copy_model, read_graph
from compare.models.inputs import make_inputs
from compare.parsers import onnxruntime_profile
from compare.parsers.parsed import Parsed
from compare.records.graphs import InputSpec
from compare.records.jobs import Build, Model
from compare.records.metrics import Mode
from compare.records.profiles import Profile
from compare.tools.tool import Invocation, Prepared, RunHelper, Tool
from compare.worker.registry import PROVIDER_THREADS

PROFILED_RUNS = 20  # each run writes 1 kB per node


class Program(Tool):
    program = format = "onnxruntime_perf_test"

    def __init__(self, build: Build, mode: Mode) -> None:
        super().__init__(build, mode)
        self.device = build.device.lower().removesuffix("executionprovider")
        self.provider = "" if build.is_on_the_cpu else build.device
        self.sizes: dict[str, int] | None = {}  # sizes for -f; None if inputs come from files

    def prepare(self, model: Model, folder: Path, run: RunHelper) -> Prepared:
        graph = read_graph(model.path)
        if graph is None:
            if model.inputs:
                raise Error("onnxruntime_perf_test takes `inputs` only with an .onnx; remove them")
            return Prepared(model.path)
        arrays = {name: fed.values for name, fed in make_inputs(model, graph.inputs).items()}
        self.sizes = None if model.inputs else _named_sizes(graph.inputs, arrays)
        if self.sizes is not None:
            return Prepared(model.path)
        write_test_data(folder / "test_data_set_0", arrays)  # found next to the model
        return Prepared(str(copy_model(model.path, folder)))

    def arguments(self, invocation: Invocation) -> list[str]:
        words = [] if self.sizes is None else ["-I", "-S", "1"]
        words, threads = [*words, "-e", self.device], self.build.threads
        if self.mode == "throughput":
            cpus = info.available_cpus(self.build)
            streams = self.build.streams or max(1, cpus // (threads or 1))
            words, threads = [*words, "-c", str(streams)], threads or max(1, cpus // streams)
        threads = threads or len(self.build.cpus or ())
        words += ["-x", str(threads)] if threads else []
        if threads and self.device in PROVIDER_THREADS and "-i" not in self.extra_options:
            words += ["-i", f"{PROVIDER_THREADS[self.device]}|{threads}"]
        runs = (
            min(invocation.iterations or PROFILED_RUNS, PROFILED_RUNS)
            if invocation.profile
            else invocation.iterations
        )
        words += ["-m", "times", "-r", str(runs)] if runs else ["-m", "duration", "-t", "1"]
        words += ["-p", str(invocation.folder / "profile")] if invocation.profile else []
        words += [
            word for dim, size in (self.sizes or {}).items() for word in ("-f", f"{dim}:{size}")
        ]
        return [*words, *self.extra_options, invocation.prepared.path]

    def read_profile(
        self, invocation: Invocation, log: Parsed, run: RunHelper
    ) -> tuple[Profile, Path] | None:
        for path in invocation.folder.glob("profile*.json"):  # the name ends with the time of day
            lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
            return onnxruntime_profile.parse(lines, [onnxruntime_profile.count_runs(lines)]), path
        return None


def _named_sizes(specs: list[InputSpec], arrays: Arrays) -> dict[str, int] | None:
    """Return the open dimensions' sizes for -f, or None if -f cannot express them."""
    sizes: dict[str, int] = {}
    for spec in specs:
        for dim, size in zip(spec.shape or [], arrays[spec.name].shape, strict=False):
            # -f splits at spaces and at the first colon, and refuses a size of 0.
            if isinstance(dim, str) and size and not re.search(r"[\s:]|^-", dim):
                if sizes.setdefault(dim, size) != size:
                    return None
            elif not isinstance(dim, int) and size != 1:
                return None
    return sizes
