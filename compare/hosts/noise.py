"""Detects conditions on this machine that add noise to a measurement."""

from pathlib import Path

import psutil

from compare.hosts.info import cpu_quota, read_or_empty, usable_cpus

BUSY_PERCENT = 10


def noise_sources(root: Path = Path("/")) -> list[str]:
    """List the sources of noise. This samples the CPUs for half a second, so stop workers first."""
    cpu = root / "sys/devices/system/cpu"
    governors = {read_or_empty(each) for each in cpu.glob("cpu*/cpufreq/scaling_governor")}
    scaling = sorted(governors - {"performance", ""})
    has_turbo = "1" in read_or_empty(cpu / "cpufreq/boost") or "0" in read_or_empty(
        cpu / "intel_pstate/no_turbo"
    )
    times = psutil.cpu_times_percent(interval=0.5)
    busy, quota = 100 - times.idle, cpu_quota(root)
    seen = {
        f"other work keeps the CPUs {busy:.0f}% busy; stop it, or keep apart with `cpus`": (
            busy > BUSY_PERCENT
        ),
        f"a quota of {quota:.2g} CPUs stalls threads past it; set `threads` below that": (
            quota < len(usable_cpus())
        ),
        f"frequency scaling is on ({', '.join(scaling)}); use the performance governor": scaling,
        "turbo boost is on, so the clock follows the temperature": has_turbo,
        "hyper-threading is on; list one thread of each core in `cpus`": (
            read_or_empty(cpu / "smt/active") == "1"
        ),
        "this is a virtual machine, whose host's other guests cannot be seen": (
            " hypervisor" in read_or_empty(root / "proc/cpuinfo")
        ),
    }
    return [sentence for sentence, applies in seen.items() if applies]
