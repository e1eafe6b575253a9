"""ONNX Runtime's execution providers: finding one, its libraries, and the options that it needs."""

from __future__ import annotations

import functools
import importlib
import os
import re
from typing import Any

import onnxruntime as ort

from .adapter import BadOption
from .messages import Setup
from .registry import PROVIDER_THREADS

SUFFIX = "ExecutionProvider"
CPU, CUDA, TENSORRT, OPENVINO, VITIS = (
    name + SUFFIX for name in ("CPU", "CUDA", "Tensorrt", "OpenVINO", "VitisAI")
)
# The provider options for each `precision`. Other providers always use the model's own types.
PRECISIONS: dict[str, dict[str, dict[str, str]]] = {
    CUDA: {"f32": {"use_tf32": "0"}},
    TENSORRT: {"f32": {}, "f16": {"trt_fp16_enable": "True"}, "bf16": {"trt_bf16_enable": "True"}},
    OPENVINO: {"f32": {"precision": "FP32"}, "f16": {"precision": "FP16"}},
    f"NvTensorRTRTX{SUFFIX}": {"f32": {}},
    f"QNN{SUFFIX}": {
        "f32": {"enable_htp_fp16_precision": "0"},
        "f16": {"enable_htp_fp16_precision": "1"},
    },
}
# TensorRT's provider has no option for TF32. All of NVIDIA's libraries follow this variable.
NO_TF32 = {"NVIDIA_TF32_OVERRIDE": "0"}
# These providers may compute a float32 model in TF32 or in 16 bits unasked. The rest never do.
NARROW_BY_DEFAULT = (
    *("cuda", "tensorrt", "nvtensorrtrtx", "openvino", "coreml", "qnn", "vitisai", "cann"),
    *("vsinpu", "rknpu", "snpe", "webnn"),
)
# These read a flag as on only if it is "1". Some others accept only "True", and none only "true".
NUMERIC_FLAGS = ("coreml", "qnn", "webgpu")
# The name that I/O binding has for a provider's memory. AMD's builds use CUDA's.
MEMORIES = {
    **dict.fromkeys(("cuda", "tensorrt", "nvtensorrtrtx", "rocm", "migraphx"), "cuda"),
    **{name: name for name in ("dml", "webgpu", "cann")},
}
NARROW_OPTION = re.compile(
    r"(fp16|bf16|bfloat16|int8|fp8)\w*=(1|true)$|=(fp16|bf16)$", re.IGNORECASE
)


def short(provider: str) -> str:
    return provider.removesuffix(SUFFIX)


def find(setup: Setup) -> str:
    """Find the provider that `device` names. For a plugin, call `open_libraries` first."""
    for provider in [*available(setup), *ort.get_all_providers()]:
        if _is_wanted(provider, setup):
            return str(provider)
    names = ", ".join(map(short, available(setup)))
    raise BadOption(f"device '{setup.device}' is no provider; this build has {names}")


def available(setup: Setup) -> list[str]:
    return list(dict.fromkeys([*_plugins(setup), *ort.get_available_providers()]))


def check_plugin(setup: Setup) -> None:
    """Raise an error if a required plugin finds no device. Registering it always succeeds."""
    is_built_in = any(_is_wanted(each, setup) for each in ort.get_available_providers())
    if setup.provider_library and not is_built_in and not _plugins(setup):
        raise RuntimeError(
            f"the plugin {setup.provider_library} finds no device on this machine; "
            "run on hardware that it supports, with that hardware's driver installed"
        )


def open_libraries(setup: Setup) -> list[str]:
    """Load what the provider needs. Returns the libraries that the config names."""
    if _is_nvidias(setup) and hasattr(ort, "preload_dlls"):
        _preload_cuda()
    os.environ.update(variables(setup))
    plugin = [library_path(setup.provider_library)] if setup.provider_library else []
    for path in plugin:
        _register(path)
    return [*plugin, *map(library_path, setup.custom_ops or [])]


def libraries_as_code(setup: Setup) -> list[str]:
    """Return code that does what `open_libraries` does, and registers the custom operators."""
    lines = [f"__import__('os').environ.update({variables(setup)!a})"] if variables(setup) else []
    if _is_nvidias(setup) and hasattr(ort, "preload_dlls"):
        lines.append("ort.preload_dlls()")
    if setup.provider_library:
        path = library_path(setup.provider_library)
        lines.append(f"ort.register_execution_provider_library({_name_for(path)!a}, {path!a})")
    paths = map(library_path, setup.custom_ops or [])
    return lines + [f"options.register_custom_ops_library({path!a})" for path in paths]


def variables(setup: Setup) -> dict[str, str]:
    return NO_TF32 if _is_nvidias(setup) and setup.precision == "f32" else {}


def library_path(library: str) -> str:
    if os.path.isabs(library):
        return library
    try:
        return str(importlib.import_module(library).get_library_path())
    except (ImportError, AttributeError) as error:
        raise BadOption(
            f"'{library}' is no file, and no package with a library ({error}); add it to "
            "`packages`, or give the library's path"
        ) from error


def own_options(provider: str, setup: Setup, threads: int) -> dict[str, str]:
    """Translate `precision` and `threads` into this provider's options."""
    is_narrow = short(provider).lower() in NARROW_BY_DEFAULT
    precisions = PRECISIONS.get(provider, {} if is_narrow else {"f32": {}})
    if setup.precision and setup.precision not in precisions:
        why = "runs a model in the types that it was saved with" if precisions else "picks its own"
        raise BadOption(
            f"precision: {setup.precision} would do nothing, since {provider} {why}; remove the "
            "key, or convert the model"
        )
    options = dict(precisions.get(setup.precision or "", {}))
    if threads and (key := threads_key(provider)):
        options[key] = str(threads)
    return options


def spelt_for(provider: str, text: str) -> str:
    """Write `true` or `false` as the provider reads it. Leave any other value alone."""
    if text.lower() not in ("true", "false"):
        return text
    is_numeric = short(provider).lower() in NUMERIC_FLAGS
    return str(int(text.lower() == "true")) if is_numeric else text.capitalize()


def memory_of(provider: str, setup: Setup) -> tuple[str, int]:
    """Return the kind and the number of the device on which a provider keeps its tensors."""
    kind = MEMORIES.get(short(provider).lower())
    return (kind, int(setup.options.get("device_id", 0))) if kind else ("cpu", 0)


def float_bits(provider: str, setup: Setup) -> int:
    """Return the width of the narrowest float that a provider computes a float32 model in."""
    is_asked_for = setup.precision in ("f16", "bf16") or any(
        NARROW_OPTION.search(f"{key}={value}") for key, value in setup.options.items()
    )
    if is_asked_for or (short(provider).lower() in NARROW_BY_DEFAULT and not setup.precision):
        return 16
    return 32


def threads_key(provider: str) -> str | None:
    return PROVIDER_THREADS.get(short(provider).lower())


def plugin_device(provider: str, setup: Setup) -> int | None:
    """Return the index of a plugin's device in `get_ep_devices`, or None if it is no plugin."""
    if provider not in _plugins(setup):
        return None
    wanted = setup.options.get("device_type", "").upper()
    kinds = {
        index: each.device.type.name
        for index, each in enumerate(ort.get_ep_devices())
        if each.ep_name == provider
    }
    for index, kind in kinds.items():
        if wanted in ("", kind):
            return index
    found = ", ".join(kinds.values())
    raise BadOption(f"options.device_type: {provider} finds no {wanted} here, only {found}")


def _is_wanted(provider: str, setup: Setup) -> bool:
    return short(provider).lower() == setup.device.lower().removesuffix(SUFFIX.lower())


def _plugins(setup: Setup) -> list[str]:
    devices: Any = ort.get_ep_devices() if setup.provider_library else []
    return [each.ep_name for each in devices if each.ep_name != CPU]


def _is_nvidias(setup: Setup) -> bool:
    return setup.device.lower().startswith(("cuda", "tensorrt", "nvtensorrt"))


@functools.cache
def _preload_cuda() -> None:
    """Load CUDA and cuDNN from their pip packages, which are not on the library path."""
    ort.preload_dlls()


@functools.cache
def _register(path: str) -> None:
    if not hasattr(ort, "register_execution_provider_library"):
        raise BadOption("provider_library needs onnxruntime 1.23 or later")
    ort.register_execution_provider_library(_name_for(path), path)


def _name_for(path: str) -> str:
    return os.path.basename(path).partition(".")[0]
