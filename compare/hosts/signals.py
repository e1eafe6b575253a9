"""Freezing, ending and listening to a process, by what the operating system offers."""

import contextlib
import os
import queue
import select
import signal
import threading

import psutil

CHUNK = 2**16


class Group:
    """A process that leads its own group, which signals then reach as a whole."""

    def __init__(self, pid: int, replies: int) -> None:
        self.pid, self._replies = pid, replies
        self._poller = select.poll()
        self._poller.register(replies, select.POLLIN)

    def read(self, seconds: float) -> bytes | None:
        """Read from its pipe. None if nothing came in time, and empty at the end."""
        return os.read(self._replies, CHUNK) if self._poller.poll(seconds * 1000) else None

    def freeze(self) -> None:
        self._send(signal.SIGSTOP)

    def thaw(self) -> None:
        self._send(signal.SIGCONT)

    def interrupt(self) -> None:
        self._send(signal.SIGINT)

    def kill(self) -> None:
        self._send(signal.SIGKILL)

    def close(self) -> None:
        os.close(self._replies)

    def _send(self, number: int) -> None:
        try:
            os.killpg(self.pid, number)
        except (ProcessLookupError, PermissionError):
            with contextlib.suppress(ProcessLookupError):  # a fork that has no group yet
                os.kill(self.pid, number)


class Tree:
    """A process and its descendants on Windows, which has no groups, and no timed read of a pipe.

    A virtual environment's python.exe is a launcher there, so the worker is a descendant.
    """

    def __init__(self, pid: int, replies: int) -> None:
        self._root = psutil.Process(pid)
        self._known: list[psutil.Process] = []
        self._is_frozen = False  # suspensions add up
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(replies,), daemon=True).start()

    def read(self, seconds: float) -> bytes | None:
        try:
            return self._chunks.get(timeout=seconds)
        except queue.Empty:
            return None

    def freeze(self) -> None:
        if not self._is_frozen:
            self._known = self._known or self._members()  # too slow to list at every turn
            self._each(self._known, "suspend")
        self._is_frozen = True

    def thaw(self) -> None:
        if self._is_frozen:
            self._each(self._known, "resume")
        self._is_frozen = False

    def interrupt(self) -> None:
        """There is no such thing, so a capture program has to end by itself."""

    def kill(self) -> None:
        self._each(self._members(), "kill")

    def close(self) -> None:
        """The listener closes the pipe, when it ends."""

    def _members(self) -> list[psutil.Process]:
        try:
            return [*self._root.children(recursive=True), self._root]
        except psutil.Error:
            return self._known

    @staticmethod
    def _each(processes: list[psutil.Process], action: str) -> None:
        for process in processes:
            with contextlib.suppress(psutil.Error):
                getattr(process, action)()

    def _listen(self, replies: int) -> None:
        with open(replies, "rb", buffering=0) as pipe:
            while chunk := pipe.read(CHUNK):
                self._chunks.put(chunk)
        self._chunks.put(b"")


def control(pid: int, replies: int) -> Group | Tree:
    return Group(pid, replies) if hasattr(os, "killpg") else Tree(pid, replies)


def has_ended(pid: int) -> bool:
    try:
        process = psutil.Process(pid)
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() < 2
    except psutil.NoSuchProcess:
        return True
