"""ONNX Runtime."""

from __future__ import annotations

import functools
import os
import re
import tempfile
from typing import Any

import onnxruntime as ort

from . import onnxruntime_cures, onnxruntime_decoders, system
from . import onnxruntime_providers as providers
from .adapter import Adapter, BadOption, Request, bfloat16_bits
from .decoder import Decoder
from .messages import Code, Load, ProfileFiles, Setup, Traits
from .onnxruntime_providers import CPU, CUDA, TENSORRT, VITIS
from .option_values import BOOLEANS, as_entry, chosen, short_name, unknown, whole_number
from .registry import DISABLED

# y = Relu(x), as ONNX.
EMPTY_MODEL = bytes.fromhex(
    "08073a330a0c0a0178120179220452656c751201675a0f0a0178120a0a08080112"
    "040a020801620f0a0179120a0a08080112040a02080142040a00100d"
)
DTYPES = {"float": "float32", "double": "float64", "string": "str", "bfloat16": "float32"}
ONNX_BFLOAT16 = 16
UNUSUAL = re.compile(r"^map\(|seq\(|^tensor\(bfloat16\)")  # the inputs that take no plain array
CAN_SEED = hasattr(ort, "set_seed")


class Runtime(Adapter):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.version = ort.__version__
        self.imported_from = ort.__file__

    def open(self) -> None:
        self.added_libraries = providers.open_libraries(self.setup)

    def check(self) -> None:
        self.open()
        providers.check_plugin(self.setup)
        provider = self._provider()
        self._options(provider)
        if provider not in (available := providers.available(self.setup)):
            raise RuntimeError(f"this build has no {provider}, only {', '.join(available)}")
        if provider != CPU:  # a listed provider may still lack its libraries or its device
            with tempfile.TemporaryDirectory() as scratch:
                self._start(EMPTY_MODEL, self._options(provider)[0], scratch)

    def load(self, load: Load) -> None:
        try:
            self._load(load, weights_apart=True)
        except Exception as error:  # before 1.18, a string initializer cannot be saved apart
            if not (self.graph_path and "Unsupported type" in str(error)):
                raise
            self._load(load, weights_apart=False)

    def _load(self, load: Load, weights_apart: bool) -> None:
        self.graph_path: str | None = None
        provider, profile = self._provider(), load.profile
        options = self._options(provider)[0]
        if load.unoptimised:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        if CAN_SEED:
            ort.set_seed(load.seed)
        self.decoding = load.decoding
        if profile:
            options.enable_profiling = True
            options.profile_file_prefix = os.path.join(profile.folder, "profile")
            # Other providers compile parts of the graph, and such a graph cannot be saved.
            if (
                profile.with_graph
                and provider in (CPU, CUDA)
                and not load.path.lower().endswith(".ort")
            ):
                self._save_graph(options, profile.folder, weights_apart)
        threads_before = system.thread_count()
        self._start(load.path, options, load.scratch)
        self.threads_started = (system.thread_count() or 0) - (threads_before or 0)

    def inputs(self) -> list[dict[str, Any]]:
        return [each for spec in self.session.get_inputs() for each in _as_tensors(spec)]

    def effective(self) -> dict[str, str]:
        options = self.session.get_session_options()
        provider = self.session.get_providers()[0]
        return {
            "device": providers.short(provider),
            "precision": self._precision(provider),
            "threads": str(self._threads_in_use() or "default"),
            "streams": str(self.stream_count()),
            "graph_optimization_level": short_name(options.graph_optimization_level.name),
            "execution_mode": short_name(options.execution_mode.name),
        }

    def traits(self) -> Traits:
        provider = self._provider()
        bits = providers.float_bits(provider, self.setup)
        if provider == CPU:
            return Traits(True, self._threads_in_use(), bits)
        return Traits(bits=bits, provider=providers.short(provider))

    def parallel(self) -> int:
        self.output_names = [output.name for output in self.session.get_outputs()]
        self._unusual_inputs = [s for s in self.session.get_inputs() if UNUSUAL.search(s.type)]
        return self.stream_count()

    def converted(self, feed: dict[str, Any]) -> dict[str, Any]:
        feed = {k: v.astype(object) if v.dtype.kind == "U" else v for k, v in feed.items()}
        for spec in self._unusual_inputs:
            if spec.type.startswith("map("):
                keys, values = (feed.pop(f"{spec.name}.{part}") for part in ("keys", "values"))
                feed[spec.name] = dict(zip(keys.tolist(), values.tolist()))
            elif "seq(" in spec.type:
                feed[spec.name] = [feed[spec.name][i, ...] for i in range(len(feed[spec.name]))]
            else:
                feed[spec.name] = _as_bfloat16(spec.name, feed[spec.name])
        return feed

    def request(self, feed: dict[str, Any], slot: int) -> Request:
        return Request(functools.partial(self.session.run, self.output_names, feed))

    def outputs(self, result: Any) -> dict[str, Any]:
        return dict(zip(self.output_names, result))

    def decoder(self, length: int) -> Decoder:
        assert self.decoding
        device = providers.memory_of(self._provider(), self.setup)
        if device[0] == "cpu" and not self.decoding.shares_buffers:
            return onnxruntime_decoders.Returned(self.decoding, self.session)
        return onnxruntime_decoders.Bound(self.decoding, self.session, device, length)

    def end_profile(self) -> ProfileFiles:
        return ProfileFiles("onnxruntime", self.session.end_profiling(), graph=self.graph_path)

    def changes_to(self, given: dict[str, Any], unoptimised: bool) -> dict[str, Any]:
        options = self._options(self._provider(), given.get("sess_options"))[0]
        if unoptimised:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        changes = {"sess_options": options, **self._keywords()}
        if self._provider() == CPU:  # that is the default, so the function's own choice stands
            return changes
        names, own = self._provider_arguments(options, None)
        return changes | {"providers": names, "provider_options": own, "enable_fallback": False}

    def as_code(self) -> Code:
        provider = self._provider()
        options, provider_options = self._options(provider)
        lines = ["import onnxruntime as ort", "", "options = ort.SessionOptions()"]
        lines += providers.libraries_as_code(self.setup)
        threads = ["intra_op_num_threads"] if options.intra_op_num_threads else []
        for key in dict.fromkeys([*threads, *self.setup.options]):
            if "." in key:
                entry = options.get_session_config_entry(key)
                lines.append(f"options.add_session_config_entry({key!a}, {entry!a})")
            elif key not in (*provider_options, DISABLED):
                value = getattr(options, key)
                is_enum = hasattr(value, "name")
                code = f"ort.{type(value).__name__}.{value.name}" if is_enum else ascii(value)
                lines.append(f"options.{key} = {code}")
        listed: Any = [(name, own) if own else name for name, own in self._providers().items()]
        if (index := providers.plugin_device(provider, self.setup)) is not None:
            device, listed = f"[ort.get_ep_devices()[{index}]]", None
            lines.append(f"options.add_provider_for_devices({device}, {self._plugin_options()!a})")
        more = "".join(f", {key}={value!a}" for key, value in self._keywords().items())
        lines.append(f"session = ort.InferenceSession(path, options, {listed!a}{more})")
        return Code(lines, ["return ort.__version__, lambda feed: session.run(None, feed)"])

    def candidates(self, path: str | None) -> list[dict[str, Any]]:
        def load_verbosely(model: str | bytes) -> None:
            options = self._options(self._provider())[0]
            options.log_severity_level = 1
            with tempfile.TemporaryDirectory() as scratch:
                self._start(model, options, scratch)

        return onnxruntime_cures.candidates(load_verbosely, path, EMPTY_MODEL)

    def _keywords(self) -> dict[str, list[str]]:
        names = [name.strip() for name in self.setup.options.get(DISABLED, "").split(",")]
        return {DISABLED: names} if any(names) else {}

    def _start(self, model: str | bytes, options: Any, scratch: str) -> None:
        listed = self._provider_arguments(options, scratch)
        # By default, ONNX Runtime only warns if a provider fails, and continues on the CPU.
        self.session = ort.InferenceSession(
            model, options, *listed, enable_fallback=False, **self._keywords()
        )
        self.session.disable_fallback()
        if self.session.get_providers()[0] != self._provider():
            raise RuntimeError(f"{self._provider()} did not start, and the session fell back")

    def _provider_arguments(self, options: Any, scratch: str | None) -> tuple[Any, Any]:
        """Return a session's `providers` and `provider_options`. A plugin goes into `options`."""
        if (index := providers.plugin_device(self._provider(), self.setup)) is not None:
            options.add_provider_for_devices([ort.get_ep_devices()[index]], self._plugin_options())
            return None, None
        listed = self._providers(scratch)
        return list(listed), list(listed.values())

    def _providers(self, scratch: str | None = None) -> dict[str, dict[str, str]]:
        provider = self._provider()
        listed = {provider: self._options(provider)[1]}
        if provider == TENSORRT:  # nodes that TensorRT cannot run would otherwise go to the CPU
            listed[CUDA] = {}
        if provider == VITIS and scratch:  # Vitis would otherwise reuse a compiled model
            listed[VITIS].setdefault("cache_dir", tempfile.mkdtemp(dir=scratch))
        return listed

    def _plugin_options(self) -> dict[str, str]:
        options = self._options(self._provider())[1]
        return {key: value for key, value in options.items() if key != "device_type"}

    def _threads_in_use(self) -> int | None:
        """Return the session's thread count. For the default, count the threads it started."""
        if key := providers.threads_key(self._provider()):  # the provider has its own pool
            return int(self._options(self._provider())[1].get(key, 0)) or None
        asked_for = self.session.get_session_options().intra_op_num_threads
        return asked_for or (self.threads_started + 1 if system.LINUX else None)

    def _precision(self, provider: str) -> str:
        if providers.float_bits(provider, self.setup) == 32:
            return "f32"
        return self.setup.precision or "the provider's own (16 bits or more)"

    def _save_graph(self, options: Any, folder: str, weights_apart: bool) -> None:
        self.graph_path = os.path.join(folder, "optimised.onnx")
        options.optimized_model_filepath = self.graph_path
        # Only the graph is wanted. With the weights apart it is small, and may pass 2 GB.
        if weights_apart:
            key = "session.optimized_model_external_initializers_file_name"
            options.add_session_config_entry(key, "optimised.weights")

    def _provider(self) -> str:
        return providers.find(self.setup)

    def _options(self, provider: str, options: Any = None) -> tuple[Any, dict[str, str]]:
        """Apply the settings to `options`, or to new ones. Also return the provider's options."""
        provider_options = providers.own_options(provider, self.setup, self.pool_size())
        options = options or ort.SessionOptions()
        for library in self.setup.custom_ops or []:
            options.register_custom_ops_library(providers.library_path(library))
        options.intra_op_num_threads = self.pool_size() or options.intra_op_num_threads
        known = [n for n, v in vars(type(options)).items() if isinstance(v, property)]
        for key, text in self.setup.options.items():
            if key == DISABLED:  # this is an argument of InferenceSession
                continue
            if key in known:
                setattr(options, key, _convert(key, text, like=getattr(options, key)))
            elif "." in key:
                options.add_session_config_entry(key, as_entry(text))
            elif provider != CPU:
                provider_options[key] = providers.spelt_for(provider, text)
            else:
                raise unknown("onnxruntime", key, [*known, DISABLED])
        return options, provider_options


def _as_tensors(spec: Any) -> list[dict[str, Any]]:
    """Describe an input as tensors. A sequence becomes one stacked tensor, and a map two."""
    match = re.fullmatch(r"(?:optional\()?(?:seq\(|map\((\w+),)?tensor\((\w+)\)+", spec.type)
    if not match:
        return [{"name": spec.name, "dtype": spec.type, "shape": None}]
    keys, values = (DTYPES.get(element, element) for element in match.groups())
    if keys:
        return [
            {"name": f"{spec.name}.{part}", "dtype": dtype, "shape": [f"{spec.name}.items"]}
            for part, dtype in (("keys", keys), ("values", values))
        ]
    shape = spec.shape if spec.type.startswith("tensor(") else None
    return [{"name": spec.name, "dtype": values, "shape": shape}]


def _as_bfloat16(name: str, array: Any) -> Any:
    if not hasattr(ort.OrtValue, "ortvalue_from_numpy_with_onnx_type"):
        raise BadOption(f"the input '{name}' is a bfloat16, which this release cannot be fed")
    return ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bfloat16_bits(array), ONNX_BFLOAT16)


def _convert(key: str, text: str, like: Any) -> Any:
    """Convert an option's text to the type of its default value."""
    if isinstance(like, str):
        return text
    if isinstance(like, bool):
        return chosen(key, text, BOOLEANS)
    if isinstance(like, int):
        return whole_number(key, text)
    return chosen(key, text, type(like).__members__)
