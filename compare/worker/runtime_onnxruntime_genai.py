"""onnxruntime-genai. A step is its `generate_next_token`, greedy sampling included."""

from __future__ import annotations

import gc
import glob
import json
import os
from dataclasses import replace
from typing import Any

import numpy as np
import onnxruntime_genai as og

from . import genai_options, system
from .adapter import BadOption, Engine
from .decoder import Decoder, scored
from .messages import Load, ProfileFiles, Setup, Traits

# The devices on which a generator takes more tokens after its prompt.
CAN_APPEND = ("cpu", "cuda", "webgpu", "openvino", "nvtensorrtrtx", "ryzenai")


class Runtime(Engine):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.version, self.imported_from = og.__version__, og.__file__
        self.on_cpu = setup.device.lower() == "cpu"
        self.sequence: _Sequence | None = None

    def check(self) -> None:
        if not hasattr(og.Generator, "append_tokens"):
            raise RuntimeError("this release has no append_tokens; use 0.6 or later")
        if genai_options.split(self.setup)[0] and not hasattr(og.Config, "overlay"):
            raise BadOption(
                "this release takes `threads` and `options` from genai_config.json only"
            )
        is_there = getattr(og, f"is_{self.setup.device.lower()}_available", lambda: True)
        if not is_there():
            raise RuntimeError(f"this build has no {self.setup.device} provider")

    def load(self, load: Load) -> None:
        config, self.decoding = og.Config(os.path.dirname(load.path)), load.decoding
        options, provider_options = genai_options.split(self.setup)
        config.clear_providers()
        if not self.on_cpu:
            config.append_provider(self.setup.device.lower())
        for key, value in provider_options.items():
            config.set_provider_option(self.setup.device.lower(), key, value)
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
        traits = Traits(takes_any_token=self.setup.device.lower() in CAN_APPEND)
        if self.on_cpu:
            return replace(traits, cpu_only=True, threads=self.threads)
        return replace(traits, bits=16, provider=self.setup.device)

    def decoder(self, length: int) -> Decoder:
        assert self.decoding
        can_append = self.traits().takes_any_token
        self.sequence = _Sequence(self.model, length, self.decoding.min_length, can_append)
        return self.sequence

    def end_profile(self) -> ProfileFiles:
        """Release the model, because the profile is only written when the model is destroyed."""
        vars(self.sequence).clear()
        del self.model
        gc.collect()
        (path,) = glob.glob(f"{glob.escape(self.profile_prefix)}*.json")
        return ProfileFiles("onnxruntime", path)


class _Sequence(Decoder):
    def __init__(self, model: Any, length: int, min_buffer: int, can_append: bool) -> None:
        self._model, self._params, self._can_append = model, og.GeneratorParams(model), can_append
        # min_length stops the end-of-text token from being sampled.
        self._params.set_search_options(
            max_length=max(length, min_buffer), min_length=length, do_sample=False, num_beams=1
        )

    def reset(self) -> None:
        self._generator = None  # free the old cache before the new one is allocated
        self._generator, self._fed = og.Generator(self._model, self._params), np.empty(0, "int32")

    def step(self, tokens: Any) -> None:
        assert self._generator
        if not self._fed.size:
            self._fed = tokens.astype("int32")
            self._generator.append_tokens(self._fed)
        self._generator.generate_next_token()

    def call(self, tokens: Any) -> dict[str, Any]:
        assert self._generator
        fed = np.concatenate([self._fed, tokens]).astype("int32")
        if self._can_append or not self._fed.size:
            self._generator.append_tokens(tokens.astype("int32"))
        else:  # only the token that it samples itself can follow, or else it starts anew
            self._generator.generate_next_token()
            if self._generator.get_next_tokens()[0] != tokens[-1]:
                self.reset()
                self._generator.append_tokens(fed)
        self._fed = fed
        return scored(self._generator.get_logits().reshape(-1))
