"""openvino-genai. A step is one step of the pipeline behind LLMPipeline, including sampling."""

from __future__ import annotations

import itertools
import os
from typing import Any

import numpy as np

from .adapter import BadOption, Engine
from .decoder import Decoder
from .messages import Load, Setup, Traits
from .runtime_openvino import Runtime as OpenVino

# isort: split
# These come after the adapter above, which turns their telemetry off.
import openvino as ov
import openvino_genai as genai

NO_LIMIT = 2**31
REQUEST_IDS = itertools.count()


class Runtime(Engine):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.version, self.imported_from = genai.__version__, genai.__file__
        self.plain = OpenVino(setup)

    def check(self) -> None:
        # Its streamer is called while the next step runs, so LLMPipeline cannot be stepped.
        if self.plain.device.startswith("NPU"):
            raise BadOption(
                "on an NPU, LLMPipeline does not use the paged pipeline that we step; call its "
                "`generate` in a function, and give that as FILE.py:FUNCTION"
            )
        self.plain.check()

    def load(self, load: Load) -> None:
        scheduler = genai.SchedulerConfig()
        scheduler.max_num_batched_tokens = NO_LIMIT  # so that the prompt takes one step
        scheduler.enable_prefix_caching = False  # or a repeated prompt would cost nothing
        # We feed tokens, and the folder's tokenizer would crash a release older than its exporter.
        no_tokenizer = genai.Tokenizer(os.path.dirname(__file__))
        folder, properties = os.path.dirname(load.path), self.plain.properties()
        self.pipeline = genai.ContinuousBatchingPipeline(
            folder, no_tokenizer, scheduler, self.plain.device, **properties
        )

    def effective(self) -> dict[str, str]:
        """Report the requested settings, since the pipeline cannot read them back."""
        return {"device": self.plain.device, "threads": str(self.setup.threads or "default")}

    def traits(self) -> Traits:
        return Traits(cpu_only=self.plain.device == "CPU", threads=self.setup.threads, bits=16)

    def decoder(self, length: int) -> Decoder:
        return _Sequence(self.pipeline, length)


class _Sequence(Decoder):
    def __init__(self, pipeline: Any, length: int) -> None:
        self._pipeline, self._length = pipeline, length
        self._handle: Any = None

    def reset(self) -> None:
        self._handle, self._fed, self._sampled = None, np.empty(0, np.int64), None
        while self._pipeline.has_non_finished_requests():  # a step drops requests with no handle
            self._pipeline.step()

    def step(self, tokens: Any) -> None:
        if self._handle is None:
            config = genai.GenerationConfig()
            config.max_new_tokens, config.ignore_eos = self._length - len(tokens), True
            prompt = ov.Tensor(tokens[None].astype(np.int64))
            self._handle = self._pipeline.add_request(next(REQUEST_IDS), prompt, config)
        self._pipeline.step()
        if not self._handle.can_read():
            raise RuntimeError("a step of the pipeline gave no token; its cache may be too small")
        (output,) = self._handle.read().values()
        self._sampled = output.generated_ids[-1]

    def call(self, tokens: Any) -> dict[str, Any]:
        """Run the tokens. The pipeline cannot be fed a token, so restart if it sampled another."""
        fed = np.concatenate([self._fed, tokens])
        if self._sampled != tokens[-1]:
            self.reset()
        self.step(fed)
        self._fed = fed
        return {"token": np.array([self._sampled])}
