"""Keeps single-threaded sides on one CPU.

Otherwise each side settles on its own CPU. A shared machine's CPUs differ in speed from moment to
moment, and taking turns does not cancel that.
"""

import contextlib
import os
from collections.abc import Sequence

import psutil

from compare.hosts.threads import thread_ids
from compare.measure.runners.runner import Runner
from compare.measure.runners.worker import Worker


def share_a_cpu(workers: Sequence[Worker]) -> None:
    """Pin the workers to one CPU. Do this after a call, since pools are sized by the CPU count."""
    if len(workers) < 2 or not hasattr(os, "sched_setaffinity"):
        return
    if not all(_is_single_threaded(worker.runner) for worker in workers):
        return
    pids = [worker.process.pid for worker in workers]
    # A worker that has died is noticed at its next turn.
    with contextlib.suppress(OSError, psutil.Error):
        cpu = psutil.Process(pids[0]).cpu_num()  # the scheduler's choice, so likely an idle one
        if all(cpu in os.sched_getaffinity(pid) for pid in pids):
            for pid in pids:
                for thread in thread_ids(pid):  # IREE computes on a separate thread
                    os.sched_setaffinity(thread, {cpu})


def _is_single_threaded(runner: Runner) -> bool:
    return runner.parallel == 1 and runner.traits.cpu_only and runner.traits.threads == 1
