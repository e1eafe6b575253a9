"""Hooks OpenVINO's compiled models: their calls, their requests and their queues."""

from __future__ import annotations

import contextlib
import os
import time
import weakref
from collections import deque
from typing import Any

import openvino as ov

from .. import runtime_openvino as adapter
from ..messages import Traits
from .model_files import files_of
from .watcher import TAG, CannotRecord, Feed, Loaded, Watcher, argument, wrap

PARAMETERS = ("model", "device_name", "config")
THREADS = "INFERENCE_NUM_THREADS"
# A cache would hide the load, and counters are for the node diff to switch on.
UNWANTED = ("CACHE_DIR", "CACHE_MODE", "PERF_COUNT", "LOG_LEVEL", "ENABLE_MMAP")
STARTED = (
    f"{TAG}_started"  # the attribute with the calls of a request or a queue that are in flight
)


class _Compiled(Loaded):
    runtime = "openvino"

    def __init__(self, core: Any, compiled: Any, given: dict[str, Any]) -> None:
        self._compiled, self._given, self._source = compiled, given, given.get("model")
        self._device = given.get("device_name") or "AUTO"
        self._of_the_core = vars(core).get(TAG, {})
        self.path = _path_of(self._source) or getattr(self._source, TAG, None)
        # One file may be compiled for several shapes.
        shapes = [str(port.get_partial_shape()) for port in compiled.inputs]
        self.key = self.path and (self.path, *shapes)

    def described(self) -> tuple[dict[str, str], Traits]:
        return adapter.effective_of(self._compiled, self._device), adapter.traits_of(
            self._compiled, self._device
        )

    def settings(self) -> dict[str, Any]:
        options: dict[str, Any] = {}
        for device in ("", self._device.partition(".")[0], self._device):
            options |= self._of_the_core.get(device, {})
        options |= adapter.by_name(self._given.get("config"))
        texts = {k: adapter.text_of(v) for k, v in options.items() if k not in UNWANTED}
        return {
            "device": None if self._device == "CPU" else self._device,
            "threads": max(0, int(texts.pop(THREADS, 0))),
            "options": texts,
            "custom_ops": list(filter(None, self._of_the_core.get(None, []))),
        }

    def lost_settings(self) -> list[str]:
        return ["add_extension"] if None in self._of_the_core.get(None, []) else []

    def files(self, scratch: str) -> dict[str, str]:
        if path := _path_of(self._source):
            return files_of(path, os.path.splitext(path)[1].lower())
        model = self._source
        if model is None:
            raise CannotRecord("it was imported already compiled")
        if isinstance(model, bytes):
            model = ov.Core().read_model(model, self._given.get("weights") or b"")
        # The program may have reshaped or edited what it read, so the file will not do.
        stem = os.path.splitext(os.path.basename(self.path or "model"))[0]
        ov.save_model(model, path := os.path.join(scratch, f"{stem}.xml"), compress_to_fp16=False)
        return files_of(path, ".xml")

    @staticmethod
    def arrays(name: str, value: Any) -> dict[str, Any]:
        return {name: adapter.array_of(value)}


def _path_of(source: Any) -> str | None:
    return os.path.abspath(source) if isinstance(source, (str, os.PathLike)) else None


def install(watcher: Watcher) -> None:
    def read(method: Any, core: Any, /, *arguments: Any, **keywords: Any) -> Any:
        model = method(core, *arguments, **keywords)
        with contextlib.suppress(AttributeError):  # in old releases, a model takes no attribute
            setattr(model, TAG, _path_of(argument(arguments, keywords, 0, "model")))
        return model

    def compile_model(method: Any, core: Any, /, *arguments: Any, **keywords: Any) -> Any:
        given = dict(zip(PARAMETERS, arguments), **keywords)
        if "model" in given and (changes := watcher.changes("openvino", given)):
            given |= changes
            arguments = tuple(map(given.get, PARAMETERS))
            keywords = {key: value for key, value in given.items() if key not in PARAMETERS}
        compiled = method(core, *arguments, **keywords)
        setattr(compiled, TAG, watcher.loaded(_Compiled(core, compiled, given)))
        return compiled

    def import_model(method: Any, core: Any, /, *arguments: Any, **keywords: Any) -> Any:
        compiled = method(core, *arguments, **keywords)
        given = {"device_name": argument(arguments, keywords, 1, "device_name")}
        setattr(compiled, TAG, watcher.loaded(_Compiled(core, compiled, given)))
        return compiled

    adapter.allow_converter()
    wrap(ov.Core, "read_model", read)
    wrap(ov.Core, "compile_model", compile_model)
    wrap(ov.Core, "import_model", import_model)
    if watcher.watches_calls:
        _hook_requests(watcher)
        _hook_queues(watcher)
    if watcher.records:
        _hook_settings()


def _feed(request: Any) -> Feed:
    """Read the inputs from the request, which holds them however they were given."""
    return lambda: {
        adapter.port_name(port, index): request.get_input_tensor(index)
        for index, port in enumerate(request.model_inputs)
    }


def _tagged(request: Any, owner: Any) -> Any:
    setattr(request, TAG, getattr(owner, TAG, None))
    return request


def _hook_requests(watcher: Watcher) -> None:
    def infer(method: Any, request: Any, /, *arguments: Any, **keywords: Any) -> Any:
        start = time.perf_counter()
        result = method(request, *arguments, **keywords)
        watcher.called(getattr(request, TAG, None), start, time.perf_counter(), _feed(request))
        return result

    def start_async(method: Any, request: Any, /, *arguments: Any, **keywords: Any) -> None:
        # A wait or a callback ends the call, and a callback can come before `method` returns.
        earlier = getattr(request, STARTED, None)
        setattr(request, STARTED, time.perf_counter())
        try:
            method(request, *arguments, **keywords)
        except Exception:
            setattr(request, STARTED, earlier)
            raise

    def end(request: Any) -> None:
        if start := vars(request).pop(STARTED, None):
            seconds = min(max(request.latency, 0) / 1000, time.perf_counter() - start)
            watcher.called(getattr(request, TAG, None), start, start + seconds, _feed(request))

    def wait(method: Any, request: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if (has_ended := method(request, *arguments, **keywords)) is not False:
            end(request)
        return has_ended

    def set_callback(method: Any, request: Any, /, callback: Any, *more: Any, **named: Any) -> None:
        weak = weakref.ref(request)

        def done(*arguments: Any) -> None:
            if (own := weak()) is not None:
                end(own)
            callback(*arguments)

        method(request, done, *more, **named)

    wrap(ov.CompiledModel, "create_infer_request", lambda make, owner: _tagged(make(owner), owner))
    wrap(ov.InferRequest, "get_compiled_model", lambda get, owner: _tagged(get(owner), owner))
    wrap(ov.InferRequest, "infer", infer)
    wrap(ov.InferRequest, "start_async", start_async)
    wrap(ov.InferRequest, "wait", wait)
    wrap(ov.InferRequest, "wait_for", wait)
    wrap(ov.InferRequest, "set_callback", set_callback)


def _hook_queues(watcher: Watcher) -> None:
    def create(method: Any, queue: Any, /, model: Any, *more: Any, **keywords: Any) -> None:
        method(queue, model, *more, **keywords)
        setattr(_tagged(queue, model), STARTED, deque())
        queue.set_callback(lambda *_: None)

    def start_async(method: Any, queue: Any, /, *arguments: Any, **keywords: Any) -> None:
        queue.get_idle_request_id()  # the wait for a free request is not part of this call
        (starts := getattr(queue, STARTED)).append(time.perf_counter())
        try:
            method(queue, *arguments, **keywords)
        except Exception:
            starts.pop()
            raise

    def set_callback(method: Any, queue: Any, /, callback: Any) -> None:
        model, starts = getattr(queue, TAG), getattr(queue, STARTED)

        def done(request: Any, userdata: Any) -> None:
            # Calls may end out of order, which changes neither their sum nor the time they cover.
            if starts:
                watcher.called(model, starts.popleft(), time.perf_counter(), _feed(request))
            callback(request, userdata)

        method(queue, done)

    queue = ov.AsyncInferQueue
    wrap(queue, "__init__", create)
    wrap(queue, "start_async", start_async)
    wrap(queue, "set_callback", set_callback)
    wrap(queue, "__getitem__", lambda get, owner, index: _tagged(get(owner, index), owner))
    wrap(queue, "__iter__", lambda each, owner: (_tagged(one, owner) for one in each(owner)))


def _hook_settings() -> None:
    """Keep on each core its properties by device, and under None its extensions."""

    def set_property(method: Any, core: Any, /, *arguments: Any, **keywords: Any) -> None:
        method(core, *arguments, **keywords)
        given = [*arguments, *keywords.values()]
        device = next((each for each in given if isinstance(each, str)), "")
        properties = next(each for each in given if not isinstance(each, str))
        own = vars(core).setdefault(TAG, {}).setdefault(device, {})
        own |= adapter.by_name([properties] if isinstance(properties, tuple) else properties)

    def add_extension(method: Any, core: Any, /, *arguments: Any, **keywords: Any) -> None:
        method(core, *arguments, **keywords)
        (extension,) = *arguments, *keywords.values()
        vars(core).setdefault(TAG, {}).setdefault(None, []).append(_path_of(extension))

    wrap(ov.Core, "set_property", set_property)
    wrap(ov.Core, "add_extension", add_extension)
