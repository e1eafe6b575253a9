"""Freezes, kills and reads from a process, on POSIX and on Windows."""

import contextlib
import os
import queue
import select
import signal
import threading

import psutil

CHUNK = 2**16


class Group:
    """A POSIX process that leads its own group, so that signals reach all its children."""

    def __init__(self, pid: int, replies: int) -> None:
        self.pid, self._replies = pid, replies
        self._poller = select.poll()
        self._poller.register(replies, select.POLLIN)

    def read(self, seconds: float) -> bytes | None:
        """Read from the reply pipe. Return None on a timeout, and b"" at its end."""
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
            with contextlib.suppress(ProcessLookupError):  # a new fork has no group yet
                os.kill(self.pid, number)


class Tree:
    """A process and its descendants on Windows, which lacks process groups and timed pipe reads.

    A virtual environment's python.exe is only a launcher, so the worker is a descendant.
    """

    def __init__(self, pid: int, replies: int) -> None:
        self._root = psutil.Process(pid)
        self._known: list[psutil.Process] = []
        self._is_frozen = False  # Windows counts suspensions, so never suspend twice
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
        """Do nothing: Windows has no SIGINT, so a capture program must end by itself."""

    def kill(self) -> None:
        self._each(self._members(), "kill")

    def close(self) -> None:
        """Do nothing: the listener thread closes the pipe."""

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
