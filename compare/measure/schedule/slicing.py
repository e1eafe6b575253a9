"""Runs a long command on both sides in alternating short slices.

The machine's noise then affects both sides equally. A wait for a timer, a disk or a device would
continue while the process is frozen and go uncounted, so a slice never ends during a wait.
"""

from collections.abc import Mapping
from typing import TypeVar

from compare.hosts.process import Pending
from compare.hosts.threads import cpu_seconds, is_waiting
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
            reply, span = _slice(sent[worker], slice_s, worker.timeout_s - spent[worker])
            slices[worker].append(span)
            spent[worker] += span.end - span.start
            if reply:
                done[worker] = reply, sum(_overlap(each, reply) for each in slices.pop(worker))
            elif spent[worker] > worker.timeout_s:
                raise worker.process.timed_out(worker.timeout_s)
    return done


def _slice(pending: Pending[Timed], seconds: float, left_s: float) -> tuple[Timed | None, Span]:
    """Run one slice. Return the reply if it came, and the time that counts."""
    process = pending.process
    start, cpu_before = shared_clock(), cpu_seconds(process.pid)
    process.thaw()
    reply = pending.poll(seconds)
    # A slice that ends late without having computed for longer was paused by the host.
    late_s = shared_clock() - start - seconds
    paused_s = max(0.0, late_s - (cpu_seconds(process.pid) - cpu_before))
    while reply is None and is_waiting(process.pid) and shared_clock() < start + left_s:
        reply, paused_s = pending.poll(WAIT_S), 0.0
    process.freeze()
    return reply, Span(start, shared_clock() - paused_s)


def _overlap(a: Span, b: Span) -> float:
    return max(0.0, min(a.end, b.end) - max(a.start, b.start))
