"""The interface that a runtime implements to generate text."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from .messages import Decoding


class Decoder(ABC):
    """Generates one sequence. The first call takes the prompt, and each later call one token."""

    @abstractmethod
    def reset(self) -> None:
        """Begin a new sequence. This is not timed."""

    @abstractmethod
    def step(self, tokens: Any) -> None:
        """Run one timed step. After the prompt, an engine uses the token that it sampled itself."""

    @abstractmethod
    def call(self, tokens: Any) -> dict[str, Any]:
        """Run exactly these tokens. Return the next `token`, and the `logits` if available."""


class GraphDecoder(Decoder):
    """A plain loop over a decoder's graph."""

    def __init__(self, decoding: Decoding) -> None:
        self.decoding = decoding
        self._length = 0

    @abstractmethod
    def begin(self) -> None:
        """Empty the cache."""

    @abstractmethod
    def run(self, feed: dict[str, Any]) -> Any:
        """Run one step with the cache added to `feed`, and return the logits."""

    def reset(self) -> None:
        self._length, self._logits = 0, None
        self.begin()

    def step(self, tokens: Any) -> None:
        feed = step_inputs(self.decoding, tokens, self._length)
        self._length += len(tokens)
        self._logits = self.run(feed)

    def call(self, tokens: Any) -> dict[str, Any]:
        self.step(tokens)
        logits = np.asarray(self._logits)
        return scored(logits.reshape(-1, logits.shape[-1])[-1])


def step_inputs(decoding: Decoding, tokens: Any, past: int) -> dict[str, Any]:
    """Make every input except the cache, for `tokens` that follow `past` earlier tokens."""
    length = past + len(tokens)
    positions = np.arange(past, length)[None]
    values = {
        "input_ids": tokens[None],
        "attention_mask": np.ones((1, length), np.int64),
        "position_ids": [positions] * decoding.position_rows or positions,
        "use_cache_branch": [past > 0],
        "beam_idx": [0],
        "num_logits_to_keep": 1,
    }
    names, dtypes = decoding.names, decoding.dtypes
    return {name: np.asarray(values[key], dtypes[key]) for key, name in names.items()}


def empty_cache(decoding: Decoding) -> dict[str, Any]:
    return {each.past: np.zeros(each.shape, each.dtype) for each in decoding.cache}


def scored(logits: Any) -> dict[str, Any]:
    return {"token": np.array([logits.argmax()]), "logits": logits.astype(np.float32)}
