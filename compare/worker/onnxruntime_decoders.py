"""Two ways to pass a decoder's cache between ONNX Runtime steps without copying it."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnxruntime as ort

from .decoder import GraphDecoder, empty_cache
from .messages import Cached, Decoding


class Returned(GraphDecoder):
    """Feeds back the arrays that the last step returned, as Optimum does on the CPU."""

    def __init__(self, decoding: Decoding, session: Any) -> None:
        super().__init__(decoding)
        self._session = session
        self._outputs = [decoding.logits, *(each.present for each in decoding.cache)]

    def begin(self) -> None:
        self._cache = empty_cache(self.decoding)

    def run(self, feed: dict[str, Any]) -> Any:
        logits, *presents = self._session.run(self._outputs, {**feed, **self._cache})
        self._cache = dict(zip(self._cache, presents))
        return logits


class Bound(GraphDecoder):
    """Leaves the cache on the device, in one buffer if the model writes it in place."""

    def __init__(
        self, decoding: Decoding, session: Any, device: tuple[str, int], length: int
    ) -> None:
        super().__init__(decoding)
        self._session, self._device = session, device
        self._size = max(length, decoding.min_length)

    def begin(self) -> None:
        self._binding, self._cache = self._session.io_binding(), []
        self._binding.bind_output(self.decoding.logits)  # the first output, kept on the CPU
        for each in self.decoding.cache:
            if self._is_in_place(each):
                shape = [self._size if at == each.axis else n for at, n in enumerate(each.shape)]
                value = ort.OrtValue.ortvalue_from_numpy(np.zeros(shape, each.dtype), *self._device)
                self._binding.bind_ortvalue_output(each.present, value)
            else:
                value = ort.OrtValue.ortvalue_from_numpy(np.zeros(each.shape, each.dtype))
                self._binding.bind_output(each.present, *self._device)
            self._cache.append(value)
            self._binding.bind_ortvalue_input(each.past, value)

    def run(self, feed: dict[str, Any]) -> Any:
        binding = self._binding
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        # Bind the outputs again, or they would keep the previous step's shapes and buffers.
        binding.bind_output(self.decoding.logits)
        for each in self.decoding.cache:
            if not self._is_in_place(each):
                binding.bind_output(each.present, *self._device)
        self._session.run_with_iobinding(binding)
        logits, *presents = binding.get_outputs()
        for each, value in zip(self.decoding.cache, presents):
            if not self._is_in_place(each):
                binding.bind_ortvalue_input(each.past, value)
        self._outputs = logits, presents  # keeps the memory of the returned view alive
        return logits.numpy()

    def _is_in_place(self, cached: Cached) -> bool:
        return self.decoding.shares_buffers and cached.axis is not None
