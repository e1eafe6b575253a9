"""ONNX Runtime's onnxruntime_perf_test. It makes its own inputs, in the shapes that we chose."""

import os
from pathlib import Path

from compare.errors import Error
from compare.parsers import onnxruntime_profile
from compare.parsers.parsed import Parsed
from compare.records.jobs import Model
from compare.records.profiles import Profile
from compare.tools.tool import Invocation, Prepared, RunHelper, Tool

PROFILED_RUNS = 20  # each writes 1 kB a node


class Program(Tool):
    program = format = "onnxruntime_perf_test"

    def prepare(self, model: Model, folder: Path, run: RunHelper) -> Prepared:
        if model.inputs:
            raise Error("onnxruntime_perf_test makes its own inputs; remove `inputs`")
        return Prepared(model.path)

    def arguments(self, invocation: Invocation) -> list[str]:
        provider = self.build.device.lower().removesuffix("executionprovider")
        words, threads = ["-I", "-S", "1", "-e", provider], self.build.threads
        if self.mode == "throughput":
            cpus = len(self.build.cpus or ()) or os.cpu_count() or 1
            streams = self.build.streams or max(1, cpus // (threads or 1))
            words, threads = [*words, "-c", str(streams)], threads or max(1, cpus // streams)
        threads = threads or len(self.build.cpus or ())
        words += ["-x", str(threads)] if threads else []
        runs = (
            min(invocation.iterations or PROFILED_RUNS, PROFILED_RUNS)
            if invocation.profile
            else invocation.iterations
        )
        words += ["-m", "times", "-r", str(runs)] if runs else ["-m", "duration", "-t", "1"]
        words += ["-p", str(invocation.folder / "profile")] if invocation.profile else []
        sizes = {
            dim: size
            for spec, (fed, _) in zip(
                invocation.prepared.specs or [], invocation.inputs, strict=False
            )
            for dim, size in zip(spec.shape or [], fed.shape, strict=False)
            if isinstance(dim, str)
        }
        words += [word for dim, size in sizes.items() for word in ("-f", f"{dim}:{size}")]
        return [*words, *self.extra_options, invocation.prepared.path]

    def read_profile(
        self, invocation: Invocation, log: Parsed, run: RunHelper
    ) -> tuple[Profile, Path] | None:
        for path in invocation.folder.glob("profile*.json"):  # the name ends with the time of day
            lines = path.read_text(encoding="utf-8", errors="replace").splitlines()
            return onnxruntime_profile.parse(lines, [onnxruntime_profile.count_runs(lines)]), path
        return None
