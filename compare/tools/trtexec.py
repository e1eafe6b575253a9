"""TensorRT's trtexec. An ONNX model is built into an engine once, and every launch loads that."""

import re
from pathlib import Path

import numpy as np

from compare.errors import Error
from compare.models.graphs import read_graph
from compare.models.inputs import make_inputs
from compare.parsers import node_times, trtexec
from compare.parsers.parsed import Parsed
from compare.records.jobs import Build, Model
from compare.records.metrics import Mode
from compare.records.profiles import Profile
from compare.tools.tool import Invocation, Prepared, RunHelper, Tool, dimensions

PRECISIONS = {"f32": "--noTF32", "f16": "--fp16", "bf16": "--bf16"}


class Program(Tool):
    program = format = "trtexec"

    def __init__(self, build: Build, mode: Mode) -> None:
        super().__init__(build, mode)
        number = re.fullmatch(r"(?:(?:gpu|cuda)[.:]?)?(\d*)", build.device.lower())
        if not number:
            raise Error(f"device '{build.device}' is no GPU; give its number, as in 0")
        self.common = [f"--device={number[1] or 0}"]

    def prepare(self, model: Model, folder: Path, run: RunHelper) -> Prepared:
        graph = read_graph(model.path) if model.path.lower().endswith(".onnx") else None
        if graph:
            shapes = {
                n: list(fed.values.shape) for n, fed in make_inputs(model, graph.inputs).items()
            }
            shapes = {spec.name: shapes[spec.name] for spec in graph.inputs if not spec.is_fixed}
        else:
            shapes = {name: size for name, size in model.shapes.items() if isinstance(size, list)}
        listed = ",".join(f"{_quoted(name)}:{dimensions(shape)}" for name, shape in shapes.items())
        if listed:
            self.common.append(f"--shapes={listed}")
        if not model.path.lower().endswith(".onnx"):
            return Prepared(model.path)
        engine = folder / "model.engine"
        words = [self.program, f"--onnx={model.path}", f"--saveEngine={engine}", *self.common]
        words += [PRECISIONS[self.build.precision]] if self.build.precision else []
        words += ["--warmUp=0", "--duration=0", "--iterations=1", *self.extra_options]
        output, ms = run("compile", words)
        metrics = {"compile": self.read(output).metrics.get("compile", ms)}
        metrics["artifact_size"] = engine.stat().st_size / 2**20
        return Prepared(str(engine), specs=graph.inputs if graph else None, metrics=metrics)

    def arguments(self, invocation: Invocation) -> list[str]:
        words = [f"--loadEngine={invocation.prepared.path}", *self.common, "--percentile=95"]
        words += (
            [f"--iterations={invocation.iterations}", "--duration=0"]
            if invocation.iterations
            else ["--duration=1"]
        )
        if self.mode == "throughput":
            words.append(f"--infStreams={self.build.streams or 2}")
        raw = {
            each.name: invocation.folder / f"{index}.bin"
            for index, (each, _) in enumerate(invocation.inputs)
        }
        for each, file in invocation.inputs:
            np.load(file).tofile(raw[each.name])
        if raw:
            words.append("--loadInputs=" + ",".join(f"{_quoted(n)}:{p}" for n, p in raw.items()))
        if invocation.profile:  # without a run of its own, the profile replaces the summary
            words += [
                f"--exportProfile={invocation.folder / 'profile.json'}",
                "--separateProfileRun",
            ]
        return words + self.extra_options

    def read_profile(
        self, invocation: Invocation, log: Parsed, run: RunHelper
    ) -> tuple[Profile, Path] | None:
        path = invocation.folder / "profile.json"
        if not path.exists():
            return None
        (export,) = trtexec.parse_export(path.read_text(encoding="utf-8", errors="replace"))
        return node_times.from_streams(export.streams), path


def _quoted(name: str) -> str:
    return f"'{name}'" if ":" in name else name
