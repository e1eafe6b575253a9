"""Runs a long request on both sides in alternate short slices.

Whatever the machine does then falls on both alike. It suits only work on the CPU: a wait for a
disk or a device goes on while the process is frozen.
"""

from collections.abc import Sequence

from compare.hosts.process import Reply
from compare.measure.runners.worker import Worker
from compare.worker.system import shared_clock


def in_slices(workers: Sequence[Worker], slice_s: float) -> dict[Worker, tuple[Reply, float]]:
    """Each reply to the requests already sent, and the seconds that it was let run."""
    slices: dict[Worker, list[tuple[float, float]]] = {worker: [] for worker in workers}
    spent = dict.fromkeys(workers, 0.0)
    done = {}
    while slices:
        for worker in list(slices):
            begin = shared_clock()
            worker.process.thaw()
            reply = worker.process.poll(slice_s)
            worker.process.freeze()
            end = shared_clock()
            slices[worker].append((begin, end))
            spent[worker] += end - begin
            if reply:
                overlaps = (
                    min(end, reply["end"]) - max(begin, reply["start"])
                    for begin, end in slices.pop(worker)
                )
                done[worker] = reply, sum(seconds for seconds in overlaps if seconds > 0)
            elif spent[worker] > worker.side.timeout_s:
                raise worker.process.timed_out(worker.side.timeout_s)
    return done
