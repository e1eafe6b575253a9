"""Samples native code with Linux's `perf`, on the CPU clock, which needs no hardware counter."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE

from compare.errors import Error
from compare.hosts.cleanup import mark, run_to_end

PERIOD_US = 250
ENDING_S = 60
INSTALL = (
    "perf is not on PATH; install linux-perf (Debian), linux-tools-generic (Ubuntu) or perf "
    "(Fedora, Arch)"
)
ALLOW = (
    "allow it with `sysctl kernel.perf_event_paranoid=2`, and in a container with "
    "`--cap-add PERFMON`"
)


def require_perf(scratch: Path) -> None:
    """Raise Error, with what to install or set, unless perf can sample here."""
    if sys.platform != "linux":
        raise Error("it needs perf, which only Linux has")
    if not shutil.which("perf"):
        raise Error(INSTALL)
    done = run_to_end([*recorder(scratch / "check.data"), "--", "true"])
    if done.returncode:
        words = " ".join(done.stderr.decode(errors="replace").split())[:200]
        raise Error(f"perf cannot sample here ({words}); {ALLOW}")


def recorder(file: Path) -> list[str]:
    """Return the `perf record` command without its target. It uses the workers' clock."""
    sampling = ["-e", "cpu-clock:u", "-c", str(PERIOD_US * 1000), "-k", "CLOCK_MONOTONIC"]
    plain = ["--no-buildid", "--no-buildid-cache", "--no-bpf-event"]
    return [shutil.which("perf") or "perf", "record", *sampling, *plain, "-o", str(file)]


@contextlib.contextmanager
def sampling(pid: int, file: Path) -> Iterator[None]:
    """Sample a process, with all of its threads."""
    # perf samples while its command runs, so `cat` tells us when it starts and lets us stop it.
    command = [*recorder(file), "-p", str(pid), "--", "cat"]
    with subprocess.Popen(
        command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=os.environ | mark()
    ) as perf:
        try:
            assert perf.stdin and perf.stdout
            with contextlib.suppress(BrokenPipeError):
                perf.stdin.write(b".")
            if is_on := perf.stdout.read(1):
                yield
            words = perf.communicate(timeout=ENDING_S)[1].decode(errors="replace")
        finally:
            perf.kill()
    if not is_on:
        raise Error(f"perf failed ({' '.join(words.split())[:200]}); {ALLOW}")


def samples_text(file: Path) -> str:
    """Return `perf script` output, with a line for each sample and each code mapping."""
    fields = ["-F", "pid,time,ip", "--ns", "--show-mmap-events"]
    done = run_to_end(["perf", "script", "-i", str(file), *fields])
    return done.stdout.decode(errors="surrogateescape")


def take_generated_code_map(pid: int, since: float) -> str:
    """Read and delete a process's map of generated kernels, which is always in /tmp."""
    path = Path(f"/tmp/perf-{pid}.map")
    with contextlib.suppress(OSError):
        if path.stat().st_mtime >= since:  # an older file is from an earlier process with this pid
            text = path.read_text(errors="replace")
            path.unlink()
            return text
    return ""
