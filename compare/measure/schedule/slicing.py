"""Runs a long command on both sides in alternating short slices.

The machine's noise then affects both sides equally. A wait for a timer, a disk or a device would
continue while the process is frozen and go uncounted, so a slice never ends during a wait.
"""

import random
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from compare.hosts.process import Pending
from compare.hosts.threads import cpu_seconds, is_waiting
from compare.measure.runners.worker import Worker
from compare.worker.messages import ProgramEnded, Reply, Span
from compare.worker.system import descendants, shared_clock

WAIT_S = 0.001  # how often to check on a waiting process

# Slices of one length would keep step with a program's calls, so theirs vary by this fraction.
JITTER = 0.5
# Programs that wait for longer than both of these are not worth slicing.
MAX_WAIT_S = 0.02
MAX_WAIT_SHARE = 0.03

Timed = TypeVar("Timed", bound=Span)


@dataclass(frozen=True)
class _Slice(Generic[Reply]):
    reply: Reply | None
    span: Span  # the time that counts
    waited_s: float  # how much longer it went on, because of a wait


class Rhythm(NamedTuple):
    slice_s: float
    rests: int = 0  # idle slices after each round


@dataclass
class Sliced:
    """One side's program, while it runs in slices."""

    pending: Pending[ProgramEnded]
    deadline_s: float
    ended: ProgramEnded | None = None
    run_s: float = 0.0
    waited_s: float = 0.0

    @property
    def wait_left_s(self) -> float:
        return max(MAX_WAIT_S, MAX_WAIT_SHARE * self.run_s) - self.waited_s


def in_slices(
    sent: Mapping[Worker, Pending[Timed]], slice_s: float
) -> dict[Worker, tuple[Timed, float]]:
    """Run frozen workers in slices. Return each worker's reply, and the seconds that it ran."""
    slices: dict[Worker, list[Span]] = {worker: [] for worker in sent}
    spent = dict.fromkeys(sent, 0.0)
    done = {}
    while slices:
        for worker in list(slices):
            left_s = worker.timeout_s - spent[worker]
            taken = _slice(sent[worker], [worker.process.pid], slice_s, left_s)
            reply, span = taken.reply, taken.span
            slices[worker].append(span)
            spent[worker] += span.end - span.start
            if reply:
                done[worker] = reply, sum(_overlap(each, reply) for each in slices.pop(worker))
            elif spent[worker] > worker.timeout_s:
                raise worker.process.timed_out(worker.timeout_s)
    return done


def in_rhythm(programs: Sequence[Sliced], rhythm: Rhythm, stops_at_waits: bool) -> float | None:
    """Run programs that time themselves, and return the share of the time that each was let run.

    We cannot tell when a program's timing begins. So that share is kept the same from start to end,
    and for both: a slice that runs over is made up to the other side, and a program that has ended
    keeps its place in the rhythm. Return None, with the programs frozen, if it stops at a wait.
    """
    for program in programs:
        program.pending.process.freeze()
    given_s = [0.0] * len(programs)  # including the slices after a program's end
    began, due_s, lengths = shared_clock(), 0.0, random.Random()
    while not all(program.ended for program in programs):
        length_s = rhythm.slice_s * lengths.uniform(1 - JITTER, 1 + JITTER)
        due_s = max(due_s, *given_s) + length_s
        for place, program in enumerate(programs):
            given_s[place] += _give(program, due_s - given_s[place], stops_at_waits)
            if stops_at_waits and program.wait_left_s <= 0:
                return None
        time.sleep(rhythm.rests * length_s)
    return sum(given_s) / len(programs) / (shared_clock() - began)


def _give(program: Sliced, seconds: float, stops_at_waits: bool) -> float:
    """Run a program's slice, or let that time pass if it has ended. Return the time that counts."""
    if program.ended:
        start = shared_clock()
        time.sleep(seconds)
        return shared_clock() - start
    process, left_s = program.pending.process, program.deadline_s - program.run_s
    if left_s <= 0:
        raise process.timed_out(program.deadline_s)
    if stops_at_waits:  # it may be waiting for a lock that the frozen side holds
        left_s = min(left_s, seconds + program.wait_left_s + MAX_WAIT_S)
    taken = _slice(program.pending, descendants(process.pid) or [process.pid], seconds, left_s)
    program.ended = taken.reply
    program.run_s += taken.span.end - taken.span.start
    program.waited_s += taken.waited_s
    return taken.span.end - taken.span.start


def _slice(
    pending: Pending[Reply], pids: Sequence[int], seconds: float, left_s: float
) -> _Slice[Reply]:
    """Run one slice of a process group, whose work is done by `pids`."""
    process = pending.process
    start, cpu_before = shared_clock(), sum(map(cpu_seconds, pids))
    process.thaw()
    reply = pending.poll(seconds)
    # A slice that ends late without having computed for longer was paused by the host.
    late_s = shared_clock() - start - seconds
    paused_s = max(0.0, late_s - max(0.0, sum(map(cpu_seconds, pids)) - cpu_before))
    waited_s = 0.0
    while reply is None and _all_wait(process.pid, pids) and shared_clock() < start + left_s:
        reply, paused_s, waited_s = pending.poll(WAIT_S), 0.0, waited_s + WAIT_S
    process.freeze()
    return _Slice(reply, Span(start, shared_clock() - paused_s), waited_s)


def _all_wait(leader: int, pids: Sequence[int]) -> bool:
    """Whether these processes wait, and so does any that has been started since."""
    return all(map(is_waiting, pids)) and all(map(is_waiting, descendants(leader)))


def _overlap(a: Span, b: Span) -> float:
    return max(0.0, min(a.end, b.end) - max(a.start, b.start))
