"""Every runtime, tool and workload. The harness reads this too, so it imports no runtime."""

from __future__ import annotations

from typing import NamedTuple


class Kind(NamedTuple):
    """A runtime or a tool. `module` is in worker/ for a runtime, and in tools/ for a tool.

    `keys` are the config keys that it supports besides the common ones. `distributions` are the
    name prefixes of the packages that provide it.
    """

    module: str
    suffixes: str
    keys: str
    distributions: str = ""
    device: str = "CPU"
    is_tool: bool = False
    helper: str | None = None  # a tool that compiles and profiles for it
    only_generates: bool = False
    engine_of: str | None = None  # the runtime that its package comes with
    gives_logits: bool = True
    has_profile: bool = True


_LIBRARY = "device threads streams precision options rate"
_IREE = "device threads compile_options function"
_OPENVINO_FILES = ".onnx .xml .tflite .pdmodel"

# fmt: off
KINDS = {
    "onnxruntime": Kind("runtime_onnxruntime", ".onnx .ort", f"{_LIBRARY} generate provider_library custom_ops", "onnxruntime ort-nightly"),
    "openvino": Kind("runtime_openvino", _OPENVINO_FILES, f"{_LIBRARY} generate custom_ops", "openvino"),
    "onnxruntime-genai": Kind("runtime_onnxruntime_genai", ".onnx", "device threads options generate", "onnxruntime-genai", only_generates=True, engine_of="onnxruntime"),
    "openvino-genai": Kind("runtime_openvino_genai", ".xml", "device threads precision options generate", "openvino-genai", only_generates=True, engine_of="openvino", gives_logits=False, has_profile=False),
    "iree": Kind("runtime_iree", ".onnx .mlir .mlirbc .vmfb", f"{_IREE} streams options rate", "iree", "local-task", helper="iree-benchmark-module"),
    "torch": Kind("runtime_torch", ".pt2 .pt .ts", _LIBRARY, "torch"),
    "python": Kind("runtime_python", "", "threads streams rate", has_profile=False),
    "benchmark_app": Kind("benchmark_app", _OPENVINO_FILES, "device threads streams precision extra_options", is_tool=True),
    "onnxruntime_perf_test": Kind("onnxruntime_perf_test", ".onnx .ort", "device threads streams extra_options", is_tool=True),
    "iree-benchmark-module": Kind("iree", ".onnx .mlir .mlirbc .vmfb", f"{_IREE} extra_options", device="local-task", is_tool=True),
    "trtexec": Kind("trtexec", ".onnx .engine .plan .trt", "device streams precision extra_options", device="0", is_tool=True),
    "llama-bench": Kind("llama_bench", ".gguf", "threads extra_options generate", is_tool=True, only_generates=True),
    "command": Kind("command", ".onnx .ort .xml .tflite .vmfb .pt2 .engine", "command format metrics extra_options", is_tool=True),
}
# fmt: on

# Each workload, with the keys of a model that ask for it. The first that is asked for is used.
# Its modules are measure/workloads/NAME and worker/workload_NAME.
WORKLOADS: dict[str, tuple[str, ...]] = {
    "function": ("is_function",),
    "generate": ("generate",),
    "stream": ("ranges", "request_files", "has_lines"),
    "repeat": (),
}

DISABLED = "disabled_optimizers"  # an ONNX Runtime option: comma-separated names
# ONNX Runtime providers with their own thread pool, and the option that sets its size.
PROVIDER_THREADS = {"openvino": "num_of_threads", "xnnpack": "intra_op_num_threads"}
REPRO_RUNTIMES = ("onnxruntime", "openvino")  # runtimes whose adapters implement `as_code`


def iree_device(device: str) -> str:
    """Put the driver's name in lower case. What follows it, such as a UUID, keeps its case."""
    driver, colon, rest = device.partition(":")
    return driver.lower() + colon + rest
