"""IREE's programs: its compiler, iree-benchmark-module, and the reader of its profiles."""

import os
import re
from pathlib import Path

from compare.config.commands import split_command
from compare.errors import Error, suggest
from compare.hosts import gpus
from compare.models.graphs import read_graph
from compare.parsers import iree_profile, mlir_signature, node_times
from compare.parsers.parsed import Parsed
from compare.records.graphs import InputSpec
from compare.records.jobs import Build, Model
from compare.records.metrics import Mode
from compare.records.profiles import Profile
from compare.tools.tool import Invocation, Prepared, RunHelper, Tool
from compare.worker.registry import iree_device

OPSET = 17  # older graphs are upgraded, since the importer supports few older operators
BACKENDS = {"cuda": "cuda", "hip": "rocm", "vulkan": "vulkan-spirv", "metal": "metal-spirv"}
# By back end: the flag that names a GPU, and an example of its value.
GPU_FLAGS = {
    "cuda": ("--iree-cuda-target", "sm_80"),
    "rocm": ("--iree-rocm-target", "gfx942"),
    "vulkan-spirv": ("--iree-vulkan-target", "rdna3"),
}
NAMES_A_GPU = re.compile(r"--iree-((cuda|rocm|hip|vulkan)-target(=|$)|hal-cuda-llvm-target-arch)")
REPETITIONS = 5  # the tool reports only means, so the median is taken over repetitions
PROFILED_RUNS = 20


class Program(Tool):
    program = "iree-benchmark-module"
    format = "google_benchmark"

    def __init__(self, build: Build, mode: Mode) -> None:
        super().__init__(build, mode)
        if mode == "throughput" and build.runtime == self.program:
            raise Error(f"{self.program} runs one request at a time; drop --tput, or use `iree`")

    def prepare(self, model: Model, folder: Path, run: RunHelper) -> Prepared:
        source, module, metrics = Path(model.path), Path(model.path), {}
        if source.suffix.lower() != ".vmfb":
            module = folder / "model.vmfb"
            metrics["compile"] = self._compile(source, module, run)
        metrics["artifact_size"] = module.stat().st_size / 2**20
        dump, _ = run("compile", ["iree-dump-module", str(module)])
        functions = mlir_signature.exported(dump)
        function = _choose(list(functions), model.function)
        return Prepared(
            str(module), function, _specs(model, function, functions[function]), metrics
        )

    def arguments(self, invocation: Invocation) -> list[str]:
        words = [
            f"--module={invocation.prepared.path}",
            f"--function={invocation.prepared.function}",
        ]
        words += [
            f"--device={iree_device(self.build.device)}",
            "--time_unit=ns",
            "--print_statistics",
        ]
        words += [f"--input=@{file}" for _, file in invocation.inputs]
        threads = self.build.threads or len(self.build.cpus or ())
        words += [f"--task_topology_group_count={threads}"] if threads else []
        words += [f"--{key}={value}" for key, value in self.build.options.items()]
        if invocation.profile:
            words += [f"--benchmark_min_time={min(invocation.iterations or 3, PROFILED_RUNS)}x"]
            modes = (
                "host-execution"
                if self.build.device.lower().startswith("local")
                else "dispatch-events"
            )
            words += [f"--device_profiling_mode={modes},executable-metadata"]
            words += [f"--device_profiling_output={invocation.folder / 'profile.ireeprof'}"]
        else:
            each = (
                f"{-(-invocation.iterations // REPETITIONS)}x" if invocation.iterations else "0.1s"
            )
            words += [f"--benchmark_min_time={each}", f"--benchmark_repetitions={REPETITIONS}"]
        return words + self.extra_options

    def read_profile(
        self, invocation: Invocation, log: Parsed, run: RunHelper
    ) -> tuple[Profile, Path] | None:
        path = invocation.folder / "profile.ireeprof"
        if not path.exists():  # a release that lacks the flags ignores them
            return None
        rows, _ = run("profile", ["iree-profile", "dispatch", "--format=jsonl", str(path)])
        nodes = iree_profile.parse(rows, float(log.facts["iterations"]))
        return node_times.from_streams([nodes], are_names_clues=False), path

    def stage_of(self, message: str) -> str:
        if re.search(r"creating (driver|device)|UNAVAILABLE|no driver", message):
            return "driver"
        return "inputs" if re.search(r"mismatch|buffer_view\.assert", message) else "benchmark"

    def _compile(self, source: Path, module: Path, run: RunHelper) -> float:
        if source.suffix.lower() == ".onnx":
            graph, mlir = read_graph(str(source)), module.with_suffix(".mlir")
            is_old = graph is None or graph.opset < OPSET
            upgrade = ["--opset-version", str(OPSET)] if is_old else []
            run("compile", ["iree-import-onnx", str(source), *upgrade, "-o", str(mlir)])
            source = mlir
        options = split_command(self.build.compile_options)
        backend = BACKENDS.get(self.build.device.lower().split(":")[0], "llvm-cpu")
        if not any(option.startswith("--iree-hal-target") for option in options):
            options.append(f"--iree-hal-target-backends={backend}")
        if backend == "llvm-cpu" and not any("llvmcpu-target" in option for option in options):
            options.append("--iree-llvmcpu-target-cpu=host")
        if backend in GPU_FLAGS and not any(map(NAMES_A_GPU.match, options)):
            options.append(self._gpu_option(backend, run))
        return run("compile", ["iree-compile", str(source), *options, "-o", str(module)])[1]

    def _gpu_option(self, backend: str, run: RunHelper) -> str:
        """Name this host's GPU. The compiler's own default is a generic or a far older one."""
        flag, example = GPU_FLAGS[backend]
        env, found = os.environ | self.build.env, None
        if backend == "cuda":
            found = gpus.nvidia_architecture(self.build.device.partition("://")[2], env)
        elif backend == "rocm":
            found = gpus.amd_architecture(env)
            is_renamed = f"{flag}=" in run("compile", ["iree-compile", "--help"])[0]
            flag = flag if is_renamed else "--iree-hip-target"
        if not found:
            raise Error(
                f"the GPU behind {self.build.device} is not known, and the compiler would not tune "
                f"for it; name it in `compile_options`, as in {flag}={example}"
            )
        return f"{flag}={found}"


def _choose(functions: list[str], wanted: str | None) -> str:
    if wanted in functions or (wanted is None and len(functions) == 1):
        return wanted or functions[0]
    if wanted:
        raise Error(f"the module has no function '{wanted}'; {suggest(wanted, functions)}")
    raise Error(f"the module has the functions {', '.join(functions)}; choose one with `function`")


def _specs(model: Model, function: str, declared: list[InputSpec]) -> list[InputSpec]:
    """Read the inputs from the source if possible, since a module may keep only their count."""
    suffix = Path(model.path).suffix.lower()
    if suffix == ".onnx" and (graph := read_graph(model.path)):
        return graph.inputs
    if suffix == ".mlir" and any(spec.shape is None for spec in declared):
        with open(model.path, encoding="utf-8", errors="replace") as lines:
            return mlir_signature.in_source(lines, function) or declared
    return declared
