"""Runs a long command on both sides in alternating short slices.

The machine's noise then affects both sides equally. A wait for a timer, a disk or a device would
continue while the process is frozen and go uncounted, so a slice never ends during a wait.
"""

from collections.abc import Mapping
from typing import TypeVar

from compare.hosts.process import Pending
from compare.hosts.threads import is_waiting
from compare.measure.runners.worker import Worker
from compare.worker.messages import Span
from compare.worker.system import shared_clock

WAIT_S = 0.001  # how often to check on a waiting process

Timed = TypeVar("Timed", bound=Span)


def in_slices(
    sent: Mapping[Worker, Pending[Timed]], slice_s: float
) -> dict[Worker, tuple[Timed, float]]:
    """Run frozen workers in slices. Return each worker's reply, and the seconds that it ran."""
    slices: dict[Worker, list[Span]] = {worker: [] for worker in sent}
    spent = dict.fromkeys(sent, 0.0)
    done = {}
    while slices:
        for worker in list(slices):
            start = shared_clock()
            reply = _slice(sent[worker], slice_s, start + worker.timeout_s - spent[worker])
            span = Span(start, shared_clock())
            slices[worker].append(span)
            spent[worker] += span.end - span.start
            if reply:
                done[worker] = reply, sum(_overlap(each, reply) for each in slices.pop(worker))
            elif spent[worker] > worker.timeout_s:
                raise worker.process.timed_out(worker.timeout_s)
    return done


def _slice(pending: Pending[Timed], seconds: float, deadline: float) -> Timed | None:
    process = pending.process
    process.thaw()
    reply = pending.poll(seconds)
    while reply is None and is_waiting(process.pid) and shared_clock() < deadline:
        reply = pending.poll(WAIT_S)
    process.freeze()
    return reply


def _overlap(a: Span, b: Span) -> float:
    return max(0.0, min(a.end, b.end) - max(a.start, b.start))
