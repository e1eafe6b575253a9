"""Keeps single-threaded sides on one CPU.

Left alone, each settles on a CPU of its own. A shared machine's CPUs differ in speed from moment
to moment, and taking turns does not cancel that.
"""

import contextlib
import os
from collections.abc import Sequence

import psutil

from compare.measure.runners.worker import Side, Worker


def share_a_cpu(workers: Sequence[Worker]) -> None:
    """Call it after the first inference: a runtime sizes its pools by the CPUs that it sees."""
    if len(workers) < 2 or not hasattr(os, "sched_setaffinity"):
        return
    if not all(_is_single_threaded(worker.side) for worker in workers):
        return
    pids = [worker.process.pid for worker in workers]
    # A worker that has died is noticed at its next turn.
    with contextlib.suppress(OSError, psutil.Error):
        cpu = psutil.Process(pids[0]).cpu_num()  # the scheduler's choice, so likely an idle one
        if all(cpu in os.sched_getaffinity(pid) for pid in pids):
            for pid in pids:
                os.sched_setaffinity(pid, {cpu})


def _is_single_threaded(side: Side) -> bool:
    effective = side.effective
    return side.requests == 1 and (effective.get("device"), effective.get("threads")) == (
        "CPU",
        "1",
    )
