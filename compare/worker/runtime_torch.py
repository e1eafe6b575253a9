"""PyTorch, eager or compiled, from a .pt2 or a TorchScript file."""

from __future__ import annotations

import contextlib
import functools
import importlib
import json
import os
import tempfile
import warnings
from collections import Counter
from typing import Any, Callable

import numpy as np
import torch
from torch.utils import _pytree as pytree

from .adapter import Adapter, BadOption, Request
from .messages import Load, ProfileFiles, Setup, Traits

COMPILE_OPTIONS = ("backend", "mode")
DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16}
# Import these early. Otherwise they add two seconds to the first load, and hide its real time.
IMPORTED_LATE = ("torch._dynamo", "torch.export.pt2_archive._package", "torch.export._unlift")
MARKER = "compare-perf inference"


class Runtime(Adapter):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.version, self.imported_from = str(torch.__version__), torch.__file__
        self.options = dict(setup.options)
        wanted = self.options.pop("compile", "false").lower()
        if wanted not in ("true", "false", "yes", "no"):
            raise BadOption(f"options.compile must be true or false, not '{wanted}'")
        self.compiles_when_first_run = wanted in ("true", "yes")
        for key in self.options:
            if key not in COMPILE_OPTIONS or not self.compiles_when_first_run:
                raise BadOption(
                    f"options.{key} would do nothing; torch takes compile, and with it "
                    f"{' and '.join(COMPILE_OPTIONS)}"
                )
        if self.compiles_when_first_run:
            # A pool of compiler processes would keep running during the measurement.
            os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
        for module in IMPORTED_LATE:
            with contextlib.suppress(ImportError):
                importlib.import_module(module)

    def check(self) -> None:
        self.open()
        try:
            torch.zeros(1, device=self.device)
        except (AssertionError, RuntimeError) as error:
            raise RuntimeError(f"device {self.device} does not work here: {error}") from error

    def open(self) -> None:
        try:
            self.device = torch.device(self.setup.device.lower())
        except RuntimeError as error:
            raise BadOption(f"device '{self.setup.device}' is unknown: {error}") from error
        # By default cuDNN rounds a convolution's f32 inputs to the 10 bits of TF32.
        self.has_tf32 = self.device.type == "cuda" and not self.setup.precision
        if self.device.type == "cuda" and self.setup.precision == "f32":
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        if threads := self.pool_size():
            torch.set_num_threads(threads)

    def load(self, load: Load) -> None:
        self.profiling, self.scratch = load.profile, load.scratch
        self.example: Any = None
        self.profiler: Any = None
        torch.manual_seed(load.seed)
        if load.path.lower().endswith(".pt2"):
            program = torch.export.load(load.path)
            self.example = program.example_inputs
            self.module = self._on_the_device(program).module()
            self.names = [str(name) for name in program.graph_signature.user_inputs]
        else:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # TorchScript is deprecated, but still in use
                self.module = torch.jit.load(load.path, map_location=self.device).eval()
            arguments = self.module.forward.schema.arguments[1:]
            self.names = [each.name for each in arguments if not each.has_default_value()]
        if self.compiles_when_first_run and not load.unoptimised:
            self._compile(load.seed)

    def inputs(self) -> list[dict[str, Any]]:
        if self.example is None:
            return [{"name": name, "dtype": "", "shape": None} for name in self.names]
        described = []
        for index, leaf in enumerate(pytree.tree_leaves(self.example)):
            if isinstance(leaf, torch.Tensor):
                array, path = _array(leaf), os.path.join(self.scratch, f"example-{index}.npy")
                np.save(path, array)
                name, shape = self.names[index], [None] * array.ndim  # the module checks sizes
                described.append(
                    {"name": name, "dtype": array.dtype.name, "shape": shape, "example": path}
                )
        return described

    def effective(self) -> dict[str, str]:
        return {
            "device": str(self.device).upper(),
            "precision": self.setup.precision or ("tf32" if self.has_tf32 else "f32"),
            "threads": str(torch.get_num_threads()),
            "streams": str(self.stream_count()),
            "compile": str(self.compiles_when_first_run).lower(),
        }

    def traits(self) -> Traits:
        bits = 16 if self.setup.precision in DTYPES else 19 if self.has_tf32 else 32
        return Traits(self.device.type == "cpu", torch.get_num_threads(), bits)

    def parallel(self) -> int:
        return 1 if self.profiling else self.stream_count()  # the profiler sees only its own thread

    def request(self, feed: tuple[Any, Any], slot: int) -> Request:
        arguments, keywords = feed
        dtype = DTYPES.get(self.setup.precision or "")
        wait = _waiter(self.device)

        def infer() -> Any:
            with torch.inference_mode(), torch.autocast(self.device.type, dtype, bool(dtype)):
                result = self.module(*arguments, **keywords)
            if wait:  # the clock must not stop with work in the queue
                wait()
            return result

        def profiled() -> Any:
            with torch.profiler.record_function(MARKER):
                return infer()

        if self.profiling and not self.profiler:
            infer()  # compiling under the profiler would log every step of the compiler
            self.profiler = torch.profiler.profile(record_shapes=True)
            self.profiler.start()
        return Request(profiled if self.profiling else infer)

    def outputs(self, result: Any) -> dict[str, Any]:
        tensors = (each for each in pytree.tree_leaves(result) if isinstance(each, torch.Tensor))
        return {f"output_{index}": _array(each) for index, each in enumerate(tensors)}

    def end_profile(self) -> ProfileFiles:
        assert self.profiling
        self.profiler.stop()
        nodes: dict[str, dict[str, str]] = {}
        runs = []
        for run in (event for event in self.profiler.events() if event.name == MARKER):
            seen: Counter[str] = Counter()
            times = {}
            for event in _operators(run):
                op = event.name.split("::")[-1]
                name = f"{op}#{seen[op]}"
                seen[op] += 1
                shape = " ".join(str(each) for each in event.input_shapes if each)
                provider = self.device.type.upper()
                nodes.setdefault(
                    name, {"op": op, "kernel": event.name, "shape": shape, "provider": provider}
                )
                times[name] = event.cpu_time_total if provider == "CPU" else event.device_time_total
            runs.append(times)
        trace, path = (os.path.join(self.profiling.folder, n) for n in ("trace.json", "nodes.json"))
        self.profiler.export_chrome_trace(trace)
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"nodes": nodes, "runs": runs}, file)
        return ProfileFiles("nodes", path, capture=trace)

    def _on_the_device(self, program: Any) -> Any:
        """Move a program to the device. `to` would miss the devices written into its graph."""
        tensors = pytree.tree_leaves([dict(program.state_dict), program.example_inputs])
        places = {each.device.type for each in tensors if isinstance(each, torch.Tensor)}
        if places | {self.device.type} == {"cpu"}:
            return program
        passes = importlib.import_module("torch.export.passes")
        return passes.move_to_device_pass(program, self.device)

    def _compile(self, pair: int) -> None:
        # Compile into this side's own cache, which its first process fills and later ones reuse.
        # Autotuned kernels get a new cache for each pair, so that their variation counts as noise.
        is_tuned = self.device.type != "cpu" or "autotune" in self.options.get("mode", "")
        cache = f"inductor-{pair if is_tuned else 0}"
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(self.scratch, cache)
        # Precompiled headers live in the temporary folder, and sharing them would favour one side.
        os.environ["TMPDIR"] = tempfile.tempdir = self.scratch
        if self.profiling:
            importlib.import_module("torch._inductor.config").cpp.enable_kernel_profile = True
        self.module = torch.compile(self.module, **self.options)

    def converted(self, feed: dict[str, Any]) -> tuple[Any, Any]:
        tensors = {name: torch.from_numpy(array).to(self.device) for name, array in feed.items()}
        if self.example is None:
            return list(tensors.values()), {}
        leaves, structure = pytree.tree_flatten(self.example)
        filled = [
            tensors[name].to(leaf.dtype) if isinstance(leaf, torch.Tensor) else leaf
            for name, leaf in zip(self.names, leaves)
        ]
        return pytree.tree_unflatten(filled, structure)


def _waiter(device: Any) -> Callable[[], object] | None:
    """Return a function that waits for this device, which may not be torch's current device."""
    if device.type == "cpu":
        return None
    synchronize = getattr(torch, device.type).synchronize
    return synchronize if device.type == "mps" else functools.partial(synchronize, device)


def _array(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _operators(event: Any) -> list[Any]:
    """List the outermost operators and generated kernels below an event, so each counts once."""
    found = []
    for child in event.cpu_children:
        is_operator = "::" in child.name or "_fused_" in child.name
        found += (
            [child] if is_operator and not child.name.startswith("profiler") else _operators(child)
        )
    return found
