"""Turns the signals that ask a command to stop into a KeyboardInterrupt that cannot be lost."""

import contextlib
import signal
import threading
from collections.abc import Iterator

AGAIN_AFTER_S = 0.5


class _Interrupt(KeyboardInterrupt):
    """An interrupt that raises itself again if it is dropped, as happens inside a finaliser."""

    def __del__(self) -> None:
        if signal.getsignal(signal.SIGINT) is _interrupt:
            again = threading.Timer(AGAIN_AFTER_S, signal.raise_signal, [signal.SIGINT])
            again.daemon = True
            again.start()


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    # a shell's background job starts with SIGINT ignored
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, _hang_up)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def _interrupt(number: int, frame: object) -> None:
    raise _Interrupt


def _hang_up(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a closing terminal sends SIGHUP twice
    raise _Interrupt
