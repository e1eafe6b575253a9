"""TensorRT's trtexec. Its flags follow samples/common/sampleOptions.cpp, from 8.2 to 11.1."""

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
from compare.tools.tool import BadSetting, Invocation, Prepared, RunHelper, Tool, dimensions

PRECISIONS = {"f32": "--noTF32", "f16": "--fp16", "bf16": "--bf16"}
USUAL_RELEASE = (10, 0)  # assumed if the program does not show its release


class Program(Tool):
    program = format = "trtexec"

    def __init__(self, build: Build, mode: Mode) -> None:
        super().__init__(build, mode)
        number = re.fullmatch(r"(?:(?:gpu|cuda)[.:]?)?(\d*)", build.device.lower())
        if not number:
            raise Error(f"device '{build.device}' is no GPU; give its number, as in 0")
        self.gpu = number[1] or "0"
        self.release: tuple[int, int] | None = None

    def prepare(self, model: Model, folder: Path, run: RunHelper) -> Prepared:
        self.release = self.release or trtexec.release_of(self.help("--help", run))
        is_onnx = model.path.lower().endswith(".onnx")
        graph = read_graph(model.path) if is_onnx else None
        if graph:
            fed = make_inputs(model, graph.inputs)
            shapes = {
                s.name: list(fed[s.name].values.shape) for s in graph.inputs if not s.is_fixed
            }
        else:
            shapes = {name: size for name, size in model.shapes.items() if isinstance(size, list)}
        listed = ",".join(self._named(name, dimensions(shape)) for name, shape in shapes.items())
        self.common = [f"--device={self.gpu}", *([f"--shapes={listed}"] if listed else [])]
        if not is_onnx:
            return Prepared(model.path)
        engine = folder / "model.engine"
        words = [self.program, f"--onnx={model.path}", f"--saveEngine={engine}", *self.common]
        words += [*self._precision(), "--warmUp=0", "--duration=0", "--iterations=1"]
        output, ms = run("compile", words + self._final_arguments())
        metrics = {"compile": self.read(output).metrics.get("compile", ms)}
        metrics["artifact_size"] = engine.stat().st_size / 2**20
        specs = graph.inputs if graph else None
        return Prepared(str(engine), specs=specs, metrics=metrics, is_tuned=True)

    def arguments(self, invocation: Invocation) -> list[str]:
        words = [f"--loadEngine={invocation.prepared.path}", *self.common, "--percentile=95"]
        words += (
            [f"--iterations={invocation.iterations}", "--duration=0"]
            if invocation.iterations
            else ["--duration=1"]
        )
        if self.mode == "throughput":
            flag = "--streams" if self._is_before(8, 6) else "--infStreams"
            words.append(f"{flag}={self.build.streams or 2}")
        loaded = []
        for index, (each, file) in enumerate(invocation.inputs):
            np.load(file).tofile(invocation.folder / f"{index}.bin")
            # Pass a bare file name, since the folder may contain a colon, a comma or a quote.
            loaded.append(self._named(each.name, f"{index}.bin"))
        if loaded:
            words.append("--loadInputs=" + ",".join(loaded))
        if invocation.profile:  # without a separate run, the profile replaces the summary
            words += [
                f"--exportProfile={invocation.folder / 'profile.json'}",
                "--separateProfileRun",
            ]
        return words + self._final_arguments()

    def read_profile(
        self, invocation: Invocation, log: Parsed, run: RunHelper
    ) -> tuple[Profile, Path] | None:
        path = invocation.folder / "profile.json"
        if not path.exists():
            return None
        (export,) = trtexec.parse_export(path.read_text(encoding="utf-8", errors="replace"))
        return node_times.from_streams(export.streams), path

    def _is_before(self, major: int, minor: int = 0) -> bool:
        return (self.release or USUAL_RELEASE) < (major, minor)

    def _named(self, name: str, value: str) -> str:
        """Format `name:value`. trtexec splits at the last colon, and from 8.5 accepts a quoted
        name.
        """
        if re.search("[,']", name):
            raise Error(f"trtexec cannot be given an input named {name!r}; rename it")
        return f"{name}:{value}" if self._is_before(8, 5) else f"'{name}':{value}"

    def _precision(self) -> list[str]:
        precision = self.build.precision
        if precision in ("f16", "bf16") and not self._is_before(11):
            raise BadSetting(
                f"precision: TensorRT 11 runs a model in the types that it was saved with; "
                f"convert the model to {precision}, and remove the key"
            )
        if precision == "bf16" and self._is_before(9):
            raise BadSetting("precision: TensorRT has bf16 from release 9 on; use f16")
        return [PRECISIONS[precision]] if precision else []

    def _final_arguments(self) -> list[str]:
        """Return `extra_options`, plus flags that make release 11 time the same things as 10."""
        undoing = [each.undone_by for each in trtexec.TIMING]
        words = [word for word in self.extra_options if word not in undoing]
        if self._is_before(11):
            return words
        return [e.undone_by for e in trtexec.TIMING if e.flag not in self.extra_options] + words
