"""Two ways to pass a decoder's cache between ONNX Runtime steps without copying it."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnxruntime as ort

from .decoder import GraphDecoder, empty_cache
from .messages import Decoding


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

    def __init__(self, decoding: Decoding, session: Any, device: str, length: int) -> None:
        super().__init__(decoding)
        self._session, self._device = session, device
        self._size = length if decoding.shares_buffers else 0

    def begin(self) -> None:
        self._binding, self._cache = self._session.io_binding(), []
        self._binding.bind_output(self.decoding.logits)  # the first output, kept on the CPU
        for each in self.decoding.cache:
            shape = [self._size if axis == each.axis else n for axis, n in enumerate(each.shape)]
            value = ort.OrtValue.ortvalue_from_numpy(np.zeros(shape, each.dtype), self._device)
            self._cache.append(value)
            self._binding.bind_ortvalue_input(each.past, value)
            if self._size:
                self._binding.bind_ortvalue_output(each.present, value)

    def run(self, feed: dict[str, Any]) -> Any:
        binding = self._binding
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        # Bind the outputs again, or they would keep the shapes of the previous step.
        binding.bind_output(self.decoding.logits)
        for each in () if self._size else self.decoding.cache:
            binding.bind_output(each.present, self._device)
        self._session.run_with_iobinding(binding)
        logits, *presents = binding.get_outputs()
        for each, value in () if self._size else zip(self.decoding.cache, presents):
            binding.bind_ortvalue_input(each.past, value)
        self._outputs = logits, presents  # keeps the memory of the returned view alive
        return logits.numpy()
