"""onnxruntime-genai. A step is its `generate_next_token`, greedy sampling included."""

from __future__ import annotations

import gc
import glob
import json
import os
from typing import Any

import onnxruntime_genai as og

from . import system
from .adapter import BadOption, Engine
from .decoder import Decoder, scored
from .messages import Load, ProfileFiles, Setup, Traits

FLAGS = {"true": True, "false": False}


class Runtime(Engine):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.version, self.imported_from = og.__version__, og.__file__
        self.on_cpu = setup.device.lower() == "cpu"
        self.sequence: _Sequence | None = None

    def check(self) -> None:
        if not hasattr(og.Generator, "append_tokens"):
            raise RuntimeError("this release has no append_tokens; use 0.6 or later")
        if self._session_options() and not hasattr(og.Config, "overlay"):
            raise BadOption(
                "this release takes `threads` and `options` from genai_config.json only"
            )
        is_there = getattr(og, f"is_{self.setup.device.lower()}_available", lambda: True)
        if not is_there():
            raise RuntimeError(f"this build has no {self.setup.device} provider")

    def load(self, load: Load) -> None:
        config, options = og.Config(os.path.dirname(load.path)), self._session_options()
        config.clear_providers()
        if not self.on_cpu:
            config.append_provider(self.setup.device.lower())
        if load.profile:
            self.profile_prefix = options["enable_profiling"] = f"{load.profile.folder}/profile"
        if hasattr(config, "overlay"):
            decoder = {"filename": os.path.basename(load.path), "session_options": options}
            config.overlay(json.dumps({"model": {"decoder": decoder}}, ensure_ascii=False))
        elif load.profile:
            raise BadOption("this release of onnxruntime-genai cannot be asked for a profile")
        threads_before = system.thread_count()
        self.model = og.Model(config)
        self.threads = threads_before and (system.thread_count() or 0) - threads_before + 1

    def effective(self) -> dict[str, str]:
        return {"device": self.setup.device.upper(), "threads": str(self.threads or "default")}

    def traits(self) -> Traits:
        if self.on_cpu:
            return Traits(cpu_only=True, threads=self.threads)
        return Traits(bits=16, provider=self.setup.device)

    def decoder(self, length: int) -> Decoder:
        self.sequence = _Sequence(self.model, length)
        return self.sequence

    def end_profile(self) -> ProfileFiles:
        """Release the model, because the profile is only written when the model is destroyed."""
        vars(self.sequence).clear()
        del self.model
        gc.collect()
        (path,) = glob.glob(f"{glob.escape(self.profile_prefix)}*.json")
        return ProfileFiles("onnxruntime", path)

    def _session_options(self) -> dict[str, Any]:
        """Return the options in genai_config.json's types. Keys with a dot always take text."""
        threads = self.setup.threads or len(self.setup.cpus or ())
        options: dict[str, Any] = {"intra_op_num_threads": threads} if threads else {}
        for key, text in self.setup.options.items():
            typed = int(text) if text.isdecimal() else FLAGS.get(text.lower(), text)
            options[key] = text if "." in key else typed
        return options


class _Sequence(Decoder):
    def __init__(self, model: Any, length: int) -> None:
        self._model, self._params = model, og.GeneratorParams(model)
        # min_length stops the end-of-text token from being sampled.
        self._params.set_search_options(
            max_length=length, min_length=length, do_sample=False, num_beams=1
        )

    def reset(self) -> None:
        self._generator = None  # free the old cache before the new one is allocated
        self._generator, self._is_new = og.Generator(self._model, self._params), True

    def step(self, tokens: Any) -> None:
        assert self._generator
        if self._is_new:
            self._generator.append_tokens(tokens.astype("int32"))
        self._generator.generate_next_token()
        self._is_new = False

    def call(self, tokens: Any) -> dict[str, Any]:
        assert self._generator
        self._generator.append_tokens(tokens.astype("int32"))
        return scored(self._generator.get_logits().reshape(-1))
