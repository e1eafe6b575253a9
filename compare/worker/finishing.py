"""Waits for the work that a function has only begun when it returns, so that all of it is timed."""

from __future__ import annotations

import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import Any


class Finisher:
    """All calls share one event loop, as they would in a server."""

    def __init__(self, is_parallel: bool) -> None:
        self._is_parallel, self._lock = is_parallel, threading.Lock()
        self._loop: Any = None

    def finished(self, result: Any) -> Any:
        if isinstance(result, (Awaitable, AsyncIterator)):
            result = self._run(_awaited(result))
        if isinstance(result, Iterator):
            result = list(result)
        if jax := sys.modules.get("jax"):
            jax.block_until_ready(getattr(result, "__dict__", result))
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return result

    def _run(self, coroutine: Any) -> Any:
        import asyncio

        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                if self._is_parallel:
                    threading.Thread(target=self._loop.run_forever, daemon=True).start()
        if self._is_parallel:
            return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
        return self._loop.run_until_complete(coroutine)


async def _awaited(result: Any) -> Any:
    while isinstance(result, Awaitable):
        result = await result
    return [item async for item in result] if isinstance(result, AsyncIterator) else result
