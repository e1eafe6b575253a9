"""OpenVINO."""

from __future__ import annotations

import contextlib
import functools
import glob
import importlib.util
import json
import os
import platform
import re
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from . import system
from .adapter import Adapter, BadOption, Request, bfloat16_bits
from .decoder import Decoder, GraphDecoder, empty_cache
from .messages import Code, Decoding, Load, ProfileFiles, Setup, Traits

# Block the import of OpenVINO's converter, which is slow and sends telemetry.
CONVERTER = "openvino.tools.ovc"
if "openvino" not in sys.modules:
    sys.modules[CONVERTER] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402

# Padded, because releases before 2024.5 refuse a model of under 512 bytes.
EMPTY_MODEL = (
    b"""<net name="empty" version="11"><layers>%600s
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="8" element_type="f32"/>
<output><port id="0" precision="FP32"><dim>8</dim></port></output></layer>
<layer id="1" name="y" type="Result" version="opset1">
<input><port id="0"><dim>8</dim></port></input></layer>
</layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges></net>"""
    % b""
)

READ_BACK = {
    "device": "EXECUTION_DEVICES",
    "precision": "INFERENCE_PRECISION_HINT",
    "threads": "INFERENCE_NUM_THREADS",
    "streams": "NUM_STREAMS",
    "performance_hint": "PERFORMANCE_HINT",
    "execution_mode_hint": "EXECUTION_MODE_HINT",
    "cpu_pinning": "ENABLE_CPU_PINNING",
    "hyper_threading": "ENABLE_HYPER_THREADING",
    "dynamic_quantization_group_size": "DYNAMIC_QUANTIZATION_GROUP_SIZE",
}
CURING_PROPERTIES = [
    ("DYNAMIC_QUANTIZATION_GROUP_SIZE", "0"),
    ("KV_CACHE_PRECISION", "f32"),
    ("EXECUTION_MODE_HINT", "ACCURACY"),
    ("CPU_RUNTIME_CACHE_CAPACITY", "50000"),
    ("CPU_RUNTIME_CACHE_CAPACITY", "20"),
    ("CPU_RUNTIME_CACHE_CAPACITY", "0"),
    ("SNIPPETS_MODE", "DISABLE"),
    ("LP_TRANSFORMS_MODE", "NO"),
    ("CPU_DENORMALS_OPTIMIZATION", "YES"),
]
# OpenVINO cannot disable its fusions, so these are the closest settings.
UNOPTIMISED = {"EXECUTION_MODE_HINT": "ACCURACY", "INFERENCE_PRECISION_HINT": "f32"}
BATCH_TIMEOUT = "AUTO_BATCH_TIMEOUT"
# oneDNN's instruction sets, from the highest, each with the CPU flag that it needs.
INSTRUCTION_SETS = {
    "AVX512_CORE_AMX": "amx_tile",
    "AVX512_CORE_BF16": "avx512_bf16",
    "AVX512_CORE_VNNI": "avx512_vnni",
    "AVX512_CORE": "avx512bw",
    "AVX2_VNNI": "avx_vnni",
    "AVX2": "avx2",
    "SSE41": "sse4_1",
}


class Runtime(Adapter):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.version = ov.get_version()
        self.imported_from = ov.__file__
        self.device = setup.device.upper()
        os.environ.setdefault("NEO_CACHE_PERSISTENT", "0")  # the GPU driver's cache of kernels

    def check(self) -> None:
        values = np.arange(1.0, 9.0)
        if not np.array_equal(ov.Tensor(values).data, values):  # releases before 2024.1
            raise RuntimeError("it garbles the arrays of this numpy; install 'numpy<2' there")
        is_lone = self.setup.mode == "latency" and BATCH_TIMEOUT not in self.properties()
        if is_lone and self.device.startswith("BATCH"):
            raise BadOption(
                f"on {self.device} a lone request waits a second for others; add --tput, or set "
                f"options.{BATCH_TIMEOUT}"
            )
        self.open()
        model = self.core.read_model(EMPTY_MODEL, b"")
        try:
            self.core.compile_model(model, self.device)
        except RuntimeError as error:
            available = ", ".join(self.core.available_devices)
            message = f"device {self.device} does not work here (available: {available})"
            raise RuntimeError(f"{message}: {_cause(error)}") from error
        for key, value in self.properties().items():
            try:
                self.core.compile_model(model, self.device, {key: value})
            except RuntimeError as error:
                raise BadOption(f"openvino refuses {key}={value}: {_cause(error)}") from error

    def open(self) -> None:
        self.core = ov.Core()
        self.added_libraries = list(map(_extension, self.setup.custom_ops or []))
        for library in self.added_libraries:
            self.core.add_extension(library)

    def load(self, load: Load) -> None:
        properties = self.properties()
        self.profiling, self.decoding = load.profile, load.decoding
        self.infer_requests: list[Any] = []
        self.counters: dict[str, list[str]] = {}
        self.snapshots: list[dict[str, Any]] = []
        if load.profile:
            properties["PERF_COUNT"] = "YES"
        if load.unoptimised:
            properties |= UNOPTIMISED
        self.compiled = self.core.compile_model(load.path, self.device, properties)

    def inputs(self) -> list[dict[str, Any]]:
        described = []
        for index, port in enumerate(self.compiled.inputs):
            shape, element = port.get_partial_shape(), port.get_element_type()
            dims = None if shape.rank.is_dynamic else [_size(dim) for dim in shape]
            is_text = element.get_type_name() == "string"
            dtype = "str" if is_text else np.dtype(element.to_dtype()).name
            described.append({"name": port_name(port, index), "dtype": dtype, "shape": dims})
        return described

    def effective(self) -> dict[str, str]:
        return effective_of(self.compiled, self.device)

    def traits(self) -> Traits:
        traits = traits_of(self.compiled, self.device)
        has_state = self.decoding and not self.decoding.cache  # it may be stored in 8 or 16 bits
        is_narrow = has_state and self.properties().get("KV_CACHE_PRECISION") != "f32"
        return replace(traits, bits=16) if is_narrow else traits

    def parallel(self) -> int:
        is_full = self.setup.mode == "throughput"
        count = self.compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS") if is_full else 1
        # The throughput hint also puts a GPU behind the BATCH device.
        self.fills_batches = BATCH_TIMEOUT in self.compiled.get_property("SUPPORTED_PROPERTIES")
        while len(self.infer_requests) < count:
            self.infer_requests.append(self.compiled.create_infer_request())
        self._ports = {port_name(port, at): port for at, port in enumerate(self.compiled.inputs)}
        self._requests = list(map(self._request_on, self.infer_requests))
        return int(count)

    def converted(self, feed: dict[str, Any]) -> list[Any]:
        return [_tensor(feed[name], port) for name, port in self._ports.items()]

    def request(self, feed: list[Any], slot: int) -> Request:
        for index, tensor in enumerate(feed):
            self.infer_requests[slot].set_input_tensor(index, tensor)
        return self._requests[slot]

    def run_as_a_user(self, feed: dict[str, Any]) -> dict[str, Any]:
        inputs = [
            _tensor(feed[name], port) if port.get_element_type() == ov.Type.bf16 else feed[name]
            for name, port in self._ports.items()
        ]
        result = self.infer_requests[0].infer(inputs, share_inputs=True)
        return {port_name(port, at): result[at] for at, port in enumerate(self.compiled.outputs)}

    def _request_on(self, request: Any) -> Request:
        if self.setup.mode == "throughput":
            infer = functools.partial(_infer_on_a_stream, request)
        else:
            infer = functools.partial(request.infer, share_outputs=True)
        return Request(infer, request.reset_state if request.query_state() else None)

    def outputs(self, result: Any) -> dict[str, Any]:
        request = self.infer_requests[0]
        return {
            port_name(port, index): array_of(request.get_output_tensor(index))
            for index, port in enumerate(self.compiled.outputs)
        }

    def decoder(self, length: int) -> Decoder:
        assert self.decoding
        return _Decoder(self.decoding, self.infer_requests[0])

    def after_turn(self, inferences: int) -> None:
        ran = [
            [node for node in request.profiling_info if node.status.name == "EXECUTED"]
            for request in self.infer_requests
        ]
        self.counters |= {n.node_name: [n.node_type, n.exec_type] for each in ran for n in each}
        streams = [{n.node_name: n.real_time.total_seconds() * 1e6 for n in each} for each in ran]
        self.snapshots.append({"inferences": inferences, "average_us": streams})

    def end_profile(self) -> ProfileFiles:
        nodes = []
        for op in self.compiled.get_runtime_model().get_ordered_ops():
            info = {key: value.astype(str) for key, value in op.get_rt_info().items()}
            after = [value.get_node().get_friendly_name() for value in op.input_values()]
            shape = str(op.get_output_partial_shape(0)) if op.get_output_size() else ""
            info["input_shapes"] = [str(value.get_partial_shape()) for value in op.input_values()]
            nodes.append({**info, "name": op.get_friendly_name(), "after": after, "shape": shape})
        assert self.profiling
        path = os.path.join(self.profiling.folder, "counters.json")
        with open(path, "w", encoding="utf-8") as file:
            data = {"device": self.effective()["device"], "nodes": nodes, "counters": self.counters}
            json.dump(data | {"snapshots": self.snapshots}, file)
        return ProfileFiles("openvino", path)

    def memory(self) -> dict[str, float]:
        if not self.device.startswith("GPU"):
            return {}
        used = self.core.get_property(self.device, "GPU_MEMORY_STATISTICS")
        return {"device_memory": sum(used.values()) / 2**20}

    def changes_to(self, given: dict[str, Any], unoptimised: bool) -> dict[str, Any]:
        properties = self.properties() | (UNOPTIMISED if unoptimised else {})
        if "PERFORMANCE_HINT" not in map(str.upper, self.setup.options):
            del properties["PERFORMANCE_HINT"]  # the function's own stands
        changes = {"config": by_name(given.get("config")) | properties}
        return changes if self.device == "CPU" else {**changes, "device_name": self.device}

    def as_code(self) -> Code:
        load = [
            "import openvino as ov",
            "",
            f"properties = {self.properties()!a}",
            "core = ov.Core()",
            *(f"core.add_extension({path!a})" for path in self.added_libraries),
            f"compiled = core.compile_model(path, {self.device!a}, properties)",
        ]
        run = [
            "request = compiled.create_infer_request()",
            "return ov.get_version(), lambda feed: request.infer(feed, True).to_tuple()",
        ]
        return Code(load, run)

    def candidates(self, path: str | None) -> list[dict[str, Any]]:
        model = self.core.read_model(EMPTY_MODEL, b"")
        changes: list[dict[str, Any]] = [{"precision": "f32"}]
        for key, value in CURING_PROPERTIES:
            # skip properties that this release or device lacks
            with contextlib.suppress(RuntimeError):
                self.core.compile_model(model, self.device, {key: value})
                changes.append({"options": {key: value}})
        if self.device == "CPU" and platform.machine().lower() in ("x86_64", "amd64"):
            changes += [{"env": {"ONEDNN_MAX_CPU_ISA": each}} for each in _lower_instruction_sets()]
        return changes

    def properties(self) -> dict[str, str]:
        fills_the_cpu = self.setup.mode == "throughput" and self.device == "CPU"
        allowed = system.cpu_count() if fills_the_cpu and self.setup.max_cpus else None
        chosen = {
            "PERFORMANCE_HINT": self.setup.mode.upper(),
            "INFERENCE_NUM_THREADS": self.setup.threads or allowed,
            "NUM_STREAMS": self.setup.streams,
            "INFERENCE_PRECISION_HINT": self.setup.precision,
        }
        properties = {key: str(value) for key, value in chosen.items() if value is not None}
        if self.device.startswith("NPU"):  # its driver keeps a cache of its own
            properties["NPU_BYPASS_UMD_CACHING"] = "YES"
        for key, text in self.setup.options.items():
            word = {"true": "YES", "yes": "YES", "false": "NO", "no": "NO"}.get(text.lower(), text)
            is_enum = key.upper().endswith(("_MODE", "_MODE_HINT", "PERFORMANCE_HINT"))
            properties[key.upper()] = word.upper() if is_enum else word
        return properties


class _Decoder(GraphDecoder):
    """Runs a decoder as Optimum does, with the cache in the request's state or output buffers."""

    def __init__(self, decoding: Decoding, request: Any) -> None:
        super().__init__(decoding)
        self._request = request

    def begin(self) -> None:
        self._request.reset_state()
        self._cache = empty_cache(self.decoding)

    def run(self, feed: dict[str, Any]) -> Any:
        request = self._request
        request.infer({**feed, **self._cache}, share_inputs=True, share_outputs=True)
        for each in self.decoding.cache:
            # An output of fixed size keeps its buffer, so the next step would write what it reads.
            present = request.get_tensor(each.present).data
            self._cache[each.past] = present.copy() if each.axis is None else present
        return array_of(request.get_tensor(self.decoding.logits))


def effective_of(compiled: Any, device: str) -> dict[str, str]:
    return {"device": device, **{k: text_of(v) for k, v in _read_back(compiled).items()}}


def traits_of(compiled: Any, device: str) -> Traits:
    values = _read_back(compiled)
    precision = values.get("precision")
    is_narrow = isinstance(precision, ov.Type) and precision in (ov.Type.f16, ov.Type.bf16)
    return Traits(
        cpu_only=values.get("device", device) in ("CPU", ["CPU"]),
        threads=int(values.get("threads", 0)) or None,
        bits=16 if is_narrow else 32,
    )


def _read_back(compiled: Any) -> dict[str, Any]:
    supported = compiled.get_property("SUPPORTED_PROPERTIES")
    return {name: compiled.get_property(key) for name, key in READ_BACK.items() if key in supported}


def by_name(properties: Any) -> dict[str, Any]:
    """Key a program's properties by their names. It may have used `ov.properties` for those."""
    named = {key() if callable(key) else key: v for key, v in dict(properties or {}).items()}
    return {key: v.value if isinstance(v, ov.OVAny) else v for key, v in named.items()}


def allow_converter() -> None:
    """Let a user's code convert models, by importing the converter when it is first called."""
    if sys.modules.get(CONVERTER, True) is None:
        del sys.modules[CONVERTER]
        ov.convert_model = lambda *arguments, **keywords: importlib.import_module(
            CONVERTER
        ).convert_model(*arguments, **keywords)


def _extension(library: str) -> str:
    """Return a library's path. A package is not imported, since it may start the converter."""
    if os.path.isabs(library):
        return library
    spec = importlib.util.find_spec(library)
    for folder in (spec and spec.submodule_search_locations) or ():
        for path in glob.glob(f"{glob.escape(folder)}/**/*{library}.*", recursive=True):
            if path.endswith((".so", ".dll", ".dylib")):
                return path
    raise BadOption(
        f"custom_ops: '{library}' is no file, and no package with a library of that name; add it "
        "to `packages`, or give the library's path"
    )


def _lower_instruction_sets() -> list[str]:
    """List this CPU's instruction sets but its best, since a cap at that one changes nothing."""
    flags = ["avx2", "sse4_1"]  # assumed where the system does not list them
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as file:
        flags = file.read().split()
    return [name for name, flag in INSTRUCTION_SETS.items() if flag in flags][1:]


def _infer_on_a_stream(request: Any) -> None:
    request.start_async()
    request.wait()


def port_name(port: Any, index: int) -> str:
    """Choose among a tensor's names. The name that matches its node is the model's own."""
    names = port.get_names()
    own = port.get_node().get_friendly_name().removesuffix("/sink_port_0")
    return str(own if own in names else min(names, default=index))


def _size(dim: Any) -> int | list[int] | None:
    if dim.is_static:
        return int(dim.get_length())
    bounds = [int(dim.get_min_length()), int(dim.get_max_length())]
    return bounds if bounds[1] > 0 else None


def _tensor(array: Any, port: Any) -> Any:
    if port.get_element_type() == ov.Type.bf16:
        tensor = ov.Tensor(ov.Type.bf16, list(array.shape))
        tensor.data.view(np.uint16)[...] = bfloat16_bits(array)
        return tensor
    return ov.Tensor(array)


def array_of(tensor: Any) -> Any:
    kind = tensor.element_type.get_type_name()
    if kind == "bf16":
        return (tensor.data.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return tensor.str_data if kind == "string" else tensor.data


def text_of(value: Any) -> str:
    """Format a property the same way in every release."""
    if isinstance(value, ov.Type):
        return str(value.get_type_name())
    if isinstance(value, list):
        return ",".join(value)
    if hasattr(value, "to_integer"):  # a number of streams
        return str(value.to_integer())
    return re.sub(r"^[A-Za-z]+\.(?=[A-Z_]+$)", "", str(value))


def _cause(error: Exception) -> str:
    lines = [line for line in str(error).splitlines() if line.strip()]
    return " ".join(line for line in lines if not line.startswith("Exception from"))
