"""Runs one program, and replies with how it ended and what it used.

It stands between the harness and a tool because, on Linux, a program's peak RSS starts from that
of the process that started it. This one is a bare Python of a few MiB.
"""

from __future__ import annotations

import json
import os
import signal
import sys
import time

from . import system


def main(parent_pid: int) -> None:
    system.die_with(parent_pid)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # it is meant for the program
    request = json.loads(sys.stdin.readline())
    own_pid, start = os.getpid(), time.monotonic()
    pid = os.fork()
    if pid == 0:
        try:
            system.die_with(own_pid)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(2, 1)
            if request["cpus"]:
                os.sched_setaffinity(0, request["cpus"])
            os.chdir(request["folder"])
            system.restore_signals()
            os.execve(request["command"][0], request["command"], request["env"])
        except OSError as error:
            print(f"cannot start {request['command'][0]}: {error.strerror}", file=sys.stderr)
        os._exit(127)
    _, status, usage = os.wait4(pid, 0)
    reply = {
        "status": os.waitstatus_to_exitcode(status),
        "wall_ms": (time.monotonic() - start) * 1000,
        "rss": usage.ru_maxrss / (1024 if system.LINUX else 2**20),
        "used": system.counters_of(usage),
    }
    print(json.dumps(reply), flush=True)
