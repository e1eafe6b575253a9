"""Hooks ONNX Runtime's sessions: `run` in its forms, and I/O binding."""

from __future__ import annotations

import ctypes
import math
import os
import time
import weakref
import zlib
from collections import defaultdict
from typing import Any, Callable, NamedTuple

import numpy as np
import onnxruntime as ort

from .. import onnxruntime_providers as providers
from ..messages import Traits
from ..option_values import short_name
from ..registry import DISABLED
from .model_files import files_of
from .watcher import TAG, CannotRecord, Feed, Loaded, Watcher, argument, wrap

PARAMETERS = ("path_or_bytes", "sess_options", "providers", "provider_options")
# The options that affect how a model runs. The rest concern logs and files.
PROPERTIES = (
    *("enable_cpu_mem_arena", "enable_mem_pattern", "enable_mem_reuse", "execution_mode"),
    *("execution_order", "graph_optimization_level", "inter_op_num_threads"),
    "use_deterministic_compute",
)
ENTRY, LIBRARY = "add_session_config_entry", "register_custom_ops_library"
WITHOUT_A_KEY = (
    *("add_free_dimension_override_by_name", "add_free_dimension_override_by_denotation"),
    *("add_initializer", "add_external_initializers", "add_provider_for_devices"),
)
WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
ENTRIES_FOR_FILES = ("session.optimized_model", "session.save_", "ep.context_", WEIGHTS_FOLDER)
ENDS_BYTES = 2**16  # a model in memory is told from others by its length and both its ends

# SessionOptions cannot list what its methods were given. By options, and then by method.
_given_to: weakref.WeakKeyDictionary[Any, dict[str, list[Any]]] = weakref.WeakKeyDictionary()


class _Buffer(NamedTuple):
    """An input that was bound by its address."""

    device: str
    dtype: Any
    shape: list[int]
    address: int


class _Session(Loaded):
    runtime = "onnxruntime"

    def __init__(self, session: Any, given: dict[str, Any]) -> None:
        self._session, self._given, source = session, given, given["path_or_bytes"]
        self._bytes = source if isinstance(source, bytes) else b""
        self.path = None if self._bytes else os.path.abspath(source)
        ends = self._bytes[:ENDS_BYTES] + self._bytes[-ENDS_BYTES:]
        self.key = self.path or (len(self._bytes), zlib.crc32(ends))
        self._provider, self._options = session.get_providers()[0], session.get_session_options()
        options = given.get("sess_options")
        self._calls = _given_to.get(options, {}) if options else {}

    def described(self) -> tuple[dict[str, str], Traits]:
        device = providers.short(self._provider)
        effective = {
            "device": device,
            "threads": str(self._options.intra_op_num_threads or "default"),
            "graph_optimization_level": short_name(self._options.graph_optimization_level.name),
        }
        bits = 16 if device.lower() in providers.NARROW_BY_DEFAULT else 32
        return effective, Traits(cpu_only=self._provider == providers.CPU, bits=bits)

    def settings(self) -> dict[str, Any]:
        usual, options = ort.SessionOptions(), {}
        for name in PROPERTIES:
            if (value := getattr(self._options, name, None)) != getattr(usual, name, None):
                options[name] = short_name(getattr(value, "name", str(value)))
        entries = self._calls.get(ENTRY, [])
        options |= {key: text for key, text in entries if not key.startswith(ENTRIES_FOR_FILES)}
        if disabled := self._given.get(DISABLED):
            options[DISABLED] = ",".join(sorted(disabled))
        is_on_the_cpu = self._provider == providers.CPU
        return {
            "device": None if is_on_the_cpu else providers.short(self._provider),
            "threads": self._options.intra_op_num_threads,
            "options": options | ({} if is_on_the_cpu else self._provider_options()),
            "custom_ops": [os.path.abspath(path) for (path,) in self._calls.get(LIBRARY, [])],
        }

    def lost_settings(self) -> list[str]:
        return [name for name in WITHOUT_A_KEY if name in self._calls]

    def files(self, scratch: str) -> dict[str, str]:
        path = self.path or os.path.join(scratch, "model")
        if self._bytes:
            with open(path, "wb") as file:
                file.write(self._bytes)
        with open(path, "rb") as model:
            suffix = ".ort" if model.read(8)[4:] == b"ORTM" else ".onnx"
        folder = dict(self._calls.get(ENTRY, [])).get(WEIGHTS_FOLDER, os.getcwd())
        return files_of(path, suffix, folder if self._bytes else None)

    @staticmethod
    def arrays(name: str, value: Any) -> dict[str, Any]:
        if isinstance(value, dict):
            return {f"{name}.keys": list(value), f"{name}.values": list(value.values())}
        if not isinstance(value, _Buffer):
            return {name: value.numpy() if isinstance(value, ort.OrtValue) else value}
        if value.device != "cpu" or isinstance(value.dtype, int):
            raise CannotRecord(f"its input {name} is bound by its address on {value.device}")
        size = math.prod(value.shape) * np.dtype(value.dtype).itemsize
        data = ctypes.string_at(value.address, size)
        return {name: np.frombuffer(data, value.dtype).reshape(value.shape)}

    def _provider_options(self) -> dict[str, str]:
        listed, apart = (self._given.get(name) or [] for name in PARAMETERS[2:])
        pairs: list[Any] = [each for each in listed if isinstance(each, tuple)] or list(
            zip(listed, apart)
        )
        own: dict[str, Any] = dict(pairs).get(self._provider, {})
        return {key: str(value) for key, value in own.items()}


def install(watcher: Watcher) -> None:
    def create(method: Any, session: Any, /, *arguments: Any, **keywords: Any) -> None:
        given = dict(zip(PARAMETERS, arguments), **keywords)
        if "path_or_bytes" in given and (changes := watcher.changes("onnxruntime", given)):
            given |= changes
            arguments = (given["path_or_bytes"],)
            keywords = {key: value for key, value in given.items() if key != "path_or_bytes"}
        method(session, *arguments, **keywords)
        setattr(session, TAG, watcher.loaded(_Session(session, given)))

    wrap(ort.InferenceSession, "__init__", create)
    if watcher.watches_calls:
        _hook_calls(watcher)
    if watcher.records:
        _hook_options()
        _hook_bindings()


def _hook_calls(watcher: Watcher) -> None:
    def hook(name: str, position: int, keyword: str, inputs_in: Callable[[Any], Any]) -> None:
        def run(method: Any, session: Any, /, *arguments: Any, **keywords: Any) -> Any:
            start = time.perf_counter()
            result = method(session, *arguments, **keywords)
            end, given = time.perf_counter(), argument(arguments, keywords, position, keyword)
            watcher.called(getattr(session, TAG, None), start, end, feed(session, given, inputs_in))
            return result

        wrap(ort.InferenceSession, name, run)

    def feed(session: Any, given: Any, inputs_in: Callable[[Any], Any]) -> Feed:
        def inputs() -> dict[str, Any]:
            found = inputs_in(given)
            for each in session.get_overridable_initializers():
                if each.name in found:
                    raise CannotRecord(f"its requests replace the weights {each.name}")
            return {name: value for name, value in found.items() if value is not None}

        return inputs

    def run_async(
        method: Any,
        session: Any,
        /,
        output_names: Any,
        input_feed: Any,
        callback: Any,
        *more: Any,
        **keywords: Any,
    ) -> Any:
        start, inputs = time.perf_counter(), feed(session, dict(input_feed), dict)

        def done(outputs: Any, user_data: Any, error: str) -> None:
            if not error:
                watcher.called(getattr(session, TAG, None), start, time.perf_counter(), inputs)
            callback(outputs, user_data, error)

        return method(session, output_names, input_feed, done, *more, **keywords)

    def unreadable(_: Any) -> None:
        raise CannotRecord("it is run with run_with_ortvaluevector")

    hook("run", 1, "input_feed", dict)
    hook("run_with_ort_values", 1, "input_dict_ort_values", dict)
    hook("run_with_iobinding", 0, "iobinding", lambda binding: getattr(binding, TAG, {}))
    hook("run_with_ortvaluevector", 2, "feeds", unreadable)
    wrap(ort.InferenceSession, "run_async", run_async)


def _hook_options() -> None:
    def hook(name: str) -> None:
        def note(method: Any, options: Any, /, *arguments: Any) -> Any:
            result = method(options, *arguments)
            given = arguments if name in (ENTRY, LIBRARY) else ()  # the others may hold weights
            _given_to.setdefault(options, defaultdict(list))[name].append(given)
            return result

        wrap(ort.SessionOptions, name, note)

    for name in (ENTRY, LIBRARY, *WITHOUT_A_KEY):
        hook(name)


def _hook_bindings() -> None:
    def hook(name: str, value_of: Callable[..., Any]) -> None:
        def bind(method: Any, binding: Any, /, name: str, *more: Any, **keywords: Any) -> None:
            method(binding, name, *more, **keywords)
            vars(binding).setdefault(TAG, {})[name] = value_of(*more, **keywords)

        wrap(ort.IOBinding, name, bind)

    def buffer(
        device_type: str, device_id: int, element_type: Any, shape: Any, buffer_ptr: int
    ) -> _Buffer:
        return _Buffer(device_type, element_type, list(shape), buffer_ptr)

    def clear(method: Any, binding: Any) -> None:
        method(binding)
        vars(binding).pop(TAG, None)

    hook("bind_cpu_input", lambda arr_on_cpu: arr_on_cpu)
    hook("bind_ortvalue_input", lambda ortvalue: ortvalue)
    hook("bind_input", buffer)
    wrap(ort.IOBinding, "clear_binding_inputs", clear)
