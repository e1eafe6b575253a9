"""Runs one program, and replies with how it ended and what it used.

It stands between the harness and a tool because, on Linux, a program's peak RSS starts from that
of the process that started it. This one is a bare Python of a few MiB.
"""

from __future__ import annotations

import json
import signal
import subprocess
import sys
import time

from . import system


def main(parent_pid: int) -> None:
    system.die_with(parent_pid)
    signal.signal(signal.SIGINT, lambda *_: None)  # it is meant for the program
    request = json.loads(sys.stdin.buffer.readline())
    system.keep_to(request["cpus"])
    start = time.perf_counter()
    try:
        child = subprocess.Popen(
            request["command"],
            cwd=request["folder"],
            env=request["env"],
            stdin=subprocess.DEVNULL,
            stdout=2,
        )
    except OSError as error:
        sys.exit(f"cannot start {request['command'][0]}: {error.strerror}")
    status, used = system.wait_for(child)
    wall_ms = (time.perf_counter() - start) * 1000
    print(json.dumps({"status": status, "wall_ms": wall_ms, "rss": used.pop("rss"), "used": used}))
